package repotest

import (
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	apiLine    = regexp.MustCompile(`^(\S+): (\w+) \*?(\w+)(?:\.(\w+))?`)
	inlineCode = regexp.MustCompile("`[^`]+`")
	identifier = regexp.MustCompile(`\w+`)
)

// An apiName is what a line of apiFile is about.
type apiName struct{ pkg, kind, name, member string }

func parseAPILine(line string) apiName {
	m := apiLine.FindStringSubmatch(line)
	return apiName{m[1], m[2], m[3], m[4]}
}

// codeOf returns a page's code, in blocks and in prose.
func codeOf(page string) string {
	blocks, prose := splitPage(page)
	code := inlineCode.FindAllString(prose, -1)
	for _, b := range blocks {
		code = append(code, b.text)
	}
	return strings.Join(code, "\n")
}

// userDocsCode returns the code of the pages and the Examples.
func userDocsCode(t *testing.T) string {
	var code []string
	for _, name := range files(t, ".md") {
		if name != "CHANGELOG.md" {
			code = append(code, codeOf(read(t, name)))
		}
	}
	for _, name := range files(t, "_test.go") {
		if text := read(t, name); strings.Contains(text, "\nfunc Example") {
			code = append(code, text)
		}
	}
	return strings.Join(code, "\n")
}

// shown returns the lines whose names are in code. It goes by the word alone, and so
// errs towards keeping. No page has a struct literal without keys.
func shown(lines []string, code string) []string {
	words := map[string]bool{}
	for _, word := range identifier.FindAllString(code, -1) {
		words[word] = true
	}
	return slices.DeleteFunc(slices.Clone(lines), func(line string) bool {
		n := parseAPILine(line)
		return n.kind == "literal" || n.member == "" && !words[n.name] || n.member != "" && !words[n.member]
	})
}

// unexplained returns the kept lines that no longer hold, and that the changelog's
// unreleased part does not name. Naming a type that is gone covers its members.
func unexplained(kept, now []string, changelog string) []string {
	_, unreleased, _ := strings.Cut(changelog, "\n## Unreleased\n")
	unreleased, _, _ = strings.Cut(unreleased, "\n## ")
	code := codeOf(unreleased)
	names := func(pattern string) bool { return regexp.MustCompile(pattern + `\b`).MatchString(code) }
	return slices.DeleteFunc(missing(kept, now), func(line string) bool {
		n := parseAPILine(line)
		// Some packages' names are their folder's with an x in front.
		qualified := names(`\bx?` + n.pkg[strings.LastIndex(n.pkg, "/")+1:] + `\.` + n.name)
		if n.member == "" {
			return qualified
		}
		typeStays := slices.ContainsFunc(now, func(line string) bool { return parseAPILine(line) == apiName{n.pkg, "type", n.name, ""} })
		return names(`\b`+n.name+`\.`+n.member) || qualified && !typeStays
	})
}

func TestOnlyWhatDocsShowIsKept(t *testing.T) {
	api := []string{"p: func F()", "p: func Find()", "p: func G()", "p: literal T{A}", "p: method *T.M()", "p: method T.N()"}
	got := shown(api, codeOf("G is prose. Call `p.F` on a `T`.\n```go\nx.M()\n```\n"))
	if want := []string{"p: func F()", "p: method *T.M()"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestABreakNeedsItsUpgradeStep(t *testing.T) {
	const f, typ, m = "net: func F()", "net: type T struct", "net: method *T.M()"
	for _, c := range []struct {
		now        []string
		unreleased string
		want       []string
	}{
		{[]string{f, typ, m, "net: func G()"}, "", nil},
		{[]string{"net: func F(int)", typ, m}, "", []string{f}},
		{[]string{"net: func F(int)", typ, m}, "Pass 0 to `xnet.F`.", nil},
		{[]string{typ, m}, "`xnet.Find` and `svr.F` are new.", []string{f}},
		{[]string{typ, m}, "\n## v1\n\n`xnet.F` is new.", []string{f}},
		{[]string{f, typ}, "`xnet.T` is quicker.", []string{m}},
		{[]string{f, typ}, "Drop calls of `T.M`.", nil},
		{[]string{f}, "Use an int for `xnet.T`.", nil},
	} {
		if got := unexplained([]string{f, typ, m}, c.now, "# Changelog\n\n## Unreleased\n"+c.unreleased); !slices.Equal(got, c.want) {
			t.Errorf("%q with %q: got %q, want %q", c.now, c.unreleased, got, c.want)
		}
	}
}
