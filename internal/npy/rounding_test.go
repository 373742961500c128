package npy

import (
	"bytes"
	"errors"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/kgpu/kgpu/internal/fault"
)

func roundingOf[T Number](t *testing.T, file []byte, rows int) Rounding {
	t.Helper()
	r, err := NewReader(bytes.NewReader(file), int64(len(file)))
	if err == nil {
		_, err = Read[T](r, rows)
	}
	if err != nil {
		t.Fatal(err)
	}
	return r.Rounding
}

func TestRoundingIsMeasuredByColumn(t *testing.T) {
	const big = 1 << 60 // float64 has steps of 256 above it
	long := make([]int32, 3000)
	long[2999] = 1<<30 + 5 // float32 has steps of 128 here
	for name, c := range map[string]struct{ got, want Rounding }{
		"int64":       {roundingOf[float64](t, spelled(1, "'>i8'", "False", "(2, 2)", []int64{7, big + 100, -big - 3, big + 200}), 0), Rounding{{2, -3, 0}, {2, -56, 100}}},
		"uint64":      {roundingOf[float64](t, spelled(1, "'<u8'", "False", "(1,)", []uint64{math.MaxUint64}), 0), Rounding{{1, -1, -1}}},
		"long double": {roundingOf[float64](t, spelled(1, "'<f16'", "False", "(1,)", []uint64{1<<63 + 1, 0xbfff}), 0), Rounding{{1, -0x1p-63, -0x1p-63}}},
		"float64":     {roundingOf[float32](t, spelled(1, "'<f8'", "False", "(2,)", []float64{0.5, 1 + 0x1p-30}), 0), Rounding{{2, 0, 0x1p-30}}},
		"first rows":  {roundingOf[float32](t, spelled(1, "'<i4'", "True", "(2, 2)", []int32{0, 1<<30 + 9, 1<<30 + 1, 1<<30 + 2}), 1), Rounding{{1, 0, 0}, {1, 1, 1}}},
		"many rows":   {roundingOf[float32](t, spelled(1, "'<i4'", "False", "(1000, 3)", long), 0), Rounding{{1000, 0, 0}, {1000, 0, 0}, {1000, 0, 5}}},
		"exact":       {roundingOf[float32](t, spelled(1, "'<i8'", "False", "(2,)", []int64{big, -3}), 0), Rounding{{2, 0, 0}}},
	} {
		if !slices.Equal(c.got, c.want) {
			t.Errorf("%s: got %v, want %v", name, c.got, c.want)
		}
	}
}

func TestLongDoublesOfOtherProcessorsAreRefused(t *testing.T) {
	for name, words := range map[string][]uint64{
		"binary128 of 1 and -2":       {0, 0x3fff << 48, 0, 0xc000 << 48},
		"binary128 of 0.1 and 0":      {0xa000000000000000, 0x3ffb999999999999, 0, 0},
		"binary128 that is valid x86": {1 << 63, 0x3fff000000003fff, 0, 0},
		"pairs of doubles, -1 and 0":  {math.Float64bits(-1), 0, 0, 0},
	} {
		got, err := readAll(spelled(1, "'<f16'", "False", "(2,)", words), 0)
		if !errors.Is(err, fault.ErrInput) || !strings.Contains(err.Error(), "astype(float)") {
			t.Errorf("%s: got %v, %v", name, got, err)
		}
	}
	// On x86 the padding holds whatever was in memory.
	padded := []uint64{0, 0x3fff << 48, 3 << 62, 0x00007ffc12343fff}
	if got, err := readAll(spelled(1, "'<f16'", "False", "(2,)", padded), 0); err != nil || !slices.Equal(got, []float64{0, 1.5}) {
		t.Errorf("got %v, %v", got, err)
	}
}
