package wait

import "context"

// OrAbandon returns what step does, unless ctx ends first. It then leaves step running.
// It is for a step that cannot be interrupted, such as reading standard input or opening a FIFO.
func OrAbandon[T any](ctx context.Context, step func() (T, error)) (none T, _ error) {
	var value T
	done := make(chan error, 1)
	go func() {
		var err error
		value, err = step()
		done <- err
	}()
	select {
	case err := <-done:
		return value, err
	case <-ctx.Done():
		return none, context.Cause(ctx)
	}
}
