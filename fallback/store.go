package fallback

import (
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/kgpu/kgpu/internal/memory"
	"github.com/kgpu/kgpu/internal/num"
	"github.com/kgpu/kgpu/internal/simd"
)

// costs estimates the cycles that one thread spends on an entry. They decide
// only whether K is stored, which changes no bit of a product.
type costs struct{ compute, multiply, read float64 }

// costs counts vector instructions, as cpu.Cost does, but from the compiled program.
// The figure for the plain definition is measured: on a Zen 5 at 2.6 GHz, form.Entry takes
// about 200 ns, and 7 to 18 ns more for each coordinate. The rates of reading are
// assumed, and are near those of backend.HostByte.
func (p *plan[T]) costs(columns int) costs {
	const perCycle = 2 // vector instructions
	lanes, d := effectiveLanes(p.set), float64(p.d)
	c := costs{compute: 500 + 20*d, multiply: float64(2*columns+3) / (perCycle * lanes)}
	if p.program != nil {
		c.compute = (p.program.operations + p.instructions() + 8) / (perCycle * lanes)
	}
	const bytesPerCycle, forAllThreads = 4.0, 96.0
	c.read = float64(p.precision.Bytes) / min(bytesPerCycle, forAllThreads/float64(min(p.threads, runtime.NumCPU())))
	return c
}

// store decides when to keep entries of K between calls.
type store[T num.Float] struct {
	never bool

	mu            sync.Mutex
	missedSavings float64 // cycles per entry that storing from the start would have saved
	kept          *storedTiles[T]

	// For callers of Rows, all of K may be stored as a square.
	square       atomic.Pointer[num.View[T]] // nil until it is filled
	squareBytes  int64                       // that are reserved for it
	squareTried  bool
	missedByRows float64 // cycles that it would have saved
}

// tiles returns those that products have stored, or nil.
func (s *store[T]) tiles() *storedTiles[T] {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.kept
}

// reserveSquare counts a missed saving, and reports whether the caller is to fill the square: they
// have reached the price, and its bytes fit in the room beside the tiles. Only one caller is told so.
func (s *store[T]) reserveSquare(saving, price float64, bytes, room int64) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.kept != nil {
		room -= int64(len(s.kept.tiles) * num.PrecisionOf[T]().Bytes)
	}
	s.missedByRows += max(0, saving)
	if s.never || s.squareTried || s.missedByRows < price || bytes > room {
		return false
	}
	s.squareTried, s.squareBytes = true, bytes
	return true
}

// releaseSquare undoes reserveSquare, and says whether a later call may try again.
func (s *store[T]) releaseSquare(again bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.squareTried, s.squareBytes = !again, 0
}

// startProduct returns the stored tiles for the product that is starting, or nil.
// They take at most the given number of bytes.
//
// Storing costs about two reads of each entry, to clear fresh memory and to write it. It
// begins once the missed savings match that price, which is the break-even rule for the
// ski rental problem, or at once if the price is under an eighth of one product.
func (s *store[T]) startProduct(schedule triangle, c costs, bytes int64) *storedTiles[T] {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.never || s.kept != nil {
		return s.kept
	}
	price, saving := 2*c.read, c.compute+c.multiply-max(c.read, c.multiply)
	if saving > 0 && (s.missedSavings >= price || price < c.compute/8) {
		s.kept = newStoredTiles[T](schedule, bytes-s.squareBytes)
	}
	s.missedSavings += max(0, saving)
	return s.kept
}

// storedTiles holds the tiles of as many tasks as fit, in the order of their use.
type storedTiles[T num.Float] struct {
	schedule triangle
	tiles    []T
	starts   []int          // task i has tiles[starts[i]:starts[i+1]]
	states   []atomic.Int32 // one for each task
}

// The states of a task's stored tiles.
const (
	empty = iota
	filling
	full
)

func newStoredTiles[T num.Float](schedule triangle, bytes int64) *storedTiles[T] {
	room, starts := bytes/int64(num.PrecisionOf[T]().Bytes), []int{0}
	for task := range schedule.tasks() {
		end := starts[task] + schedule.tiles(task)*tileSize
		if int64(end) > room {
			break
		}
		starts = append(starts, end)
	}
	return &storedTiles[T]{schedule, memory.Make[T](starts[len(starts)-1]), starts, make([]atomic.Int32, len(starts)-1)}
}

// complete reports whether every tile of the upper triangle is there. s may be nil.
func (s *storedTiles[T]) complete() bool {
	if s == nil || 2*len(s.states) != s.schedule.count()*(s.schedule.count()+1) {
		return false
	}
	for task := range s.states {
		if s.states[task].Load() != full {
			return false
		}
	}
	return true
}

// tile returns the one where two blocks meet, with rowBlock ≤ block, or nil if it is not there. s may be nil.
func (s *storedTiles[T]) tile(rowBlock, block int) []T {
	if s == nil {
		return nil
	}
	task, before := s.schedule.find(rowBlock, block)
	if task < 0 || task >= len(s.states) || s.states[task].Load() != full {
		return nil
	}
	return s.tiles[s.starts[task]+before*tileSize:][:tileSize]
}

// A tileCursor steps through the stored tiles of one task. It reads them if they
// are full, and writes them if they were empty. It does nothing if they are not
// stored, or if a concurrent product is filling them.
type tileCursor[T num.Float] struct {
	toRead, toWrite []T
	claimed         *atomic.Int32 // the state of the tiles, if this cursor is filling them
}

// claim returns the cursor for a task, which must be released. s may be nil.
func (s *storedTiles[T]) claim(task int) tileCursor[T] {
	if s == nil || task >= len(s.states) {
		return tileCursor[T]{}
	}
	tiles, state := s.tiles[s.starts[task]:s.starts[task+1]], &s.states[task]
	switch {
	case state.Load() == full:
		return tileCursor[T]{toRead: tiles}
	case state.CompareAndSwap(empty, filling):
		return tileCursor[T]{toWrite: tiles, claimed: state}
	}
	return tileCursor[T]{}
}

// read returns the next tile, or nil if it is not stored, and the one after it.
func (c *tileCursor[T]) read() (tile, ahead []T) {
	if len(c.toRead) == 0 {
		return nil, nil
	}
	tile, c.toRead = c.toRead[:tileSize], c.toRead[tileSize:]
	return tile, c.toRead[:min(len(c.toRead), tileSize)]
}

// write stores the next tile, if the cursor is filling them.
func (c *tileCursor[T]) write(set *simd.Set[T], tile []T) {
	if c.claimed != nil {
		set.Stream(c.toWrite, tile)
		c.toWrite = c.toWrite[tileSize:]
	}
}

// release marks the tiles as full if all were written, and as empty if the task stopped early.
func (c *tileCursor[T]) release(set *simd.Set[T]) {
	if c.claimed == nil {
		return
	}
	set.Fence()
	if len(c.toWrite) == 0 {
		c.claimed.Store(full)
	} else {
		c.claimed.Store(empty)
	}
}
