// Package client_test checks the library as another module sees it.
package client_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

const library = "github.com/kgpu/kgpu"

// goTool runs the go command in dir, without the network, and returns its output.
func goTool(t *testing.T, dir string, args ...string) string {
	t.Helper()
	if testing.Short() {
		t.Skip("runs the go command, which -short leaves out")
	}
	cmd := exec.CommandContext(t.Context(), "go", args...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "CGO_ENABLED=0", "GOPROXY=off", "GOWORK=off")
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("go %s: %v\n%s", strings.Join(args, " "), err, stderr.String())
	}
	return strings.TrimSpace(string(out))
}

func read(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

// runAsModule runs a program in a module of its own, and returns its output.
func runAsModule(t *testing.T, program string) string {
	t.Helper()
	root, dir := goTool(t, ".", "list", "-m", "-f", "{{.Dir}}"), t.TempDir()
	// Starting from the library's own requirements leaves nothing to look up.
	for name, content := range map[string]string{"go.mod": read(t, "../../go.mod"), "go.sum": read(t, "../../go.sum"), "main.go": program} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o666); err != nil {
			t.Fatal(err)
		}
	}
	goTool(t, dir, "mod", "edit", "-module=example.com/client", "-require="+library+"@v0.0.0", "-replace="+library+"="+root)
	return goTool(t, dir, "run", ".")
}

func TestProgramInTheReadmePrintsWhatItSays(t *testing.T) {
	_, program, _ := strings.Cut(read(t, "../../README.md"), "```go\n")
	program, _, _ = strings.Cut(program, "```")
	if got := runAsModule(t, program); !strings.Contains(program, "// "+got+"\n") {
		t.Errorf("the program printed %q", got)
	}
}

func TestSeparateModuleBuildsAndRuns(t *testing.T) {
	// K = [25 9; 9 9] has the eigenvalue 17 + √145, the centred K has 8, and α = (1, 1).
	if got, want := runAsModule(t, read(t, "testdata/main.go")), "29.0416 8.0000 34.0000"; got != want {
		t.Errorf("the client printed %q, want %q", got, want)
	}
}

func TestLibraryLinksNoPlottingOrFlagPackage(t *testing.T) {
	unwanted := []string{"testing", "gonum.org/v1/plot", "github.com/alecthomas/kong", "github.com/schollz/progressbar", "image", library + "/cmd"}
	links := func(packages ...string) (found []string) {
		for path := range strings.FieldsSeq(goTool(t, "../..", append([]string{"list", "-deps"}, packages...)...)) {
			for _, prefix := range unwanted {
				if strings.HasPrefix(path+"/", prefix+"/") {
					found = append(found, path)
				}
			}
		}
		return found
	}
	if found := links("./gram", "./eig", "./ridge", "./kpca"); found != nil {
		t.Errorf("the library links %v", found)
	}
	// The CPU probe imports the standard flag package, and defines no flag unless asked.
	importers := goTool(t, "../..", "list", "-deps", "-f", `{{range .Imports}}{{if eq . "flag"}}{{$.ImportPath}}{{end}}{{end}}`, "./gram", "./eig", "./ridge", "./kpca")
	if importers != "github.com/klauspost/cpuid/v2" && importers != "" {
		t.Errorf("package flag is imported by %s", importers)
	}
	if links("./cmd/kgpu") == nil {
		t.Error("the check finds nothing in the command either, which has flags and plots")
	}
}
