package guest

import (
	"context"
	"errors"
	"fmt"
	"time"

	"cocoon-macos/internal/wait"
)

// ErrStillWriting marks a Sync of a guest whose writes did not end.
var ErrStillWriting = errors.New("the guest keeps writing")

const (
	// Writes have ended once none has completed for quietTime.
	quietTime = 100 * time.Millisecond
	writePoll = 20 * time.Millisecond
	// writeTimeout bounds the waits of one Sync together, since a guest may never stop writing.
	writeTimeout = 20 * time.Second
)

// Disks is the host's side of a guest's disks.
type Disks interface {
	// Writes counts the writes and flushes that have completed.
	Writes(context.Context) (uint64, error)
	// Flush has the host's own cache written.
	Flush() error
}

// Sync has the guest write its caches to its disks. The sync of macOS only starts
// the writes, so the disks are watched until those have ended.
func (c *Client) Sync(ctx context.Context, disks Disks) error {
	defer noticeIfSlow(ctx, "write its caches to its disks")()
	return syncTwice(ctx, disks, func() error {
		if err := c.runTask(ctx, task{script: "sync"}); err != nil {
			return fmt.Errorf("cannot flush the guest's disks: %w", err)
		}
		return nil
	})
}

// syncTwice syncs a second time for the writes that the first sync causes, such as the file system's metadata.
func syncTwice(ctx context.Context, disks Disks, startWrites func() error) error {
	if err := startWrites(); err != nil {
		return err
	}
	begun := time.Now()
	if err := awaitQuiet(ctx, disks, writeTimeout); err != nil && !errors.Is(err, ErrStillWriting) {
		return err
	}
	waited := time.Since(begun)
	// A guest that waits for a long flush on the host looks as quiet as one that has finished.
	if err := disks.Flush(); err != nil {
		return err
	}
	if err := startWrites(); err != nil {
		return err
	}
	return awaitQuiet(ctx, disks, writeTimeout-waited)
}

// awaitQuiet returns once the writes have ended, or at the first write after the limit.
func awaitQuiet(ctx context.Context, disks Disks, limit time.Duration) error {
	deadline := time.Now().Add(limit)
	seen, err := disks.Writes(ctx)
	if err != nil {
		return err
	}
	for quiet := time.Duration(0); quiet < quietTime; {
		if err := wait.Sleep(ctx, writePoll); err != nil {
			return err
		}
		writes, err := disks.Writes(ctx)
		switch {
		case err != nil:
			return err
		case writes == seen:
			quiet += writePoll
		case time.Now().After(deadline):
			return fmt.Errorf("%w after %s", ErrStillWriting, writeTimeout)
		default:
			seen = writes
			quiet = 0
		}
	}
	return nil
}
