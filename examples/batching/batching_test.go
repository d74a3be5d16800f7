package main

import (
	"strings"
	"testing"
	"testing/synctest"

	"github.com/goxtc/goxtc/internal/looptest"
)

func TestLateShortPromptFinishesFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		looptest.OK(t, run(t.Context(), &out))
		looptest.Equal(t, out.String(), `late and short: 2 tokens
early and long: 50 tokens
poison: failed, and the device may still hold its memory
after the restart: 3 tokens
`)
	})
}
