//go:build !gc || go1.28 || !(amd64 || arm64) || xtcportable

package gid

import "github.com/petermattis/goid"

var quickID = goid.Get() == tracedID()

// ID returns the calling goroutine's id, which is never zero or reused.
func ID() int64 {
	if quickID {
		return goid.Get()
	}
	return tracedID()
}

func getg() *words { return nil }

// CanPin says whether Pin works on this build.
const CanPin = false

// Pin does nothing on this build.
func Pin() int { return 0 }

// Unpin undoes Pin.
func Unpin() {}

// Core returns 0, as this build cannot tell.
func Core() int { return 0 }
