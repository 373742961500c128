// Package stopwatch lets a benchmark ask a GPU how long its kernels ran.
package stopwatch

import "context"

type key struct{}

// With returns a context under which a GPU back end calls report with the time
// of its kernels by device events, without copies to and from the host. With
// several GPUs it is the slowest one's. One call of the back end may report
// several times, serially and before it returns, and the times add up.
func With(ctx context.Context, report func(seconds float64)) context.Context {
	return context.WithValue(ctx, key{}, report)
}

// Report passes a time to the stopwatch of ctx, if it has one.
func Report(ctx context.Context, seconds float64) {
	if report, ok := ctx.Value(key{}).(func(float64)); ok {
		report(seconds)
	}
}
