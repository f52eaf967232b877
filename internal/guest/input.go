package guest

import (
	"cmp"
	"context"
	"time"

	"cocoon-macos/internal/qemu"
	"cocoon-macos/internal/wait"
)

// The pace at which macOS is known to keep up. QEMU's USB keyboard queues only 16 events.
const (
	// KeyInterval is the default time from one typed character to the next.
	KeyInterval = 60 * time.Millisecond
	pressTime   = 80 * time.Millisecond  // after a key or a button changes
	moveTime    = 300 * time.Millisecond // after the pointer moves
)

// step is some events and the pause after them.
type step struct {
	events []qemu.InputEvent
	pause  time.Duration
}

// gesture is a run of steps that leaves no key down, and no button unless the caller asked for that.
type gesture []step

// Input is keyboard or pointer input that has been checked, and can be played.
type Input struct {
	gestures  []gesture
	longPress bool // the one gesture is a press and a release, far apart
}

// Devices is a connection to a guest's keyboard and pointer.
type Devices interface {
	SendInput(ctx context.Context, events ...qemu.InputEvent) error
	Close() error
}

// Play sends the input. QEMU serves one client at a time, so Play connects for each
// gesture: other commands get in between two keys, but never inside a chord or a drag.
func (in Input) Play(ctx context.Context, connect func(context.Context) (Devices, error)) error {
	if in.longPress {
		return playLongPress(ctx, in.gestures[0], connect)
	}
	for _, g := range in.gestures {
		if err := g.connectAndPlay(ctx, connect); err != nil {
			return err
		}
	}
	return nil
}

// playLongPress leaves QEMU to other commands while the keys are down. It lets them go even if ctx ends first.
func playLongPress(ctx context.Context, downAndUp gesture, connect func(context.Context) (Devices, error)) error {
	downErr := downAndUp[:1].connectAndPlay(ctx, connect)
	ctx, cancel := wait.ForUndo(ctx)
	defer cancel()
	upErr := downAndUp[1:].connectAndPlay(ctx, connect)
	return cmp.Or(downErr, upErr)
}

func (g gesture) connectAndPlay(ctx context.Context, connect func(context.Context) (Devices, error)) error {
	devices, err := connect(ctx)
	if err != nil {
		return err
	}
	err = g.play(ctx, devices)
	_ = devices.Close()
	if err != nil {
		return err
	}
	return wait.Sleep(ctx, g[len(g)-1].pause)
}

// play sends all but the last pause. It is not cancelled, so that nothing stays pressed.
func (g gesture) play(ctx context.Context, devices Devices) error {
	const timeout = 30 * time.Second
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), timeout)
	defer cancel()
	for i, s := range g {
		if i > 0 {
			time.Sleep(g[i-1].pause)
		}
		if err := devices.SendInput(ctx, s.events...); err != nil {
			return err
		}
	}
	return nil
}
