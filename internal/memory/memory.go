// Package memory sizes and allocates working storage.
package memory

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"sync"
	"unsafe"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"github.com/dustin/go-humanize"
	system "github.com/pbnjay/memory"

	"github.com/kgpu/kgpu/internal/fault"
	"github.com/kgpu/kgpu/internal/num"
	"github.com/kgpu/kgpu/internal/parallel"
)

// Total returns the memory that this process may use, in bytes: the machine's,
// or less under a limit on its cgroup or its address space.
func Total() int64 { return total() }

var total = sync.OnceValue(func() int64 {
	bytes := min(system.TotalMemory(), addressSpace())
	if limit, err := memlimit.FromCgroup(); err == nil && limit > 0 {
		bytes = min(bytes, limit)
	}
	return int64(bytes)
})

// Default returns the bound on working storage for a caller who sets none.
func Default() int64 { return total() / 2 }

// Budget returns the bound on working storage for a caller who asks for so many
// bytes, or 0 for the default, and whose inputs take the bytes held. It is what
// was asked for, unless the process cannot have that much.
func Budget(asked, held int64) int64 { return budget(cmp.Or(asked, Default()), held, total()) }

// budget leaves an eighth of the memory for garbage and gaps in the heap, and
// 128 MiB for the program, but of a small remainder no more than half.
func budget(asked, held, total int64) int64 {
	free := total - held
	return min(asked, max(free-total/8-128<<20, free/2, 1<<20))
}

// Usable returns the most that the process can allocate beside the bytes that it holds.
func Usable(held int64) int64 { return Budget(total(), held) }

// Require returns an error of kind ErrMemory if the process cannot have so many
// bytes. The format names what needs them, as the subject of "needs".
func Require(bytes float64, format string, args ...any) error {
	return RequireWithin(Usable(0), bytes, format, args...)
}

// RequireWithin is Require for a given bound, such as a caller's setting.
func RequireWithin(bound int64, bytes float64, format string, args ...any) error {
	if bytes <= float64(bound) {
		return nil
	}
	return &Shortfall{fmt.Sprintf(format, args...), bytes, bound}
}

// Shortfall is the error of RequireWithin.
type Shortfall struct {
	what  string
	Need  float64
	bound int64
}

// Error rounds the need up to the digits that Size shows, so that a bound of that size is enough.
func (s *Shortfall) Error() string {
	unit := math.Pow(1024, math.Floor(math.Log2(max(1, s.Need))/10))
	if s.Need < 10*unit {
		unit /= 10
	}
	return fmt.Sprintf("%s needs %s of memory, and may use only %s", s.what, Size(math.Ceil(s.Need/unit)*unit), Size(float64(s.bound)))
}

// Unwrap returns the kind of the error.
func (*Shortfall) Unwrap() error { return fault.ErrMemory }

// Size spells a number of bytes, such as 3.4 MiB.
func Size(bytes float64) string {
	if bytes >= math.MaxInt64 {
		return fmt.Sprintf("%.2g bytes", bytes)
	}
	return humanize.IBytes(uint64(bytes))
}

const (
	cacheLine = 64
	hugePage  = 2 << 20
)

// Make returns n zeros that start on a cache line. A large slice is backed by
// huge pages where the system has them, which makes its first use several times
// faster.
func Make[T num.Float | byte](n int) []T {
	size := int(unsafe.Sizeof(T(0)))
	s := make([]T, n+cacheLine/size)
	skip := int(-uintptr(unsafe.Pointer(&s[0]))%cacheLine) / size
	s = s[skip : skip+n : skip+n]
	Advise(s)
	return s
}

// Advise asks for huge pages under those parts of s that are not yet in use.
func Advise[T num.Float | byte](s []T) {
	bytes := unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(s))), len(s)*int(unsafe.Sizeof(T(0))))
	if len(bytes) < 2*hugePage {
		return
	}
	bytes = bytes[-uintptr(unsafe.Pointer(&bytes[0]))%hugePage:]
	adviseHuge(bytes[:len(bytes)/hugePage*hugePage])
}

// Touch has the system put pages under s, on several threads, and spoils what s held.
// It is for memory that threads are about to share in small parts: if they meet on
// a huge page that is not there yet, each of them clears one, and all but one are wasted.
func Touch(s []float64, threads int) {
	const page, task = 4096 / 8, hugePage / 8
	before := int(uintptr(unsafe.Pointer(unsafe.SliceData(s))) % hugePage / 8)                                                 // on the first huge page
	_ = parallel.For(context.Background(), min(threads, len(s)/task), num.CeilDiv(before+len(s), task), func(_, t int) error { // no task fails
		for i := max(0, t*task-before); i < min(len(s), (t+1)*task-before); i += page {
			s[i] = 0
		}
		return nil
	})
}
