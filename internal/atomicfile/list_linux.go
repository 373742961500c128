package atomicfile

import (
	"encoding/binary"
	"slices"

	"golang.org/x/sys/unix"
)

// accessList returns those entries of a file's POSIX access control list that the
// group bits of its mode bound, or "" if it has no list. The layout is that of
// <linux/posix_acl_xattr.h>: a version, then a tag, rights and an id for each entry.
func accessList(path string) (entries string) {
	const (
		versionBytes, entryBytes           = 4, 8
		namedUser, owningGroup, namedGroup = 2, 4, 8
	)
	list := make([]byte, 1<<16) // the most that an attribute holds
	n, err := unix.Getxattr(path, "system.posix_acl_access", list)
	if err != nil || n < versionBytes {
		return ""
	}
	for entry := range slices.Chunk(list[versionBytes:n], entryBytes) {
		switch binary.LittleEndian.Uint16(entry) {
		case namedUser, owningGroup, namedGroup:
			entries += string(entry)
		}
	}
	return entries
}
