package cluster

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// ActLateStart holds rank 0 up between joining and the first step, which the
// others begin without an order, so that their replies come early.
func ActLateStart() {
	r, err := join(context.Background())
	if err != nil {
		panic(err)
	}
	if r.world.Rank == 0 {
		time.Sleep(20 * listenEvery)
	}
	err = r.onThread(func() error { return r.together(r.ctx, func(context.Context) error { return nil }) })
	if r.world.Rank == 0 {
		fmt.Println("started", err)
	} else {
		err = r.onThread(r.serve)
	}
	if err := errors.Join(err, r.leave()); err != nil {
		panic(err)
	}
}
