package atomicfile

import (
	"errors"
	"io"
	"os"
	"runtime"
	"strings"
	"testing"

	"github.com/kgpu/kgpu/internal/fault"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// wantFiles checks the whole directory, given as "name=content name=content".
func wantFiles(t *testing.T, want string) {
	t.Helper()
	entries, err := os.ReadDir(".")
	must(t, err)
	var got []string
	for _, entry := range entries {
		content, _ := os.ReadFile(entry.Name())
		got = append(got, entry.Name()+"="+string(content))
	}
	if strings.Join(got, " ") != want {
		t.Errorf("the directory holds %q, want %q", got, want)
	}
}

func withEarlierFile(t *testing.T) {
	t.Chdir(t.TempDir())
	must(t, os.WriteFile("a", []byte("old"), 0o600))
}

func written(t *testing.T, path string) *File {
	t.Helper()
	f, err := Create(path)
	must(t, err)
	_, err = io.WriteString(f, "new")
	must(t, err)
	return f
}

func TestNothingExistsBeforeTheFirstWrite(t *testing.T) {
	withEarlierFile(t)
	f, err := Create("b")
	must(t, err)
	wantFiles(t, "a=old")
	must(t, Commit(f))
	wantFiles(t, "a=old b=")
}

func TestEarlierFileSurvivesUntilCommit(t *testing.T) {
	withEarlierFile(t)
	written(t, "a").Discard()
	wantFiles(t, "a=old")

	written(t, "a")
	written(t, "b")
	DiscardAll()
	wantFiles(t, "a=old")

	failure := errors.New("failure")
	if err := Replace("a", func(w io.Writer) error { _, _ = io.WriteString(w, "half"); return failure }); !errors.Is(err, failure) {
		t.Errorf("got %v", err)
	}
	wantFiles(t, "a=old")

	must(t, Commit(written(t, "a"), written(t, "b")))
	wantFiles(t, "a=new b=new")
}

func TestOneFailureReplacesNoFile(t *testing.T) {
	withEarlierFile(t)
	good, broken := written(t, "a"), written(t, "b")
	broken.file.Close()
	if err := Commit(good, broken); !errors.Is(err, ErrDisk) || !strings.Contains(err.Error(), "cannot write b") {
		t.Errorf("got %v", err)
	}
	wantFiles(t, "a=old")
}

func TestFailedRenamePutsEarlierFilesBack(t *testing.T) {
	withEarlierFile(t)
	files := []*File{written(t, "a"), written(t, "b"), written(t, "c"), written(t, "d")}
	must(t, os.Mkdir("c", 0o777))
	if err := Commit(files...); !errors.Is(err, ErrDisk) || !strings.Contains(err.Error(), "cannot write c") {
		t.Errorf("got %v", err)
	}
	wantFiles(t, "a=old c=")
}

func TestLinkAndModeAreKept(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("needs Unix links and modes")
	}
	withEarlierFile(t)
	must(t, os.Symlink("a", "link"))
	must(t, Commit(written(t, "link")))
	wantFiles(t, "a=new link=new")
	if info, err := os.Stat("a"); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("got %v, %v", info, err)
	}
}

func TestBadPathsAreFoundAtOnce(t *testing.T) {
	withEarlierFile(t)
	for _, path := range []string{"", ".", "missing/b", "a/b", "b/", strings.Repeat("n", 5000)} {
		if _, err := Create(path); !errors.Is(err, fault.ErrInput) || strings.Contains(err.Error(), ".kgpu-") {
			t.Errorf("%.20q: got %v", path, err)
		}
	}
	wantFiles(t, "a=old")
}

func TestExpectKnowsTheFreeSpace(t *testing.T) {
	withEarlierFile(t)
	if _, known := freeSpace("."); !known {
		t.Skip("this system does not tell the free space")
	}
	f, err := Create("a")
	must(t, err)
	must(t, f.Expect(1))
	if err := f.Expect(1 << 62); !errors.Is(err, ErrDisk) {
		t.Errorf("got %v", err)
	}
}
