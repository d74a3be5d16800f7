//go:build race && !xtcworkers

package xtc_test

const workers = false
