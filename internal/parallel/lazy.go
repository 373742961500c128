package parallel

import (
	"context"
	"sync"
	"sync/atomic"
)

// Mutex is a lock for long work, so that a caller's context can end the wait. The zero Mutex is unlocked.
type Mutex struct {
	making sync.Once
	held   chan struct{}
}

// Lock takes the lock, unless it returns the error of ctx.
func (m *Mutex) Lock(ctx context.Context) error {
	m.making.Do(func() { m.held = make(chan struct{}, 1) })
	select {
	case m.held <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Unlock frees the lock.
func (m *Mutex) Unlock() { <-m.held }

// Lazy holds a value that the first caller who needs it makes. Unlike sync.OnceValues it
// keeps no error, so that one cancelled call does not spoil those that follow.
type Lazy[T any] struct {
	making Mutex
	value  atomic.Pointer[T]
}

// Made returns the value, or nil if there is none yet.
func (l *Lazy[T]) Made() *T { return l.value.Load() }

// Get returns the value. If there is none it calls create, while other callers wait.
func (l *Lazy[T]) Get(ctx context.Context, create func() (*T, error)) (*T, error) {
	if v := l.Made(); v != nil {
		return v, nil
	}
	if err := l.making.Lock(ctx); err != nil {
		return nil, err
	}
	defer l.making.Unlock()
	if v := l.Made(); v != nil {
		return v, nil
	}
	v, err := create()
	if err != nil {
		return nil, err
	}
	l.value.Store(v)
	return v, nil
}

// Serially returns a function that calls report, one caller at a time. It returns nil for nil.
func Serially[T any](report func(T)) func(T) {
	if report == nil {
		return nil
	}
	var calling sync.Mutex
	return func(news T) {
		calling.Lock()
		defer calling.Unlock()
		report(news)
	}
}
