package gid

import (
	"runtime"
	"testing"
)

func TestQuickAndTracedAnswersAgree(t *testing.T) {
	if ID() != tracedID() {
		t.Errorf("id %d, traced %d", ID(), tracedID())
	}
	if getg() != nil && lockWord() < 0 {
		t.Error("this Go release needs the slow way, which makes every hop slow")
	}
	for _, l := range []Lock{NewLock(), {}} {
		before := l.Held()
		runtime.LockOSThread()
		during := l.Held()
		runtime.UnlockOSThread()
		if before || !during || l.Held() {
			t.Errorf("%+v: held before %v, during %v, after %v", l, before, during, l.Held())
		}
	}
}
