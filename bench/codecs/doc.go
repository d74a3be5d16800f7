// Package codecs compares libraries that package node could encode values with:
//
//	go test -bench . -count 5 ./codecs   # speed
//	go test -v -run Malformed ./codecs   # what each does with bad input
package codecs
