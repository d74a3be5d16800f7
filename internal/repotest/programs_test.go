package repotest

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// A program is a block of a page that is a whole main package.
type program struct {
	page string
	block
	want string // what it prints; empty if it is only to be compiled
}

// printed returns the output that the blocks after a program promise, if they do.
func printed(following []block) string {
	if len(following) == 0 || following[0].lang != "text" || following[0].lead != "Output:" {
		return ""
	}
	return strings.TrimSpace(following[0].text)
}

// checkPrograms compiles programs in the module at dir, and runs those that promise an output.
//
// Linking takes most of the time, so it is done once: each program becomes a package, in a
// folder that only the go command sees, and a variable tells one executable which to run.
// A child OS process inherits that variable, and so runs the same program.
func checkPrograms(t *testing.T, dir string, programs []program) {
	temp := t.TempDir()
	overlay := map[string]string{}
	write := func(name, text string) string {
		name = filepath.Join(temp, name)
		if err := os.WriteFile(name, []byte(text), 0o666); err != nil {
			t.Fatal(err)
		}
		return name
	}
	addPackage := func(name, text string) {
		overlay[filepath.Join(dir, "pages", name, "main.go")] = write(name+".go", text)
	}

	modulePath := strings.TrimSpace(output(t, dir, nil, "go", "list", "-m"))
	var imports, cases strings.Builder
	packages := []string{"./pages/run"}
	for i, p := range programs {
		if strings.Contains(p.text, `/internal/`) {
			t.Errorf("%s:%d: a user cannot import an internal package", p.page, p.line)
		}
		name := fmt.Sprint("p", i)
		text := packageMain.ReplaceAllString(p.text, "package "+name)
		addPackage(name, fmt.Sprintf("//line /%s:%d\n%s\nfunc RunMain() { main() }\n", p.page, p.line+1, text))
		packages = append(packages, "./pages/"+name)
		if p.want != "" {
			fmt.Fprintf(&imports, "import %q\n", modulePath+"/pages/"+name)
			fmt.Fprintf(&cases, "case \"%d\": %s.RunMain()\n", i, name)
		}
	}
	addPackage("run", fmt.Sprintf("package main\nimport \"os\"\n%sfunc main() { switch os.Getenv(\"PAGE_PROGRAM\") {\n%s} }\n", &imports, &cases))

	spec, err := json.Marshal(map[string]any{"Replace": overlay})
	if err != nil {
		t.Fatal(err)
	}
	build := []string{"build", "-buildvcs=false", "-ldflags=-s -w", "-overlay", write("overlay.json", string(spec)), "-o", temp}
	output(t, dir, nil, "go", append(build, packages...)...)

	for i, p := range programs {
		if p.want == "" {
			continue
		}
		t.Run(fmt.Sprintf("%s:%d", p.page, p.line), func(t *testing.T) {
			t.Parallel()
			got := output(t, t.TempDir(), []string{fmt.Sprint("PAGE_PROGRAM=", i)}, filepath.Join(temp, "run"))
			if strings.TrimSpace(got) != p.want {
				t.Errorf("the program prints:\n%s\nbut the page says:\n%s", got, p.want)
			}
		})
	}
}

// moduleFor returns the folder of the module in which a program builds.
func moduleFor(t *testing.T, program string) string {
	dir := root
	for _, name := range files(t, "/go.mod") {
		if name = strings.TrimSuffix(name, "/go.mod"); strings.Contains(program, `"`+module+"/"+name) {
			if dir != root { // it needs several, and this one has them
				name = "examples/chat"
			}
			dir = filepath.Join(root, name)
		}
	}
	dir, err := filepath.Abs(dir)
	if err != nil {
		t.Fatal(err)
	}
	return dir
}
