//go:build !xtccheck

package buf

const checked = false

// checks take no room and no time without the build tag xtccheck.
type checks struct{}

func (*checks) consumed(uint64, string) {}
func (*checks) staleReason(uint64) string {
	return "moved or released; build with -tags xtccheck to see where"
}
func (*checks) poison([]byte) {}
func (*checks) verify([]byte) {}
