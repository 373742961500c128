package checkpoint

import (
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strings"

	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/internal/npy"
)

// version rises whenever the members, or a solver's use of them, change.
const version = 1

// The members of the npz file.
const (
	versionMember = "kgpu_checkpoint"
	methodMember  = "method"
	keyMember     = "key"
	membersMember = "members" // names the counters and arrays, since no checksum covers a zip's directory
	counterPrefix = "counter."
	arrayPrefix   = "array."
)

func (f *File) write(w io.Writer, s *State) error {
	z := npy.NewArchiveWriter(w)
	npy.Put(z, versionMember, []int64{version})
	npy.PutStrings(z, methodMember, []string{f.method})
	npy.PutStrings(z, keyMember, []string{f.key})
	var members []string
	for _, name := range slices.Sorted(maps.Keys(s.Counters)) {
		members = append(members, counterPrefix+name)
		npy.Put(z, counterPrefix+name, []int64{int64(s.Counters[name])})
	}
	for _, name := range slices.Sorted(maps.Keys(s.Arrays)) {
		if array := s.Arrays[name]; array != nil && !array.IsEmpty() {
			members = append(members, arrayPrefix+name)
			raw := array.RawMatrix()
			npy.PutRows(z, arrayPrefix+name, raw.Data, raw.Rows, raw.Cols, raw.Stride)
		}
	}
	npy.PutStrings(z, membersMember, []string{strings.Join(members, " ")})
	return z.Close()
}

func (f *File) read(file io.ReaderAt, size int64) (*State, error) {
	damaged := func(err error) error { return f.Refuse("is damaged, or is not a checkpoint (%w)", err) }
	z, err := npy.OpenArchive(file, size)
	if err != nil {
		return nil, damaged(err)
	}
	found, err := only(npy.Get[int64](z, versionMember))
	if err != nil {
		return nil, damaged(err)
	}
	if found != version {
		return nil, f.Refuse("has format version %d, and this kgpu reads version %d", found, version)
	}
	text := make(map[string]string)
	for _, name := range []string{methodMember, keyMember, membersMember} {
		if text[name], err = only(npy.GetStrings(z, name)); err != nil {
			return nil, damaged(err)
		}
	}
	if text[methodMember] != f.method {
		return nil, f.Refuse("was made by the solver %q, not %q", text[methodMember], f.method)
	}
	if text[keyMember] != f.key {
		return nil, f.Refuse("was made for other data, another kernel or other settings")
	}
	state := &State{Counters: map[string]int{}, Arrays: map[string]*mat.Dense{}}
	for member := range strings.FieldsSeq(text[membersMember]) {
		if err := state.read(z, member); err != nil {
			return nil, damaged(err)
		}
	}
	return state, nil
}

func (s *State) read(z *npy.Archive, member string) error {
	if name, ok := strings.CutPrefix(member, counterPrefix); ok {
		count, err := only(npy.Get[int64](z, member))
		s.Counters[name] = int(count)
		return err
	}
	data, shape, err := npy.Get[float64](z, member)
	if err != nil {
		return err
	}
	if len(shape) != 2 || len(data) == 0 || slices.ContainsFunc(data, math.IsNaN) {
		return fmt.Errorf("%q is not a matrix of numbers", member)
	}
	s.Arrays[strings.TrimPrefix(member, arrayPrefix)] = mat.NewDense(shape[0], shape[1], data)
	return nil
}

// only returns the one element of a scalar member.
func only[T any](data []T, shape []int, err error) (value T, _ error) {
	if err != nil {
		return value, err
	}
	if len(data) != 1 {
		return value, fmt.Errorf("found shape %v in place of one value", shape)
	}
	return data[0], nil
}
