//go:build !linux

package node

func inputProbe(Conn) func() bool { return nil }
