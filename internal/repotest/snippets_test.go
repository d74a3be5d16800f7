package repotest

import (
	"fmt"
	"os"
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
	for _, page := range files(t, ".md") {
		blocks, _ := splitPage(read(t, page))
		for i, b := range blocks {
			if b.lang != "go" {
				continue
			}
			t.Run(fmt.Sprintf("%s:%d", page, b.line), func(t *testing.T) {
				t.Parallel()
				if packageMain.MatchString(b.text) {
					checkProgram(t, b.text, blocks[i+1:])
				} else if !slices.ContainsFunc(code, func(file string) bool { return isExcerpt(b.text, file) }) {
					t.Errorf("no Go file has these lines in a row:\n%s", b.text)
				}
			})
		}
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

func checkProgram(t *testing.T, text string, following []block) {
	dir := t.TempDir()
	src, exe := filepath.Join(dir, "main.go"), filepath.Join(dir, "main.exe")
	if err := os.WriteFile(src, []byte(text), 0o666); err != nil {
		t.Fatal(err)
	}
	output(t, moduleFor(t, text), nil, "go", "build", "-ldflags=-s -w", "-o", exe, src)
	if len(following) == 0 || following[0].lang != "text" || following[0].lead != "Output:" {
		return
	}
	if got, want := output(t, dir, nil, exe), following[0].text; strings.TrimSpace(got) != strings.TrimSpace(want) {
		t.Errorf("the program prints:\n%s\nbut the page says:\n%s", got, want)
	}
}

// moduleFor returns the folder of the module in which a program builds.
func moduleFor(t *testing.T, program string) string {
	for _, name := range files(t, "/go.mod") {
		if dir := strings.TrimSuffix(name, "/go.mod"); strings.Contains(program, `"`+module+"/"+dir) {
			return filepath.Join(root, dir)
		}
	}
	return root
}
