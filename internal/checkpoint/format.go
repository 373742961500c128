package checkpoint

import (
	"encoding/gob"
	"os"
)

type stored struct {
	Method, Key string
	State       State
}

func (f *File) write(s *State) error {
	out, err := os.Create(f.path + ".new")
	if err != nil {
		return err
	}
	defer out.Close()
	if err := gob.NewEncoder(out).Encode(stored{f.method, f.key, *s}); err != nil {
		return err
	}
	return os.Rename(out.Name(), f.path)
}

func (f *File) read() (*State, error) {
	in, err := os.Open(f.path)
	if err != nil {
		return nil, err
	}
	defer in.Close()
	var s stored
	if err := gob.NewDecoder(in).Decode(&s); err != nil {
		return nil, f.Refuse("is damaged: %w", err)
	}
	if s.Method != f.method || s.Key != f.key {
		return nil, f.Refuse("was made for other data, another kernel or other settings")
	}
	return &s.State, nil
}
