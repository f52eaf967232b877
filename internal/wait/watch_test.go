package wait

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"cocoon-macos/internal/event"
	"cocoon-macos/internal/fault"
)

func TestAWaitIsAnnouncedAndBounded(t *testing.T) {
	for name, c := range map[string]struct {
		stopped func(look int) bool
		want    string
	}{
		"a process that works":        {func(int) bool { return false }, "gave up after 1h0m0s of waiting for it"},
		"a stopped process":           {func(int) bool { return true }, "gave up after 10s of waiting for it"},
		"one that stops now and then": {func(look int) bool { return look%10 != 0 }, "gave up after 1h0m0s of waiting for it"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var notices []string
				ctx := event.With(t.Context(), func(e event.Event) { notices = append(notices, e.Message) })
				looks := 0
				ctx, stop := Watch(ctx, time.Hour, func() Obstacle {
					looks++
					return Obstacle{What: "it", Stopped: c.stopped(looks)}
				})
				<-ctx.Done()
				stop()
				if err := context.Cause(ctx); err.Error() != c.want || fault.KindOf(err) != fault.Timeout {
					t.Errorf("it ended with %v, want %q", err, c.want)
				}
				if !slices.Equal(slices.Compact(notices), []string{"waiting for it"}) {
					t.Errorf("the notices are %q", notices)
				}
			})
		})
	}
}
