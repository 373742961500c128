package dense

// ForwardVector is Forward for a single column b, whose entries are at most about the given size. The speed of memory
// bounds that, so it reads U once, a few whole rows side by side. It keeps to the caller's goroutine, and allocates nothing.
// An entry of the result that is negligible beside what one of that size would give becomes 0.
func ForwardVector(f *Cholesky[float64], b []float64, size float64) {
	const height = 8
	u, stride, floor := f.u.data, f.u.down, f.floorBeside(size)
	f.cpu.set.Flush(b, b, floor)
	for lo, hi := 0, len(b)%height; lo < len(b); lo, hi = hi, hi+height { // so that what is left of a row is whole vectors
		for k := lo; k < hi; k++ {
			row := u[k*stride:][:hi]
			x := b[k] / row[k]
			if max(x, -x) < floor {
				x = 0
			}
			b[k] = x
			for j := k + 1; j < hi; j++ {
				b[j] -= x * row[j]
			}
		}
		if lo < hi && hi < len(b) {
			f.cpu.set.CombineRow(b[hi:], b[lo:], u[lo*stride+hi:], 1, stride, hi-lo, 1, -1, 1, 0)
		}
	}
}
