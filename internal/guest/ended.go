package guest

import (
	"context"
	"errors"
	"io"
	"time"
)

// endGrace is how long after a lost connection the end of its VM still counts as the cause.
// A dying QEMU closes its sockets a moment before it is seen to have ended.
const endGrace = time.Second

// AwaitEnd returns why a VM has ended, once it has. It returns nil if ctx ends first.
type AwaitEnd func(ctx context.Context) error

// closeAtEnd closes conn when the VM ends, until stop is called. Behind a TAP, nothing else would tell the connection.
func (await AwaitEnd) closeAtEnd(conn io.Closer) (stop func()) {
	if await == nil {
		return func() {}
	}
	ctx, stop := context.WithCancel(context.Background())
	go func() {
		if await(ctx) != nil {
			_ = conn.Close()
		}
	}()
	return stop
}

// explain gives a lost connection the end of its VM as the cause, if that is what happened.
func (await AwaitEnd) explain(ctx context.Context, err error) error {
	if await == nil || !errors.Is(err, errDropped) {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, endGrace)
	defer cancel()
	if ended := await(ctx); ended != nil {
		return endedError{ended}
	}
	return err
}

// endedError is errDropped with the message of the VM's end.
type endedError struct{ error }

func (e endedError) Unwrap() []error { return []error{e.error, errDropped} }
