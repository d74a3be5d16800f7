package repotest

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/goxtc/goxtc/internal/testenv"
)

var packageMain = regexp.MustCompile(`(?m)^package main$`)

// Each Go block in a page is a whole program or an excerpt of a Go file. A
// program followed by "Output:" and a text block must print that text.
func TestGoBlocks(t *testing.T) {
	if testenv.Race {
		t.Skip("the same with and without -race")
	}
	var code []string
	for _, name := range files(t, ".go") {
		code = append(code, unindent(read(t, name)))
	}
	programs := map[string][]program{} // by the folder of their module
	for _, page := range files(t, ".md") {
		blocks, _ := splitPage(read(t, page))
		for i, b := range blocks {
			switch {
			case b.lang != "go":
			case packageMain.MatchString(b.text):
				dir := moduleFor(t, b.text)
				programs[dir] = append(programs[dir], program{page, b, printed(blocks[i+1:])})
			case !slices.ContainsFunc(code, func(file string) bool { return isExcerpt(b.text, file) }):
				t.Errorf("%s:%d: no Go file has these lines in a row:\n%s", page, b.line, b.text)
			}
		}
	}
	for dir, list := range programs {
		t.Run(filepath.Base(dir), func(t *testing.T) {
			t.Parallel()
			checkPrograms(t, dir, list)
		})
	}
}

// unindent drops indentation and blank lines, and puts each line between newlines.
func unindent(text string) string {
	var b strings.Builder
	b.WriteString("\n")
	for line := range strings.Lines(text) {
		if line = strings.TrimSpace(line); line != "" {
			b.WriteString(line + "\n")
		}
	}
	return b.String()
}

// isExcerpt reports whether file, which is unindented, has text's lines in a
// row. A line "// ..." in text stands for any number of lines.
func isExcerpt(text, file string) bool {
	for run := range strings.SplitSeq(unindent(text), "\n// ...") {
		if !strings.HasSuffix(run, "\n") {
			run += "\n"
		}
		at := strings.Index(file, run)
		if at < 0 {
			return false
		}
		file = file[at+len(run)-1:]
	}
	return true
}

func TestIsExcerpt(t *testing.T) {
	file := unindent("func f() {\n\ta := 1\n\n\tb := 2\n\tc := 3\n}\n")
	for text, want := range map[string]bool{
		"a := 1\n  b := 2\n":       true,
		"a := 1\n// ...\nc := 3\n": true,
		"a := 1\nc := 3\n":         false,
		"c := 3\n// ...\na := 1\n": false,
		"a :=\n":                   false,
		":= 1\n":                   false,
	} {
		if got := isExcerpt(text, file); got != want {
			t.Errorf("isExcerpt(%q) = %v", text, got)
		}
	}
}
