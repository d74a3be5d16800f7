//go:build !race

package main

import (
	"context"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"
)

func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == "node" {
		main()
		return
	}
	os.Exit(m.Run())
}

func TestHandOver(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	var out strings.Builder
	if err := demonstrate(ctx, &out); err != nil {
		t.Fatal(err)
	}
	t.Log(out.String())
	m := regexp.MustCompile(`(node-\d) runs .* token (\d+);.*\nthe monitor fired: .*\n(node-\d) took over with token (\d+)`).FindStringSubmatch(out.String())
	if m == nil {
		t.Fatal("no hand-over")
	}
	before, _ := strconv.Atoi(m[2])
	after, _ := strconv.Atoi(m[4])
	if m[1] == m[3] || after <= before {
		t.Fatal("the same node, or no greater token")
	}
}
