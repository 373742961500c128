//go:build unix

package atomicfile

import (
	"io"
	"io/fs"
	"os"
	"syscall"
	"testing"
)

type access struct {
	mode        fs.FileMode
	user, group int
}

func (a access) create(t *testing.T, name string) Access {
	t.Helper()
	must(t, os.WriteFile(name, nil, 0o600))
	if err := os.Chown(name, a.user, a.group); err != nil {
		t.Skip("needs the right to give files away:", err)
	}
	must(t, os.Chmod(name, a.mode))
	info, err := os.Stat(name)
	must(t, err)
	return AccessOf(name, info)
}

func (a access) check(t *testing.T, name string) {
	t.Helper()
	info, err := os.Stat(name)
	must(t, err)
	if user, group := owners(info); (access{info.Mode().Perm(), user, group}) != a {
		t.Errorf("%s has mode %o and owners %d:%d, want %o and %d:%d", name, info.Mode().Perm(), user, group, a.mode, a.user, a.group)
	}
}

func TestNobodyGainsAccess(t *testing.T) {
	defer syscall.Umask(syscall.Umask(0o002))
	me, us := os.Geteuid(), os.Getegid()
	other, them := me+1, us+1
	for name, c := range map[string]struct{ source, earlier, want access }{
		"read-only public data":    {source: access{0o444, me, us}, want: access{0o664, me, us}},
		"private data":             {source: access{0o600, me, us}, want: access{0o600, me, us}},
		"data of our group":        {source: access{0o640, me, us}, want: access{0o660, me, us}},
		"data of another group":    {source: access{0o640, me, them}, want: access{0o600, me, us}},
		"data kept from one group": {source: access{0o604, me, them}, want: access{0o600, me, us}},
		"over a more open file":    {access{0o600, me, us}, access{0o666, me, us}, access{0o600, me, us}},
		"over another's file":      {access{0o644, me, us}, access{0o640, other, them}, access{0o640, other, them}},
		"private, over another's":  {access{0o640, me, us}, access{0o640, other, them}, access{0o600, me, them}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Chdir(t.TempDir())
			if c.earlier.mode != 0 {
				c.earlier.create(t, "out")
			}
			f, err := Create("out")
			must(t, err)
			f.DeriveFrom(c.source.create(t, "in"))
			_, err = io.WriteString(f, "new")
			must(t, err)
			c.want.check(t, f.file.Name())
			must(t, Commit(f))
			c.want.check(t, "out")
		})
	}
}

func TestGroupThatCannotBeKeptGetsWhatOthersHad(t *testing.T) {
	t.Chdir(t.TempDir())
	earlier := access{0o664, os.Geteuid(), os.Getegid()}.create(t, "out")
	if mode := earlier.sharedWith(team{group: os.Getegid() + 1}); mode != 0o644 {
		t.Errorf("got %o", mode)
	}
}
