package clean

import "github.com/goxtc/goxtc/xtc"

func size(b xtc.Buf) int {
	defer b.Release()
	return b.Len()
}
