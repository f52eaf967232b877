package guest

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"
)

// Shutdown asks the guest to power off, and does not wait for that. macOS often
// ignores the power button, and may drop the connection before it answers.
func (c *Client) Shutdown(ctx context.Context) error {
	defer noticeIfSlow(ctx, "accept the request to shut down")()
	var asked replyBuffer
	err := c.runTask(ctx, task{script: "echo asked; exec shutdown -h now", sudo: true, stdout: &asked})
	failure, exited := errors.AsType[*taskError](err)
	signalled := exited && failure.code > 128 // by the shutdown itself
	if err == nil || signalled || errors.Is(err, errDropped) && len(asked.text) > 0 {
		return nil
	}
	return fmt.Errorf("cannot shut the guest down: %w", err)
}

// Refresh sets the clock of a resumed guest, and gives it entropy that its copies lack.
// The date of macOS has no -s, and its /dev/urandom cannot be written.
func (c *Client) Refresh(ctx context.Context) error {
	defer noticeIfSlow(ctx, "set its clock and take fresh entropy, through sudo")()
	seed := make([]byte, 32)
	_, _ = rand.Read(seed) // it never fails
	err := c.runTask(ctx, task{
		// Shell built-ins save the time of starting programs, and keep the seed out of every argv.
		script: `read -r now && read -r seed && printf %s "$seed" >/dev/random && exec date -u "$now"`,
		sudo:   true,
		stdin:  io.MultiReader(clock{}, strings.NewReader(hex.EncodeToString(seed)+"\n")),
	})
	if err != nil {
		return fmt.Errorf("cannot refresh the guest's clock and entropy: %w", err)
	}
	return nil
}

// clock reads as one line for date(1). It takes the time only when it is read, which is after sudo.
type clock struct{}

func (clock) Read(p []byte) (int, error) {
	return copy(p, time.Now().UTC().Round(time.Second).Format("010215042006.05\n")), io.EOF
}
