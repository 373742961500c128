package main

import (
	"cmp"
	"os"
	"strings"
	"syscall"
	"testing"
)

const threePoints = "x,y\n1,1\n2,4\n4,2\n"

// inDirectoryWithData gives the test t.csv, a model m.npz of it, and links of each sort.
func inDirectoryWithData(t *testing.T) {
	inTempDir(t)
	writeEarlier(t, "t.csv", threePoints)
	kgpu(t, strings.Fields("fit t.csv --target y -k rbf --ridge 1 -o m.npz")...).exits(exitDone)
	if err := cmp.Or(os.Symlink("t.csv", "soft.csv"), os.Symlink("t.csv", "soft.svg"),
		os.Link("t.csv", "hard.csv"), os.Symlink("new.csv", "dangling.csv"), os.Symlink(".", "here")); err != nil {
		t.Fatal(err)
	}
}

// contents returns the names and bytes of all that is in the directory.
func contents() (all string) {
	entries, _ := os.ReadDir(".")
	for _, entry := range entries {
		content, _ := os.ReadFile(entry.Name())
		all += entry.Name() + "=" + string(content)
	}
	return all
}

func TestFileThatIsWrittenHasNoOtherUse(t *testing.T) {
	inDirectoryWithData(t)
	before := contents()
	for _, line := range []string{
		"gram t.csv -k linear -o t.csv",
		"gram t.csv -k linear -o here/./t.csv",
		"gram t.csv -k linear -o soft.csv",
		"gram soft.csv -k linear -o hard.csv",
		"gram m.npz:points t.csv -k linear -o t.csv",
		"gram - -k linear -o t.csv <t.csv",
		"gram /dev/stdin -k linear -o t.csv <t.csv",
		"gram t.csv -k linear -o - >>t.csv",
		"features t.csv -k linear --basis monomial -o t.csv",
		"fit m.npz:points m.npz:coefficients -k rbf --ridge 1 -o m.npz",
		"fit t.csv --target y -k rbf --ridge 1 -o new.csv --checkpoint dangling.csv",
		"predict m.npz t.csv --target y --format csv -o m.npz",
		"predict - t.csv --target y --format csv -o m.npz <m.npz",
		"pca t.csv -k rbf --top 1 --model new.npz --checkpoint here/new.npz",
		"pca t.csv -k rbf --top 2 --plot soft.svg",
		"eig t.csv -k rbf --top 1 --plot soft.svg",
		"validate t.csv -k rbf --plot soft.svg",
		"eig t.csv -k rbf --top 1 --checkpoint hard.csv",
		"eig t.csv -k rbf --top 1 -o new.csv --vectors dangling.csv",
		"eig t.csv -k rbf --top 1 -o new.csv --vectors here/new.csv",
		"eig t.csv -k rbf --top 1 -o - --format csv --vectors m.npz >>m.npz",
		"eig t.csv -k rbf --top 1 --json --format csv -o m.npz >>m.npz",
	} {
		childOf(t, "exec kgpu %s", line).start().wait().fails(exitBadInput, "are the same file")
		if contents() != before {
			t.Fatalf("%s changed a file", line)
		}
	}
	kgpu(t, strings.Fields("gram t.csv hard.csv -k linear -o new.csv")...).exits(exitDone)
	kgpu(t, strings.Fields("eig t.csv -k rbf --top 1 -o /dev/null --vectors /dev/null")...).exits(exitDone)
}

func TestOutputsChangeTogetherOrNotAtAll(t *testing.T) {
	inDirectoryWithData(t)
	for _, line := range []string{
		"sample --dim 3 --n 300 -o x.npy",
		"pca x.npy -k linear --top 2 -o z.csv --model p.npz",
		"fit t.csv --target y -k tanh:coef0=-1 --ridge 2 -o m.npz",
	} {
		kgpu(t, strings.Fields(line)...).exits(exitDone)
	}
	before := contents()
	for _, line := range []string{
		"pca x.npy -k laplace --top 2 --block 2 --max-passes 1 -o z.csv --model p.npz --plot new.svg",
		"predict m.npz - -o z.csv --variance v.csv",
		"fit t.csv --target y -k expr:1 --ridge 0 -o m.npz",
	} {
		if o := kgpuWithInput(t, "0.1\n", strings.Fields(line)...).exits(exitUndecided); contents() != before {
			t.Errorf("%s changed a file: %s", line, o.stderr)
		}
	}
}

func TestOutputsAreNoMoreReadableThanTheData(t *testing.T) {
	defer syscall.Umask(syscall.Umask(0o022))
	inDirectoryWithData(t)
	wantMode := func(want os.FileMode, names ...string) {
		t.Helper()
		for _, name := range names {
			if info, err := os.Stat(name); err != nil || info.Mode().Perm() != want {
				t.Errorf("%s: got %v (%v), want mode %o", name, info, err, want)
			}
		}
	}
	wantMode(0o644, "m.npz")
	if err := os.Chmod("t.csv", 0o600); err != nil {
		t.Fatal(err)
	}
	childOf(t, `set -e; kgpu sample --dim 3 --n 300 -o x.npy; chmod 600 x.npy
		kgpu fit t.csv --target y -k rbf --ridge 1 -o m.npz
		echo 1 | kgpu predict m.npz - -o f.csv
		kgpu eig - -k laplace --top 1 --vectors u.csv.gz --checkpoint state.npz <x.npy
		echo 1 2 3 | tr ' ' '\n' >open.csv
		kgpu apply open.csv t.csv -k rbf -o product.npy
		kgpu pca t.csv -k rbf --top 2 --model p.npz --plot p.svg
		echo 1 | kgpu gram - -k linear -o piped.csv`).start().wait().exits(exitDone)
	wantMode(0o600, "m.npz", "f.csv", "u.csv.gz", "state.npz", "product.npy", "p.npz", "p.svg")
	wantMode(0o644, "piped.csv")
}
