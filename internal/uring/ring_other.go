//go:build !linux

package uring

import (
	"errors"
	"fmt"
)

var errMissing = fmt.Errorf("io_uring needs Linux: %w", errors.ErrUnsupported)

// A Ring cannot be made on this system.
type Ring struct{}

// A BufRing cannot be made on this system.
type BufRing struct{}

func New(Config) (*Ring, error)                { return nil, errMissing }
func (*Ring) Submit(...*Op) error              { return errMissing }
func (*Ring) Cancel(*Op)                       {}
func (*Ring) RegisterBuffers([][]byte) error   { return errMissing }
func (*Ring) UnregisterBuffers() error         { return errMissing }
func (*Ring) NewBufRing(int) (*BufRing, error) { return nil, errMissing }
func (*Ring) Close() error                     { return nil }
func (*BufRing) Add(uint16, []byte)            {}
func (*BufRing) Close() error                  { return nil }

type pendingOp struct{} //nolint:unused // see Op
