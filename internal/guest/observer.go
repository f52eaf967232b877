package guest

import (
	"context"
	"errors"
)

// Observer is told of each answer that a guest gives during a wait.
type Observer interface {
	NetworkUp() // the guest refused a connection
	SSHUp()     // sshd sent its banner
}

type observerKey struct{}

// WithObserver returns a context whose waits report to observer.
func WithObserver(ctx context.Context, observer Observer) context.Context {
	return context.WithValue(ctx, observerKey{}, observer)
}

func notifyObserver(ctx context.Context, dialErr error) {
	observer, ok := ctx.Value(observerKey{}).(Observer)
	switch {
	case !ok:
	case dialErr == nil:
		observer.SSHUp()
	case errors.Is(dialErr, errClosedPort):
		observer.NetworkUp()
	}
}
