package repotest

import (
	"regexp"
	"slices"
	"strings"
	"testing"
)

var ownRequirement = regexp.MustCompile(`(?m)^(?:require )?\s*(` + regexp.QuoteMeta(module) + `\S*) (v\S+)`)

// A user's go command ignores our replace directives, and takes the highest version that anyone
// requires. So one module of ours must ask for less of another than any commit is. A plain
// v0.0.0 is more than every commit's pseudo-version, and does not exist.
func TestModulesInstallFromAnyCommit(t *testing.T) {
	const lowest = "v0.0.0-00010101000000-000000000000"
	for _, name := range files(t, "/go.mod") {
		found := ownRequirement.FindAllStringSubmatch(read(t, name), -1)
		if len(found) == 0 {
			t.Errorf("%s requires no part of %s", name, module)
		}
		for _, m := range found {
			if m[2] != lowest {
				t.Errorf("%s requires %s at %s, want %s", name, m[1], m[2], lowest)
			}
		}
	}
}

func TestTheRecipeInstallsEveryModule(t *testing.T) {
	_, loop, _ := strings.Cut(read(t, "README.md"), "\nfor m in ")
	loop, _, _ = strings.Cut(loop, ";")
	for _, name := range files(t, "/go.mod") {
		dir := strings.TrimSuffix(name, "/go.mod")
		if top(dir) != "examples" && top(dir) != "bench" && !slices.Contains(strings.Fields(loop), "goxtc/"+dir) {
			t.Errorf("the README's recipe for installing lacks %s", dir)
		}
	}
}
