package aio

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"runtime"

	"github.com/goxtc/goxtc/internal/simdisk"
)

// A namespace is the operating system's names, or the simulated disk's.
type namespace interface {
	MkdirAll(dir string, perm fs.FileMode) error
	Rename(from, to string) error
	Remove(name string) error
	List(dir string) ([]string, error)
	SyncDir(dir string) error
}

func withNames(ctx context.Context, f func(namespace) error) error {
	if err := mayBlock(ctx); err != nil {
		return err
	}
	if disk := simdisk.Of(ctx); disk != nil {
		return f(disk)
	}
	return f(osNames{})
}

// MkdirAll is [os.MkdirAll]. A simulated disk begins with only its root, which is also
// the working directory.
func MkdirAll(ctx context.Context, dir string, perm fs.FileMode) error {
	return withNames(ctx, func(n namespace) error { return n.MkdirAll(dir, perm) })
}

// Rename is [os.Rename]. The simulated disk renames no directories.
func Rename(ctx context.Context, from, to string) error {
	return withNames(ctx, func(n namespace) error { return n.Rename(from, to) })
}

// Remove is [os.Remove].
func Remove(ctx context.Context, name string) error {
	return withNames(ctx, func(n namespace) error { return n.Remove(name) })
}

// List returns the sorted names of what is in a directory.
func List(ctx context.Context, dir string) (names []string, err error) {
	err = withNames(ctx, func(n namespace) (err error) {
		names, err = n.List(dir)
		return err
	})
	return names, err
}

// SyncDir makes the creations, renamings and removals in a directory durable. Windows
// has no such call, and there it only checks that dir can be opened.
func SyncDir(ctx context.Context, dir string) error {
	return withNames(ctx, func(n namespace) error { return n.SyncDir(dir) })
}

type osNames struct{}

func (osNames) MkdirAll(dir string, perm fs.FileMode) error { return os.MkdirAll(dir, perm) }
func (osNames) Rename(from, to string) error                { return os.Rename(from, to) }
func (osNames) Remove(name string) error                    { return os.Remove(name) }

func (osNames) List(dir string) (names []string, err error) {
	entries, err := os.ReadDir(dir)
	for _, e := range entries {
		names = append(names, e.Name())
	}
	return names, err
}

func (osNames) SyncDir(dir string) error {
	f, err := os.Open(dir)
	if err != nil {
		return err
	}
	if runtime.GOOS != "windows" {
		err = f.Sync()
	}
	return errors.Join(err, f.Close())
}
