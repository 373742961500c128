package main

import (
	"bytes"
	"io"
	"os"
	"sync"
	"time"

	"golang.org/x/term"
)

// productLabel is the stage under which ridge reports a product with K. That is one
// step of a longer stage, such as conjugate gradients, and does not end it.
const productLabel = "product with K"

// A standing is how far a command has come.
type standing struct {
	since time.Time // when the command started
	stage stage
	step  stage // the product within the stage, if any
}

// ofStep words the step under way, unless it is too quick to matter.
func (s *standing) ofStep(now time.Time) string {
	if s.step.finished() || now.Sub(s.step.began) < time.Second/2 {
		return ""
	}
	return "this step " + s.step.standing(now)
}

// A display shows a standing, when it sees fit.
type display interface {
	// show is called after each report, and each second.
	show(s *standing, now time.Time, reported bool)
	// leave is called before a report that ends the stage or changes its label.
	leave(s *standing, now time.Time)
	// clear makes room for other text.
	clear()
}

// A meter shows progress on standard error: as a bar at a terminal, and otherwise as a
// log. All other text for standard error goes through it, so that the two do not mix.
type meter struct {
	mutex    sync.Mutex
	stderr   io.Writer
	display  display // nil unless started
	standing standing
	midLine  bool // the other text has left a line unfinished
}

// progress reports how far some long work has come. What follows a comma in the
// label may change without making it other work.
func (e *env) progress(label string, done, total int64) { e.bar.report(label, done, total) }

// start shows progress until stop is called.
func (m *meter) start() (stop func()) {
	var d display = &progressLog{w: m.stderr}
	if f, ok := m.stderr.(*os.File); ok && term.IsTerminal(int(f.Fd())) {
		d = &progressBar{w: f, columns: func() int {
			columns, _, _ := term.GetSize(int(f.Fd())) // A terminal may not know its size.
			return columns
		}}
	}
	return m.startOn(d)
}

func (m *meter) startOn(d display) (stop func()) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	m.display, m.standing = d, standing{since: time.Now()}
	ticker, stopped := time.NewTicker(time.Second), make(chan struct{})
	go func() {
		defer ticker.Stop()
		for {
			select {
			case <-ticker.C:
				m.tick()
			case <-stopped:
				return
			}
		}
	}()
	return func() {
		close(stopped)
		m.end()
	}
}

// end shows no more progress.
func (m *meter) end() {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	m.makeRoom()
	m.display = nil
}

func (m *meter) tick() {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if m.display != nil && !m.midLine {
		m.display.show(&m.standing, time.Now(), false)
	}
}

func (m *meter) report(label string, done, total int64) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if m.display == nil || total <= 0 {
		return
	}
	s, now, done := &m.standing, time.Now(), max(0, min(done, total))
	if label == productLabel && s.stage.label != productLabel && !s.stage.finished() {
		s.step.update(label, done, total, now)
	} else {
		if !m.midLine && (label != s.stage.label || s.stage.endsAt(label, done, total)) {
			m.display.leave(s, now)
		}
		s.stage.update(label, done, total, now)
		s.step = stage{}
	}
	if !m.midLine {
		m.display.show(s, now, true)
	}
}

// clear erases the bar, to make room for other text.
func (m *meter) clear() {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	m.makeRoom()
}

func (m *meter) makeRoom() {
	if m.display != nil {
		m.display.clear()
	}
}

// beside returns a writer for w, which goes to the same place as the progress does.
func (m *meter) beside(w io.Writer) io.Writer { return besideMeter{m, w} }

type besideMeter struct {
	meter  *meter
	writer io.Writer
}

func (b besideMeter) Write(p []byte) (int, error) {
	m := b.meter
	m.mutex.Lock()
	defer m.mutex.Unlock()
	m.makeRoom()
	if len(p) > 0 {
		m.midLine = !bytes.HasSuffix(p, []byte("\n"))
	}
	return b.writer.Write(p)
}

// shareStandardError sends through the meter all that goes where standard error does. That
// includes standard output at a terminal, and under Slurm, which gives both one file.
func (e *env) shareStandardError() {
	if out, messages := fileBehind(e.printed.writer), fileBehind(e.stderr); out != nil && messages != nil && os.SameFile(out, messages) {
		e.stdout = e.bar.beside(e.stdout)
	}
	e.bar.stderr, e.stderr = e.stderr, e.bar.beside(e.stderr)
}
