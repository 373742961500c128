package main

import (
	"fmt"
	"io"
	"time"
)

const (
	longJob    = 10 * time.Second // a shorter job logs nothing, and a shorter stage one line
	leastPause = time.Second      // between lines
	mostPause  = time.Minute
)

// progressLog is the display for a file or a pipe. Each label gets a line once it has stood
// long enough for an estimate, or else as its work ends. A long stage gets one more at its end.
type progressLog struct {
	w         io.Writer
	labelled  time.Time // when the present label came
	logged    time.Time // when the last line was written
	toldLabel bool
	toldEnd   bool
}

func (l *progressLog) show(s *standing, now time.Time, _ bool) {
	due := now.Sub(l.logged) >= mostPause
	if s.stage.finished() {
		due = due || !l.toldLabel || !l.toldEnd && s.stage.moved.Sub(s.stage.began) >= longJob
	} else {
		// A pass is announced before the solver has made its vectors, and may stay at zero for a while.
		age, estimated := now.Sub(l.labelled), s.stage.left(now) != "" || s.step.left(now) != ""
		due = due || !l.toldLabel && (age >= leastPause && estimated || age >= longJob)
	}
	if due {
		l.write(s, now)
	}
}

func (l *progressLog) leave(s *standing, now time.Time) {
	if !l.toldLabel && s.stage.label != "" {
		l.write(s, now)
	}
	l.labelled, l.toldLabel, l.toldEnd = now, false, false
}

func (*progressLog) clear() {}

func (l *progressLog) write(s *standing, now time.Time) {
	if now.Sub(s.since) < longJob || now.Sub(l.logged) < leastPause {
		return
	}
	text := joinWords("; ", s.stage.label+": "+s.stage.standing(now), s.ofStep(now))
	switch {
	case s.stage.label == "":
		text = "working"
	case s.stage.finished() && (l.toldEnd || now.Sub(s.stage.moved) > 2*leastPause):
		text = "still working, after " + s.stage.label
	}
	fmt.Fprintf(l.w, "progress at %s: %s\n", wordDuration(now.Sub(s.since)), text)
	l.logged, l.toldLabel, l.toldEnd = now, true, s.stage.finished()
}
