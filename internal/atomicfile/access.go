package atomicfile

import "io/fs"

// DeriveFrom makes f no more readable than any of the files that its content
// comes from. It must precede the first Write.
func (f *File) DeriveFrom(sources ...fs.FileInfo) { f.sources = sources }

// MakePrivate lets only its owner read f. It must precede the first Write.
func (f *File) MakePrivate() { f.private = true }

// grantAccess gives the hidden file, which starts as private, the owner, group
// and mode of f.like, less what would let in anyone who is shut out of that file
// or of a source. A change that the system refuses leaves the file more private.
func (f *File) grantAccess() {
	user, group := owners(f.like)
	_ = f.file.Chown(-1, group)
	made, err := f.file.Stat()
	if err != nil {
		return
	}
	_, group = owners(made)
	mode, keepsOwner := sharedWith(f.like, group), true
	for _, source := range f.sources {
		readers := sharedWith(source, group) & 0o044
		mode &= 0o700 | readers | readers>>1 | readers>>2
		owner, _ := owners(source)
		keepsOwner = keepsOwner && (owner == user || readers == 0o044)
	}
	if f.private {
		mode &= 0o700
	}
	_ = f.file.Chmod(mode)
	if keepsOwner {
		_ = f.file.Chown(user, -1)
	}
}

// sharedWith returns the widest mode that, on a file of the given group, lets in
// nobody whom original shuts out. If the groups differ, a member of one may or
// may not be in the other, so all get what both its group and others had.
func sharedWith(original fs.FileInfo, group int) fs.FileMode {
	mode := original.Mode().Perm()
	if _, own := owners(original); own == group {
		return mode
	}
	both := mode & (mode >> 3) & 0o007
	return mode&0o700 | both<<3 | both
}
