package repotest

import (
	"fmt"
	"io/fs"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
)

var (
	codeSpan    = regexp.MustCompile("`[^`]*`")
	link        = regexp.MustCompile(`(?m)\]\(([^)\s]+)[^)]*\)|^\[[^\]^]+\]: +(\S+)`)
	heading     = regexp.MustCompile(`(?m)^#+ +(.*?) *$`)
	punctuation = regexp.MustCompile(`[^\pL\pN _-]`)
)

func links(page string) []string {
	_, prose := splitPage(page)
	var targets []string
	for _, m := range link.FindAllStringSubmatch(codeSpan.ReplaceAllString(prose, ""), -1) {
		targets = append(targets, m[1]+m[2])
	}
	return targets
}

// anchors returns the names that GitHub gives to a page's headings.
func anchors(page string) []string {
	_, prose := splitPage(page)
	var names []string
	seen := map[string]int{}
	for _, m := range heading.FindAllStringSubmatch(prose, -1) {
		name := strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(m[1]), ""), " ", "-")
		if seen[name]++; seen[name] > 1 {
			name = fmt.Sprint(name, "-", seen[name]-1)
		}
		names = append(names, name)
	}
	return names
}

// resolve checks a relative link on a page.
func resolve(fsys fs.FS, page, target string) error {
	u, err := url.Parse(target)
	if err != nil || u.IsAbs() {
		return err
	}
	if u.Path != "" {
		page = path.Join(path.Dir(page), u.Path)
	}
	if u.Fragment == "" || path.Ext(page) != ".md" {
		_, err := fs.Stat(fsys, page)
		return err
	}
	text, err := fs.ReadFile(fsys, page)
	if err == nil && !slices.Contains(anchors(string(text)), u.Fragment) {
		return fmt.Errorf("%s has no heading #%s", page, u.Fragment)
	}
	return err
}

func TestLinksResolve(t *testing.T) {
	for _, page := range files(t, ".md") {
		for _, target := range links(read(t, page)) {
			if err := resolve(repo, page, target); err != nil {
				t.Errorf("%s: link to %s: %v", page, target, err)
			}
		}
	}
}

func TestBrokenLinksAreFound(t *testing.T) {
	const page = "# `Buf`, moved\n[a](#buf-moved) [b](../x.go) [c](https://example.com/) `F[T](x)`\n" +
		"[d](#nowhere) [e](gone.md)\n\n[f]: ../../out\n"
	fsys := fstest.MapFS{"docs/p.md": {Data: []byte(page)}, "x.go": {}}
	broken := slices.DeleteFunc(links(page), func(target string) bool { return resolve(fsys, "docs/p.md", target) == nil })
	if want := []string{"#nowhere", "gone.md", "../../out"}; !slices.Equal(broken, want) {
		t.Errorf("got %q, want %q", broken, want)
	}
}
