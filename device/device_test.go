package device

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/kgpu/kgpu/fallback"
	"github.com/kgpu/kgpu/internal/backend"
	"github.com/kgpu/kgpu/internal/fault"
	"github.com/kgpu/kgpu/internal/form"
	"github.com/kgpu/kgpu/kernel"
)

func TestListAgreesWithOpen(t *testing.T) {
	preferred := 0
	for _, info := range List() {
		d, err := Open(info.Name)
		switch {
		case info.Reason == "":
			t.Errorf("%s has no reason", info.Name)
		case info.Available && (err != nil || d.Name() != info.Name || d.Close() != nil):
			t.Errorf("%s is listed as usable, but opening it gave %v", info.Name, err)
		case !info.Available && !errors.Is(err, ErrDevice):
			t.Errorf("%s is listed as not usable, but opening it gave %v", info.Name, err)
		case info.Preferred && info.Available:
			preferred++
		}
	}
	if preferred != 1 {
		t.Errorf("%d usable devices are preferred, want 1", preferred)
	}
}

func TestUnknownNames(t *testing.T) {
	for _, name := range []string{"gpu", "cpu:sse", "cpu:", "cuda:-1", "cuda:", "cuda:first", "interpreter"} {
		if _, err := Open(name); !errors.Is(err, ErrInput) || !strings.Contains(err.Error(), "cuda:all") {
			t.Errorf("opening %q gave %v, want a list of the devices", name, err)
		}
	}
}

// full is a GPU that has no memory left.
type full struct{ backend.Backend }

func (full) Plan32(context.Context, backend.Job[float32]) (backend.Plan[float32], error) {
	return nil, fault.New(fault.ErrMemory, "the card is full")
}

func TestAutoChoosesAndSaysWhy(t *testing.T) {
	standIn, err := fallback.Open("go")
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		name    string
		k       kernel.Kernel
		n       int
		gpu     backend.Backend
		started int
		note    string
	}{
		{"small work", kernel.Linear(), 1000, standIn, 0, ""},
		{"a Go function", kernel.Dot("same", func(t float64) float64 { return t }), 20000, standIn, 0, ""},
		{"large work", kernel.Linear(), 20000, standIn, 1, ""},
		{"a failed self-test", kernel.Linear(), 20000, nil, 1, "using the CPU: the self-test failed"},
		{"a full card", kernel.Linear(), 20000, full{standIn}, 1, "using the CPU: the card is full"},
	} {
		started := 0
		b, err := newAuto(func() (backend.Backend, error) {
			if started++; c.gpu == nil {
				return nil, fault.New(ErrDevice, "the self-test failed")
			}
			return c.gpu, nil
		})
		if err != nil {
			t.Fatal(err)
		}
		def, _ := form.Kernel(c.k).Def()
		for range 2 {
			plan, err := b.Plan32(t.Context(), backend.Job[float32]{Kernel: def, X: backend.NewView[float32](c.n, 1), Threads: 1, Memory: 1})
			if err != nil {
				t.Fatal(err)
			}
			name, note := plan.Device()
			if started != c.started || note != c.note || c.name == "large work" && name != standIn.Name() {
				t.Errorf("%s: on %s with note %q after %d starts, want %q after %d", c.name, name, note, started, c.note, c.started)
			}
		}
	}
}

func TestDeviceThatWasNotOpenedIsBlank(t *testing.T) {
	for _, d := range []*Device{nil, {}} {
		if d.Name() != "" || d.Close() != nil {
			t.Errorf("%v is not blank", d)
		}
	}
}
