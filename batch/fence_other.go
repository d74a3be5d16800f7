//go:build !unix

package batch

import (
	"context"
	"errors"
)

func waitFence(context.Context, int) error { return errors.ErrUnsupported }
