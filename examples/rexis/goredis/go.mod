module github.com/goxtc/goxtc/examples/rexis/goredis

go 1.26.0

require (
	github.com/goxtc/goxtc v0.0.0-00010101000000-000000000000
	github.com/redis/go-redis/v9 v9.24.0
)

require (
	github.com/cespare/xxhash/v2 v2.3.0 // indirect
	github.com/google/btree v1.1.3 // indirect
	github.com/petermattis/goid v0.0.0-20261130150734-ea4830277a12 // indirect
	go.uber.org/atomic v1.12.0 // indirect
	golang.org/x/sys v0.51.0 // indirect
)

replace github.com/goxtc/goxtc => ../../..
