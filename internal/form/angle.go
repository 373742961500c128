package form

import "math"

// OfAngle returns an Angular kernel on unit vectors. The angle θ is given by
// gap = 1 − |cos θ| and by whether cos θ < 0: near 0 and π the gap holds digits
// that the cosine has lost, and the kernel depends on its square root.
func (d *Def) OfAngle(gap float64, obtuse bool) float64 {
	a := newAngle(gap, obtuse)
	if d.Family == ArcCos {
		switch d.Order {
		case 0:
			return a.rest / math.Pi
		case 1:
			return (a.sin + a.rest*a.cos) / math.Pi
		}
		return (3*a.sin*a.cos + a.rest*(1+2*a.cos*a.cos)) / math.Pi
	}
	theta := a.cos
	for range d.Depth {
		kappa0, kappa1 := a.rest/math.Pi, (a.sin+a.rest*a.cos)/math.Pi
		theta = theta*kappa0 + kappa1
		next := 1 - kappa1
		if a.cos > 0 {
			next = max(0, a.gap-(a.sin-a.acute*a.cos)/math.Pi)
		}
		a = newAngle(next, false)
	}
	return theta
}

// angle holds 1 − |cos θ|, cos θ, sin θ, min(θ, π−θ) and π − θ.
type angle struct{ gap, cos, sin, acute, rest float64 }

func newAngle(gap float64, obtuse bool) angle {
	a := angle{gap: gap, cos: 1 - gap, sin: math.Sqrt(gap * (2 - gap))}
	a.acute = math.Atan2(a.sin, a.cos)
	a.rest = math.Pi - a.acute
	if obtuse {
		a.cos, a.rest = -a.cos, a.acute
	}
	return a
}

func (d *Def) angular(x, y []float64) float64 {
	nx, sx := scaledNorm(x)
	ny, sy := scaledNorm(y)
	apart, opposed := 2.0, 2.0 // ‖x̂∓ŷ‖²; a zero vector is at right angles to all
	if nx > 0 && ny > 0 {
		var minus, plus compensated
		for i := range x {
			a, b := x[i]*sx/nx, y[i]*sy/ny
			minus.add((a - b) * (a - b))
			plus.add((a + b) * (a + b))
		}
		apart, opposed = minus.total, plus.total
	}
	v := d.OfAngle(min(apart/2, opposed/2, 1), opposed < apart)
	for range d.NormPower() {
		v *= nx * ny
	}
	return math.Ldexp(v, -d.NormPower()*(math.Ilogb(sx)+math.Ilogb(sy)))
}

// Direction sets dst to x/‖x‖, or to zero if x is zero, and returns ‖x‖.
// dst may be x. It is safe at every scale.
func Direction[T Float](dst, x []T) float64 {
	norm, scale := scaledNorm(x)
	if norm == 0 {
		clear(dst)
		return 0
	}
	for i, v := range x {
		dst[i] = T(float64(v) * scale / norm)
	}
	return norm / scale
}
