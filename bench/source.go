package bench

import (
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"math/rand/v2"
	"os"

	"github.com/kgpu/kgpu/internal/fault"
	"github.com/kgpu/kgpu/internal/num"
	"github.com/kgpu/kgpu/internal/sample"
)

// Source is where the points come from.
type Source string

// The sources.
const (
	Sphere  Source = ""              // uniform on the unit sphere
	Cube    Source = "cube"          // uniform in [0,1]ᴰ
	Fashion Source = "Fashion-MNIST" // its training and then its test images, scaled to [0,1]

	SwissRoll Source = "Swiss roll" // (t·cos t, h, t·sin t) for uniform t in [1.5π, 4.5π] and h in [0, 21], as in scikit-learn
	Clusters  Source = "clusters"   // ten normal clouds of unit variance that overlap, with centres about 5 apart

	// These have no points, but a sparse matrix.
	Grid      Source = "grid"      // a cubic grid, for Laplacian
	Documents Source = "documents" // N texts in D terms, for SVD
)

// The size of Fashion-MNIST (Xiao, Rasul and Vollgraf, Zalando Research).
const (
	FashionImages = 70000
	FashionPixels = 784
)

// integers reports whether the points are small integers times a scale for each row.
func (s Source) integers() bool { return s == Fashion }

// ErrNoData says that the points are not installed.
var ErrNoData = errors.New("needs Debian's package dataset-fashion-mnist")

func (s Source) fill(x num.View[float64], seed uint64) error {
	random := rand.New(rand.NewPCG(seed, 2))
	switch s {
	case Sphere:
		sample.Sphere(x.Data, x.Cols, seed)
	case Cube:
		for i := range x.Data {
			x.Data[i] = random.Float64()
		}
	case SwissRoll:
		for i := range x.Rows {
			t := 1.5 * math.Pi * (1 + 2*random.Float64())
			copy(x.Row(i), []float64{t * math.Cos(t), 21 * random.Float64(), t * math.Sin(t)})
		}
	case Clusters:
		centres := make([]float64, 10*x.Cols)
		sample.Sphere(centres, x.Cols, seed)
		for i := range x.Data {
			x.Data[i] = 3.5*centres[i%len(centres)] + random.NormFloat64()
		}
	case Fashion:
		return readFashion(x)
	default:
		return fault.Input("there is no source of points %q", s)
	}
	return nil
}

func readFashion(x num.View[float64]) error {
	var pixels []byte
	for _, part := range []string{"train", "t10k"} {
		more, err := readImages("/usr/share/datasets/fashion-mnist/" + part + "-images-idx3-ubyte.gz")
		if errors.Is(err, fs.ErrNotExist) {
			return ErrNoData
		} else if err != nil {
			return fmt.Errorf("%s: %w", Fashion, err)
		}
		pixels = append(pixels, more...)
	}
	if x.Cols != FashionPixels || len(x.Data) > len(pixels) {
		return fault.Input("%s has not %d images of %d pixels", Fashion, x.Rows, x.Cols)
	}
	for i := range x.Data {
		x.Data[i] = float64(pixels[i]) / 255
	}
	return nil
}

// readImages returns the pixels of a compressed IDX file of bytes.
func readImages(path string) ([]byte, error) {
	const header = 16
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	unzipped, err := gzip.NewReader(file)
	if err != nil {
		return nil, err
	}
	all, err := io.ReadAll(unzipped)
	return all[min(header, len(all)):], err
}
