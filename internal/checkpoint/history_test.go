package checkpoint

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"
)

func TestHistoryKeepsTheLastGoodSaveBesideAFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "state")
		f, _, err := Open(path, "method", "key")
		must(t, err)
		if h := HistoryOf(path); h != (History{}) {
			t.Errorf("before any save: %+v", h)
		}
		must(t, f.Save(sample()))
		saved := time.Now()
		time.Sleep(time.Hour)
		must(t, os.RemoveAll(filepath.Dir(path)))
		err = f.Save(sample())
		if h := HistoryOf(path); err == nil || !errors.Is(h.Failure, err) || !h.Saved.Equal(saved) || h.Saving {
			t.Errorf("after a save at %v and then %v: %+v", saved, err, h)
		}
	})
}

func TestSaveUnderWayIsKnownAndHoldsOffHold(t *testing.T) {
	path := t.TempDir()
	must(t, recorded(path, func() error {
		if h := HistoryOf(path); !h.Saving || !h.Saved.IsZero() {
			t.Errorf("in the save: %+v", h)
		}
		if saves.TryLock() {
			saves.Unlock()
			t.Error("Hold would not wait for the save")
		}
		return nil
	}))
	defer Hold()()
	if saves.TryRLock() {
		saves.RUnlock()
		t.Error("a save could start during a Hold")
	}
}
