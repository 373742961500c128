package main

import (
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

// quietTime is how long work may take before a progress bar appears.
const quietTime = time.Second

// progressBar is the bar on standard error, if one is shown.
type progressBar struct {
	shown *progressbar.ProgressBar
	label string
	total int64
	since time.Time // when the command started
}

// progress shows how far some long work has come, if standard error is a
// terminal. A new label or total starts a new bar. Calls must be serial.
func (e *env) progress(label string, done, total int64) {
	b := &e.bar
	if e.flags.Quiet || total <= 0 || time.Since(b.since) < quietTime {
		return
	}
	if b.shown == nil || label != b.label || total != b.total {
		if f, ok := e.stderr.(*os.File); !ok || !term.IsTerminal(int(f.Fd())) {
			return
		}
		b.clear()
		b.label, b.total = label, total
		// The bar never reaches its end, after which it could not go back for another pass.
		b.shown = progressbar.NewOptions64(total+1,
			progressbar.OptionSetWriter(e.stderr),
			progressbar.OptionSetDescription(label),
			progressbar.OptionSetPredictTime(false),
			progressbar.OptionSetElapsedTime(true),
			progressbar.OptionThrottle(100*time.Millisecond))
	}
	_ = b.shown.Set64(min(done, total)) // A bar that cannot be drawn is no reason to stop.
	// This redraws the elapsed time, which Set64 does only at a new whole percent.
	b.shown.Describe(label)
}

// clear erases the bar, to make room for other text.
func (b *progressBar) clear() {
	if b.shown != nil {
		_ = b.shown.Clear()
		b.shown = nil
	}
}
