//go:build !gc || go1.28 || !(amd64 || arm64) || xtcportable

package gid

func getg() *words { return nil }

// Core returns 0, as this build cannot tell.
func Core() int { return 0 }
