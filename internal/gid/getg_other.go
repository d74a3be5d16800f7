//go:build !gc || !(amd64 || arm64)

package gid

func getg() *words { return nil }
