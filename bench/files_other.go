//go:build !linux

package main

const openDirect = 0 // the workload runs only on Linux
