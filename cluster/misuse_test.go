package cluster

import (
	"context"
	"errors"
	"testing"
)

func TestNilContextIsBadInput(t *testing.T) {
	var none context.Context
	if err := Run(none, nil, nil); !errors.Is(err, ErrInput) {
		t.Errorf("got %v", err)
	}
}
