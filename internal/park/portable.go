//go:build !gc || go1.28 || !(amd64 || arm64) || xtcportable || race

package park

const canPark = false

// These are not reached without canPark.

// Sleep is Wait on this build.
func (s *Parker) Sleep()   { s.Select(nil, nil) }
func goready(uintptr, int) {}
