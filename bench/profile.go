package main

import (
	"bytes"
	"errors"
	"os"
	"runtime/pprof"

	"github.com/google/pprof/profile"
)

// profiled runs f, and writes its CPU profile to path unless that is empty.
func profiled(path string, f func() error) error {
	if path == "" {
		return f()
	}
	var buf bytes.Buffer
	if err := pprof.StartCPUProfile(&buf); err != nil {
		return err
	}
	err := f()
	pprof.StopCPUProfile()
	return errors.Join(err, os.WriteFile(path, buf.Bytes(), 0o666))
}

// mergeProfiles sums the rounds' profiles into dst.
func mergeProfiles(dst string, paths []string) error {
	if len(paths) == 0 {
		return errors.New("-cpuprofile: no goxtc contender ran")
	}
	var parts []*profile.Profile
	for _, path := range paths {
		data, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		p, err := profile.ParseData(data)
		if err != nil {
			return err
		}
		parts = append(parts, p)
	}
	sum, err := profile.Merge(parts)
	if err != nil {
		return err
	}
	var buf bytes.Buffer
	if err := sum.Write(&buf); err != nil {
		return err
	}
	return os.WriteFile(dst, buf.Bytes(), 0o666)
}
