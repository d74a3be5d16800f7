package storetest_test

import (
	"testing"

	"github.com/goxtc/goxtc/durable"
	"github.com/goxtc/goxtc/durable/memory"
	"github.com/goxtc/goxtc/durable/storetest"
)

// This is the whole of a store's test.
func Example() {
	testContract := func(t *testing.T) {
		storetest.Run(t, func(*testing.T) durable.Store { return memory.New() })
	}
	_ = testContract
}
