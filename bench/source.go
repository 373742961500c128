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
	"slices"

	"gonum.org/v1/gonum/floats"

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

	UnitImages Source = "unit images" // those images, each scaled to unit length
	Genotypes  Source = "genotypes"   // 0, 1 or 2 copies of each of D variants, whose frequencies are uniform in [0.05, 0.5]
	Bits       Source = "bits"        // 0 or 1, equally often
	OneHot     Source = "one-hot"     // a single 1 in each row, from the first coordinate to the last
	Times      Source = "times"       // the first N·D whole numbers, shuffled
	Shifted    Source = "shifted"     // normal, with a mean of 10 in each coordinate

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
func (s Source) integers() bool {
	return slices.Contains([]Source{Fashion, UnitImages, Genotypes, Bits, OneHot, Times}, s)
}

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
	case UnitImages:
		if err := readFashion(x); err != nil {
			return err
		}
		for i := range x.Rows {
			length := floats.Norm(x.Row(i), 2)
			for j := range x.Cols {
				x.Row(i)[j] /= length
			}
		}
	case Genotypes:
		frequencies := make([]float64, x.Cols)
		for j := range frequencies {
			frequencies[j] = 0.05 + 0.45*random.Float64()
		}
		for i := range x.Data {
			x.Data[i] = math.Floor(random.Float64()+frequencies[i%x.Cols]) + math.Floor(random.Float64()+frequencies[i%x.Cols])
		}
	case Bits:
		for i := range x.Data {
			x.Data[i] = float64(random.IntN(2))
		}
	case OneHot:
		for i := range x.Rows {
			x.Row(i)[i*(x.Cols-1)/max(x.Rows-1, 1)] = 1
		}
	case Times:
		for i, time := range random.Perm(len(x.Data)) {
			x.Data[i] = float64(time)
		}
	case Shifted:
		for i := range x.Data {
			x.Data[i] = 10 + random.NormFloat64()
		}
	default:
		return fault.Input("there is no source of points %q", s)
	}
	return nil
}

// addNoise moves each coordinate by about a thousandth of their root mean square.
func addNoise(x num.View[float64], seed uint64) {
	random, size := rand.New(rand.NewPCG(seed, 3)), 1e-3*floats.Norm(x.Data, 2)/math.Sqrt(float64(len(x.Data)))
	for i := range x.Data {
		x.Data[i] += size * random.NormFloat64()
	}
}

func readFashion(x num.View[float64]) error {
	var pixels []byte
	for _, part := range []string{"train", "t10k"} {
		more, err := readImages("/usr/share/datasets/fashion-mnist/"+part+"-images-idx3-ubyte.gz", len(x.Data)-len(pixels))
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

// readImages returns up to so many pixels of a compressed IDX file of bytes.
func readImages(path string, most int) ([]byte, error) {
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
	all, err := io.ReadAll(io.LimitReader(unzipped, int64(header+most)))
	return all[min(header, len(all)):], err
}
