package gram

import (
	"fmt"
	"slices"

	"github.com/kgpu/kgpu/eig"
	"github.com/kgpu/kgpu/internal/fault"
	"github.com/kgpu/kgpu/internal/lowrank"
	"github.com/kgpu/kgpu/internal/num"
)

// Product is a way to multiply by K.
type Product int

// The products.
const (
	// Auto takes the one that is expected to be quickest on the device, of those that keep
	// the Accuracy and the solver's tolerance. Its choice never depends on a clock.
	Auto Product = iota
	// Direct forms every entry, so its time grows as N².
	Direct
	// LowRank multiplies by a factor, K ≈ L·Lᵀ, whose error is checked on every row. Its time
	// grows as N. It is an ErrInput unless the kernel is proved positive semi-definite on the
	// points, and an ErrNotConverged if no factor of low rank that fits in Memory has the Accuracy.
	LowRank
)

var productNames = []string{"auto", "direct", "lowrank"}

// String returns auto, direct or lowrank.
func (p Product) String() string {
	if p < Auto || p > LowRank {
		return fmt.Sprintf("Product(%d)", int(p))
	}
	return productNames[p]
}

// MarshalText returns the product's String.
func (p Product) MarshalText() ([]byte, error) { return []byte(p.String()), nil }

// UnmarshalText is the inverse of MarshalText.
func (p *Product) UnmarshalText(text []byte) error {
	i := slices.Index(productNames, string(text))
	if i < 0 {
		return fault.Input("unknown product %q: use auto, direct or lowrank", text)
	}
	*p = Product(i)
	return nil
}

// Form says how K was held.
type Form struct {
	Product Product // never Auto
	// Rank is the number of columns of a LowRank product's factor. No entry of that product
	// is off by more than EntryError·Largest, where Largest is max|K|, or a lower bound
	// on it; nor, in K(X,X), by more than EntryError·√(Kᵢᵢ·Kⱼⱼ). EntryError is 0 for the features of a polynomial, which have only rounding.
	Rank                int
	EntryError, Largest float64
}

// FormOf returns the form of the Gram matrix that a works through, whatever scales or centres it.
func FormOf(a eig.Operator) Form {
	source, _ := num.SourceOf(a)
	if holder, ok := source.(lowrank.Holder); ok {
		c := holder.LowRank()
		return Form{LowRank, c.Rank(), c.EntryError, c.Largest}
	}
	return Form{Product: Direct}
}
