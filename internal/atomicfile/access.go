package atomicfile

import "io/fs"

// Access says who may use a file.
type Access struct {
	mode fs.FileMode
	user int
	team team
}

// A team is those to whom the group bits of a mode apply.
type team struct {
	group int
	list  string // of an access control list, which may name others and shut the group out
}

// AccessOf returns the access to the file at path, which info describes.
func AccessOf(path string, info fs.FileInfo) Access {
	user, group := owners(info)
	return Access{info.Mode().Perm(), user, team{group, accessList(path)}}
}

// DeriveFrom makes f no more readable than any of the files that its content
// comes from. It must precede the first Write.
func (f *File) DeriveFrom(sources ...Access) { f.sources = sources }

// MakePrivate lets only its owner read f. It must precede the first Write.
func (f *File) MakePrivate() { f.private = true }

// grantAccess gives the hidden file, which starts as private, the owner, group
// and mode of f.like, less what would let in anyone who is shut out of that file
// or of a source. A change that the system refuses leaves the file more private.
func (f *File) grantAccess() {
	_ = f.file.Chown(-1, f.like.team.group)
	info, err := f.file.Stat()
	if err != nil {
		return
	}
	made := AccessOf(f.file.Name(), info)
	mode, keepsOwner := f.like.sharedWith(made.team), true
	for _, source := range f.sources {
		readers := source.sharedWith(made.team) & 0o044
		mode &= 0o700 | readers | readers>>1 | readers>>2
		keepsOwner = keepsOwner && (source.user == f.like.user || readers == 0o044)
	}
	if f.private {
		mode &= 0o700
	}
	_ = f.file.Chmod(mode)
	if keepsOwner {
		_ = f.file.Chown(f.like.user, -1)
	}
}

// sharedWith returns the widest mode that, on a file of the given team, lets in
// nobody whom a shuts out. If the teams differ, a member of one may or may not be
// in the other, so all get what both a's team and others had.
func (a Access) sharedWith(t team) fs.FileMode {
	if a.team == t {
		return a.mode
	}
	both := a.mode & (a.mode >> 3) & 0o007
	return a.mode&0o700 | both<<3 | both
}
