//go:build !gc || go1.28 || !(amd64 || arm64) || xtcportable || race

package park

const canPark = false

// These are not reached without canPark.

func (*Parker) sleep()     {}
func goready(uintptr, int) {}
