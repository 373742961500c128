package checkpoint

import (
	"sync"
	"time"
)

// A History is what this process has done with one file. A program that is
// interrupted reads it to say what is left, even if its solver never returns.
type History struct {
	Saving  bool      // a save is under way
	Saved   time.Time // when the last good save ended; zero if there was none
	Failure error     // of the last save that ended
}

var (
	histories sync.Map     // of History, by path
	saves     sync.RWMutex // held for reading by each save
)

// HistoryOf returns the history of the file at path, spelled as it was for Open.
func HistoryOf(path string) History {
	stored, _ := histories.Load(path)
	h, _ := stored.(History)
	return h
}

// Hold waits for the saves under way, and keeps others from starting until
// release is called. Meanwhile no file and no History changes.
func Hold() (release func()) {
	saves.Lock()
	return saves.Unlock
}

// recorded calls save, and enters it in the history of path.
func recorded(path string, save func() error) error {
	saves.RLock()
	defer saves.RUnlock()
	h := HistoryOf(path)
	histories.Store(path, History{true, h.Saved, h.Failure})
	defer func() { histories.Store(path, h) }()
	if h.Failure = save(); h.Failure == nil {
		h.Saved = time.Now()
	}
	return h.Failure
}
