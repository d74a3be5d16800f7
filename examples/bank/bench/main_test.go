package main

import (
	"regexp"
	"strings"
	"testing"

	"github.com/goxtc/goxtc/internal/testenv"
)

// Each round checks its own result, so a run that ends well was right.
func TestEveryWorkload(t *testing.T) {
	for _, db := range []string{"sqlite", "postgres"} {
		t.Run(db, func(t *testing.T) {
			if db == "postgres" {
				testenv.NeedLong(t)
				testenv.Need(t, "initdb")
			}
			var out strings.Builder
			err := run(t.Context(), &options{run: *regexp.MustCompile(db), rounds: 1, scale: 0.002}, &out)
			if err != nil || strings.Count(out.String(), "the rate") != 7 {
				t.Errorf("%v\n%s", err, &out)
			}
		})
	}
}

func TestWrongCountsAreCaught(t *testing.T) {
	for _, answers := range [][]answer{{{0, 1}, {0, 1}}, {{0, 1}, {0, 3}}} {
		if new(tally).check(answers) == nil {
			t.Errorf("%v passed", answers)
		}
	}
}
