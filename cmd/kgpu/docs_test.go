package main

import (
	"errors"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// A page that has this line gets its commands run, in order, in one empty
// directory. An sh block must succeed. In a console block each line after "$ "
// is a command, and the lines below it are what it prints, where "..." stands
// for any lines and "$ echo $?" shows the status before. Other blocks are not run.
const testedPage = "<!-- The commands of this page are run by a test. -->"

var fencedBlock = regexp.MustCompile("(?ms)^```(\\w*)\n(.*?)^```$")

// shell prepares a script that finds this test binary as kgpu.
func shell(t *testing.T, script string) *exec.Cmd {
	t.Helper()
	if runtime.GOOS == "windows" {
		t.Skip("needs a Unix shell")
	}
	bin := t.TempDir()
	self, err := os.Executable()
	if err == nil {
		err = os.Symlink(self, filepath.Join(bin, "kgpu"))
	}
	if err != nil {
		t.Fatal(err)
	}
	if err := exec.Command(self, "-test.run=^$").Run(); err != nil {
		t.Skipf("the test binary cannot start itself, as under an emulator: %v", err)
	}
	cmd := exec.CommandContext(t.Context(), "sh", "-ec", script)
	cmd.Env = append(os.Environ(), asCommand+"=1", "PATH="+bin+":"+os.Getenv("PATH"))
	return cmd
}

func TestCommandsInTheDocs(t *testing.T) {
	if testing.Short() {
		t.Skip("runs many processes")
	}
	pages, _ := filepath.Glob("../../docs/*.md")
	tested := 0
	for _, page := range append(pages, "../../README.md") {
		text, _ := os.ReadFile(page)
		if !strings.Contains(string(text), testedPage) {
			continue
		}
		tested++
		t.Run(filepath.Base(page), func(t *testing.T) {
			directory := t.TempDir()
			for _, block := range fencedBlock.FindAllStringSubmatch(string(text), -1) {
				switch block[1] {
				case "sh":
					if printed, status := runScript(t, directory, block[2]); status != 0 {
						t.Fatalf("exit %d from\n%s\n%s", status, block[2], printed)
					}
				case "console":
					checkTranscript(t, directory, block[2])
				}
			}
		})
	}
	if tested == 0 {
		t.Error("no page is tested")
	}
}

func runScript(t *testing.T, directory, script string) (printed string, status int) {
	t.Helper()
	cmd := shell(t, strings.ReplaceAll(script, "go run ./cmd/kgpu", "kgpu"))
	cmd.Dir = directory
	output, err := cmd.CombinedOutput()
	if _, exited := errors.AsType[*exec.ExitError](err); err != nil && !exited {
		t.Fatal(err)
	}
	return string(output), cmd.ProcessState.ExitCode()
}

func checkTranscript(t *testing.T, directory, transcript string) {
	steps := strings.Split("\n"+strings.ReplaceAll(transcript, "\\\n", ""), "\n$ ")[1:]
	for i := 0; i < len(steps); i++ {
		script, want, _ := strings.Cut(steps[i], "\n")
		wantStatus := "0"
		if i+1 < len(steps) && strings.HasPrefix(steps[i+1], "echo $?\n") {
			i++
			wantStatus = strings.Fields(steps[i])[2]
		}
		got, status := runScript(t, directory, script)
		if strconv.Itoa(status) != wantStatus || !sameLines(filledLines(got), filledLines(want)) {
			t.Errorf("$ %s\ngave exit %d and\n%s\nbut the page has exit %s and\n%s", script, status, got, wantStatus, want)
		}
	}
}

var (
	machineDependent = regexp.MustCompile(`\b(cpu:\w+|cuda:\d+)|"seconds":[^,}]+|[\d.e-]+ s\b`)
	numeral          = regexp.MustCompile(`-?\d+(\.\d+)?(e[-+]?\d+)?`)
)

func filledLines(text string) []string {
	return slices.DeleteFunc(strings.Split(machineDependent.ReplaceAllString(text, "~"), "\n"), func(line string) bool {
		return strings.TrimSpace(line) == "" || strings.HasPrefix(line, "note: using the CPU")
	})
}

func sameLines(got, want []string) bool {
	switch {
	case len(want) == 0:
		return len(got) == 0
	case strings.TrimSpace(want[0]) == "...":
		return sameLines(got, want[1:]) || len(got) > 0 && sameLines(got[1:], want)
	}
	return len(got) > 0 && sameLine(got[0], want[0]) && sameLines(got[1:], want[1:])
}

// sameLine ignores spacing, and the rounding that differs between devices.
func sameLine(got, want string) bool {
	words := func(line string) []string { return strings.Fields(numeral.ReplaceAllString(line, "#")) }
	return slices.Equal(words(got), words(want)) &&
		slices.EqualFunc(numeral.FindAllString(got, -1), numeral.FindAllString(want, -1), func(a, b string) bool {
			x, _ := strconv.ParseFloat(a, 64)
			y, _ := strconv.ParseFloat(b, 64)
			return a == b || math.Abs(x-y) <= 1e-9+1e-6*math.Abs(y)
		})
}

func TestTranscriptsAreComparedClosely(t *testing.T) {
	for want, same := range map[string]bool{
		"a 1.0000001 on cpu:go, 3 s\nb 2e-15": true, "...\nb 0": true, "...": true,
		"a 1.001 on cpu:go, 3 s\n...": false, "...\nc 0": false, "b 0": false, "": false,
	} {
		if sameLines(filledLines("a  1 on cpu:avx2, 1e-05 s\n\nb 0\n"), filledLines(want)) != same {
			t.Errorf("%q: want %v", want, same)
		}
	}
}

func TestEveryFlagIsInTheManual(t *testing.T) {
	manual, err := os.ReadFile("../../docs/cli.md")
	if err != nil {
		t.Fatal(err)
	}
	flag := regexp.MustCompile(`(?m)^ {2}(?:-\w, | {4})?(--[a-z-]+)`)
	for _, r := range registered {
		if !strings.Contains(string(manual), "kgpu "+r.name) {
			t.Errorf("docs/cli.md lacks kgpu %s", r.name)
		}
		for _, found := range flag.FindAllStringSubmatch(kgpu(t, r.name, "--help").stdout, -1) {
			if !regexp.MustCompile(found[1] + `[^a-z-]`).Match(manual) {
				t.Errorf("docs/cli.md lacks %s of %s", found[1], r.name)
			}
		}
	}
}
