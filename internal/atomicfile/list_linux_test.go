package atomicfile

import (
	"encoding/binary"
	"io"
	"os"
	"testing"

	"golang.org/x/sys/unix"
)

// shareWithOneUser gives path the list u::rw, u:1234:r, g::-, m::r, o::-, so that
// its mode shows as 640. kind is "access", or "default" for a directory's new files.
func shareWithOneUser(t *testing.T, path, kind string) {
	t.Helper()
	list, err := binary.Append([]byte{2, 0, 0, 0}, binary.LittleEndian, []struct {
		Tag, Rights uint16
		ID          uint32
	}{{1, 6, 0}, {2, 4, 1234}, {4, 0, 0}, {16, 4, 0}, {32, 0, 0}})
	must(t, err)
	if err := unix.Setxattr(path, "system.posix_acl_"+kind, list, 0); err != nil {
		t.Skip("needs a file system with access control lists:", err)
	}
}

func TestAccessListLetsNobodyElseIn(t *testing.T) {
	defer unix.Umask(unix.Umask(0o022))
	for name, c := range map[string]struct {
		source, want os.FileMode
		listed       map[string]string
	}{
		"on the data":                   {0o600, 0o600, map[string]string{"in": "access"}},
		"on the earlier file":           {0o644, 0o600, map[string]string{"out": "access"}},
		"on the directory":              {0o640, 0o600, map[string]string{".": "default"}},
		"on the data and the directory": {0o600, 0o640, map[string]string{"in": "access", ".": "default"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Chdir(t.TempDir())
			must(t, os.WriteFile("in", nil, c.source))
			if c.listed["out"] != "" {
				must(t, os.WriteFile("out", nil, 0o600))
			}
			for path, kind := range c.listed {
				shareWithOneUser(t, path, kind)
			}
			source, err := os.Stat("in")
			must(t, err)
			f, err := Create("out")
			must(t, err)
			f.DeriveFrom(AccessOf("in", source))
			_, err = io.WriteString(f, "new")
			must(t, err)
			must(t, Commit(f))
			access{c.want, os.Geteuid(), os.Getegid()}.check(t, "out")
		})
	}
}
