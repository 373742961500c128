package npy

import "io"

// PutRows adds a matrix whose rows are stride elements apart, without copying it.
func PutRows[T Number](a *ArchiveWriter, name string, data []T, rows, cols, stride int) {
	a.put(name, func(w io.Writer) error {
		err := WriteHeader(w, TypeOf[T](), rows, cols)
		for i := 0; i < rows && err == nil; i++ {
			_, err = w.Write(Bytes(data[i*stride:][:cols]))
		}
		return err
	})
}
