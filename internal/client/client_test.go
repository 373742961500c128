// Package client_test checks the library as another module sees it.
package client_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/kgpu/kgpu/internal/testkit"
)

const library = "github.com/kgpu/kgpu"

// goTool runs the go command in dir, without the network, and returns its output.
func goTool(t *testing.T, dir string, args ...string) string {
	t.Helper()
	if testing.Short() {
		t.Skip("runs the go command, which -short leaves out")
	}
	cmd := exec.CommandContext(t.Context(), "go", args...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "CGO_ENABLED=0", "GOPROXY=off", "GOWORK=")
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

// runAsModule builds programs in a module of their own, and returns the output of each under its name.
func runAsModule(t *testing.T, programs map[string]string) map[string]string {
	t.Helper()
	root, dir := goTool(t, ".", "list", "-m", "-f", "{{.Dir}}"), t.TempDir()
	// Starting from the library's own requirements leaves nothing to look up.
	files := fstest.MapFS{
		"go.mod": {Data: []byte(read(t, "../../go.mod"))},
		"go.sum": {Data: []byte(read(t, "../../go.sum"))},
	}
	for name, program := range programs {
		files[name+"/main.go"] = &fstest.MapFile{Data: []byte(program)}
	}
	if err := os.CopyFS(dir, files); err != nil {
		t.Fatal(err)
	}
	goTool(t, dir, "mod", "edit", "-module=example.com/client")
	// A workspace shares what the tests have compiled. Under -trimpath, a replace line would compile the library again.
	goTool(t, dir, "work", "init", ".", root)
	bin := t.TempDir()
	goTool(t, dir, "build", "-ldflags=-s -w", "-o", bin, "./...") // Stripped programs link sooner.

	outputs := map[string]string{}
	for name := range programs {
		cmd := exec.CommandContext(t.Context(), filepath.Join(bin, name))
		cmd.Dir = t.TempDir()
		output, err := cmd.CombinedOutput()
		if err != nil {
			t.Errorf("%s: %v\n%s", name, err, output)
		}
		outputs[name] = strings.TrimSpace(string(output))
	}
	return outputs
}

// The top of cmd/kgpu/docs_test.go says how a page marks its programs.
func TestProgramsInTheManualPrintWhatTheySay(t *testing.T) {
	programs, shown := map[string]string{}, map[string]string{}
	for _, page := range testkit.Manual(t, "../..") {
		blocks := page.Blocks()
		for i, block := range blocks {
			if block.Language != "go" || !strings.Contains("\n"+block.Text, "\npackage main\n") {
				continue
			}
			name := fmt.Sprintf("%s-block-%d", strings.TrimSuffix(page.Name(), ".md"), i+1)
			programs[name] = block.Text
			if i+1 < len(blocks) && blocks[i+1].Language == "text" {
				shown[name] = strings.TrimSpace(blocks[i+1].Text)
			}
		}
	}
	if len(programs) == 0 {
		t.Fatal("the manual has no program")
	}
	for name, got := range runAsModule(t, programs) {
		if got == "" || got != shown[name] && !inComments(programs[name], got) {
			t.Errorf("%s printed what its page does not show:\n%s", name, got)
		}
	}
}

// inComments reports whether each line of output is a comment in the program, in the same order.
func inComments(program, output string) bool {
	for line := range strings.SplitSeq(output, "\n") {
		var found bool
		if _, program, found = strings.Cut(program, "// "+strings.TrimSpace(line)+"\n"); !found {
			return false
		}
	}
	return true
}

func TestSeparateModuleBuildsAndRuns(t *testing.T) {
	// K = [25 9; 9 9] has the eigenvalue 17 + √145, the centred K has 8, and α = (1, 1).
	got := runAsModule(t, map[string]string{"client": read(t, "testdata/main.go")})["client"]
	if want := "29.0416 8.0000 34.0000"; got != want {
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
	if found := links("./gram", "./eig", "./ridge", "./gp", "./kpca", "./linalg"); found != nil {
		t.Errorf("the library links %v", found)
	}
	// The CPU probe imports the standard flag package, and defines no flag unless asked.
	importers := goTool(t, "../..", "list", "-deps", "-f", `{{range .Imports}}{{if eq . "flag"}}{{$.ImportPath}}{{end}}{{end}}`, "./gram", "./eig", "./ridge", "./gp", "./kpca")
	if importers != "github.com/klauspost/cpuid/v2" && importers != "" {
		t.Errorf("package flag is imported by %s", importers)
	}
	if links("./cmd/kgpu") == nil {
		t.Error("the check finds nothing in the command either, which has flags and plots")
	}
}
