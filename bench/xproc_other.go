//go:build !linux

package main

import "github.com/goxtc/goxtc/xproc"

// The baselines are written for Linux, so here goxtc runs alone.
func againstKernel() []workload { return []workload{framesWorkload(), largeWorkload(1 << 20)} }

func kernelEntries() []xproc.AnyEntry { return nil }
