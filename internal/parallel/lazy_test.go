package parallel

import (
	"context"
	"errors"
	"testing"
)

func TestLazyOutlivesACancelledCaller(t *testing.T) {
	var l Lazy[int]
	started, release, done := make(chan struct{}), make(chan struct{}), make(chan error)
	go func() {
		_, err := l.Get(t.Context(), func() (*int, error) {
			close(started)
			<-release
			return nil, context.DeadlineExceeded
		})
		done <- err
	}()
	<-started
	impatient, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := l.Get(impatient, nil); !errors.Is(err, context.Canceled) {
		t.Errorf("a caller who would not wait got %v", err)
	}
	close(release)
	if err := <-done; !errors.Is(err, context.DeadlineExceeded) || l.Made() != nil {
		t.Errorf("the first caller got %v, and left %v", err, l.Made())
	}
	for _, offered := range []int{1, 2} {
		if v, err := l.Get(t.Context(), func() (*int, error) { return &offered, nil }); err != nil || *v != 1 {
			t.Errorf("got %v, %v; want the first value that was made", v, err)
		}
	}
}
