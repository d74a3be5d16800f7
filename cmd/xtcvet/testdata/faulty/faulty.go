package faulty

import "github.com/goxtc/goxtc/xtc"

func size(b xtc.Buf) int {
	b.Release()
	return b.Len()
}
