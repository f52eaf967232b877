package guest

import (
	"context"
	"errors"
	"math/bits"
	"net"
	"time"

	"cocoon-macos/internal/wait"
)

const (
	// redialPause is the pause after a failed attempt.
	redialPause = 100 * time.Millisecond
	// connectPatience is how long a dial may go unanswered at first. One that was sent
	// before the guest had a network is retransmitted at ever longer intervals, so a new one is quicker.
	connectPatience = time.Second
	// bannerPatience is how long sshd may at first take to greet. The guest may have rebooted since it accepted.
	bannerPatience = 30 * time.Second
)

// awaitBanner dials until the SSH banner arrives. It has one connection open at a time,
// since those that were given up would crowd sshd, and OpenSSH 9.8 and later then blocks their source address.
func (w *waiter) awaitBanner(ctx context.Context) (net.Conn, error) {
	for attempt := uint(1); ; attempt++ {
		conn, err := w.dialPatiently(ctx, attempt)
		notifyObserver(ctx, err)
		if err == nil || errors.Is(err, ErrGone) {
			return conn, err
		}
		w.sawBoot = true
		if ctx.Err() == nil && !errors.Is(err, context.DeadlineExceeded) {
			w.last = err
		}
		if err := wait.Sleep(ctx, redialPause); err != nil {
			return nil, err
		}
	}
}

// dialPatiently gives every second attempt twice as long, every fourth twice as long again, and so on.
// Most attempts are then short, yet some last long enough for the slowest guest.
func (t Target) dialPatiently(ctx context.Context, attempt uint) (net.Conn, error) {
	doublings := min(bits.TrailingZeros(attempt), 3)
	connecting, cancel := context.WithTimeout(ctx, connectPatience<<doublings)
	defer cancel()
	conn, err := t.connect(connecting)
	if err != nil && connecting.Err() != nil && !errors.Is(err, ErrGone) {
		return nil, context.DeadlineExceeded
	}
	if err != nil {
		return nil, err
	}
	greeting, cancel := context.WithTimeout(ctx, bannerPatience<<min(doublings, 1))
	defer cancel()
	return awaitFirstByte(greeting, conn)
}
