package parallel

import "sync"

// Turns lets tasks add to shared sums in a fixed order, so that the sums do not
// depend on how the threads were scheduled. Each sum has a queue of its own,
// and only tasks in the same queue wait for each other. A task's turns must come
// after those of lower tasks only, which For has then started already.
type Turns struct {
	mu      sync.Mutex
	changed sync.Cond
	next    []int
	broken  bool
}

// NewTurns returns the given number of queues, each at turn 0.
func NewTurns(queues int) *Turns {
	t := &Turns{next: make([]int, queues)}
	t.changed.L = &t.mu
	return t
}

// Task runs a task that takes turns. If it fails or panics, every Take from
// then on does nothing, so that none waits for ever.
func (t *Turns) Task(do func() error) error {
	failed := true
	defer func() {
		if failed {
			t.update(func() { t.broken = true })
		}
	}()
	err := do()
	failed = err != nil
	return err
}

// Take calls do once the earlier turns of the queue are over.
func (t *Turns) Take(queue, turn int, do func()) {
	t.mu.Lock()
	for t.next[queue] != turn && !t.broken {
		t.changed.Wait()
	}
	broken := t.broken
	t.mu.Unlock()
	if !broken {
		do()
		t.update(func() { t.next[queue]++ })
	}
}

func (t *Turns) update(change func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	change()
	t.changed.Broadcast()
}
