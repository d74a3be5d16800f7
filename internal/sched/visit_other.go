//go:build !unix

package sched

import "time"

// A pollerVisit leaves a core with nothing to run, so that Go polls the network.
type pollerVisit struct{}

func (*pollerVisit) visit() bool {
	time.Sleep(5 * time.Microsecond)
	return true
}

func (*pollerVisit) open() bool { return false }
func (*pollerVisit) close()     {}
