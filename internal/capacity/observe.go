package capacity

import "context"

// Wait is the news that a start has begun or ceased to wait for a place.
type Wait struct {
	VM, VMID string
	For      string // what it waits for, or "" once it has its place
}

type observerKey struct{}

// Observe returns a context whose waits for a place are told to observe. A start that does not wait tells it nothing.
func Observe(ctx context.Context, observe func(Wait)) context.Context {
	return context.WithValue(ctx, observerKey{}, observe)
}

func announce(ctx context.Context, w Wait) {
	if observe, ok := ctx.Value(observerKey{}).(func(Wait)); ok {
		observe(w)
	}
}
