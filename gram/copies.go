package gram

import (
	"runtime"
	"sync"
	"unsafe"
	"weak"

	"github.com/kgpu/kgpu/internal/fault"
)

// copies maps the address of each live copy that ViewOf has made to a weak
// pointer to it. A View has no field to say so: callers write unkeyed literals of it.
var copies sync.Map

func rememberCopy(data []float64) {
	address, pointer := uintptr(unsafe.Pointer(&data[0])), weak.Make(&data[0])
	copies.Store(address, pointer)
	runtime.AddCleanup(&data[0], func(address uintptr) { copies.CompareAndDelete(address, pointer) }, address)
}

// writable refuses a view of which the caller's matrix would see no change.
func (v View[T]) writable(name string) error {
	pointer, found := copies.Load(uintptr(unsafe.Pointer(unsafe.SliceData(v.Data))))
	if found && pointer.(weak.Pointer[float64]).Value() != nil { // or else the address is in use again
		return fault.Input("%s is a copy that ViewOf made, so the matrix itself would not be written: use a *mat.Dense, or Symmetric for a *mat.SymDense", name)
	}
	return nil
}
