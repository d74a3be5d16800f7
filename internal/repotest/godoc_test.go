package repotest

import (
	"go/doc"
	"strings"
	"testing"
)

func TestPublicPackagesAreDocumented(t *testing.T) {
	public := map[string]string{} // folder to package name
	commented, exemplified := map[string]bool{}, map[string]bool{}
	for _, f := range sources(t) {
		switch name := f.Name.Name; {
		case f.test:
			if len(doc.Examples(f.File)) > 0 {
				exemplified[f.dir] = true
			}
		case name != "main" && !isInternal(f.dir) && top(f.dir) != "examples":
			public[f.dir] = name
			if strings.HasPrefix(f.Doc.Text(), "Package "+name+" ") {
				commented[f.dir] = true
			}
		}
	}
	if len(public) == 0 {
		t.Error("found no public package")
	}
	for dir, name := range public {
		if !commented[dir] {
			t.Errorf("%s has no comment that starts %q", dir, "Package "+name)
		}
		if !exemplified[dir] {
			t.Errorf("%s has no Example", dir)
		}
	}
}
