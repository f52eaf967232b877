package cli

import (
	"context"
	"io"

	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/plaintext"
	"cocoon-macos/internal/size"
)

// fromStdin returns what read does, unless ctx ends first. It then leaves read behind,
// since standard input cannot be interrupted.
func fromStdin[T any](ctx context.Context, read func() (T, error)) (none T, _ error) {
	var value T
	done := make(chan error, 1)
	go func() {
		var err error
		value, err = read()
		done <- err
	}()
	select {
	case err := <-done:
		return value, err
	case <-ctx.Done():
		return none, context.Cause(ctx)
	}
}

// readText reads up to limit bytes of text, however it was saved.
func readText(from io.Reader, limit int64) (string, error) {
	data, err := io.ReadAll(io.LimitReader(from, limit+1))
	if err != nil {
		return "", err
	}
	if int64(len(data)) > limit {
		return "", fault.Invalid.Errorf("the text is over %s; copy it with vm cp", size.Format(limit))
	}
	return plaintext.Lines(data), nil
}
