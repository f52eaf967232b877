package capacity

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"cocoon-macos/internal/event"
	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/vocab"
	"cocoon-macos/internal/wait"
)

// QueueField is the option with which a start waits for a place.
const QueueField vocab.Field = "queue"

// Place is one start's claim on the host, from when it asks until its QEMU runs. It must be released.
type Place struct {
	host   Host
	vm     VM
	ticket ticket
	pipe   *os.File // nil without a ticket
}

// PlaceFor returns a claim that has asked for nothing yet.
func (h Host) PlaceFor(vm VM) *Place { return &Place{host: h, vm: vm} }

// VM returns what the place is for.
func (p *Place) VM() VM { return p.vm }

// Take returns nil if the VM has its place, or if the host has no limits. Otherwise it fails with a conflict.
// If only time is lacking, the error is ErrNotNow and the claim keeps its turn in the queue, for Await.
func (p *Place) Take(ctx context.Context) error {
	if p.pipe == nil {
		if limits, err := p.host.Limits(); err != nil || limits == (Limits{}) {
			return err
		}
	}
	q, index, err := p.look(ctx)
	if err != nil || p.ticket.granted {
		return err
	}
	return fault.Conflict.Errorf("vm %q %w, since %w; give %s to wait for a place, or see what runs with %s",
		p.vm.Name, ErrNotNow, q.obstacle(index), QueueField, vocab.ShowLimits)
}

// ErrNotNow marks the refusal of a start that could wait for its place.
var ErrNotNow = errors.New("cannot start now")

// Await waits for at most timeout for the place that Take found taken. The caller must hold no VM's lock.
func (p *Place) Await(ctx context.Context, timeout time.Duration) error {
	bounded, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var obstacle error
	for {
		q, index, err := p.look(ctx)
		if err != nil {
			return err
		}
		if p.ticket.granted {
			if obstacle != nil {
				announce(ctx, Wait{VM: p.vm.Name, VMID: p.vm.VMID})
			}
			return nil
		}
		isFirstLook := obstacle == nil
		obstacle = q.obstacle(index)
		if isFirstLook {
			announce(ctx, Wait{VM: p.vm.Name, VMID: p.vm.VMID, For: obstacle.Error()})
			event.Stallf(ctx, "vm %q waits for a place, since %v; it is number %d in the queue", p.vm.Name, obstacle, index+1)
		}
		if bounded.Err() != nil {
			return fault.Timeout.Errorf("vm %q got no place within %s, since %w; it was number %d in the queue", p.vm.Name, timeout, obstacle, index+1)
		}
		err = awaitAny(wait.Patient(bounded), append(q.events(index), p.awaitRing))
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if err != nil && bounded.Err() == nil {
			return fmt.Errorf("vm %q cannot wait for a place: %w", p.vm.Name, err)
		}
	}
}

// look joins the queue if the claim has not yet, and advances it. Unless the ticket
// is then granted, it returns the queue and the ticket's index among the waiting.
func (p *Place) look(ctx context.Context) (q *queue, index int, err error) {
	if p.noticeGrant() {
		return nil, 0, nil
	}
	if err := p.host.Dir.Init(); err != nil { // a copy of the directory may lack its empty folders
		return nil, 0, err
	}
	lock, err := p.host.Dir.Lock(ctx, queueLock)
	if err != nil {
		return nil, 0, err
	}
	defer lock.Unlock()
	if p.pipe == nil {
		if err := p.issue(false); err != nil {
			return nil, 0, err
		}
	}
	if q, err = p.host.advance(); err != nil || p.noticeGrant() {
		return nil, 0, err
	}
	index = slices.Index(q.waiting, p.ticket)
	switch {
	case index < 0:
		return nil, 0, fault.Conflict.Errorf("vm %q was stopped or removed while it waited for a place", p.vm.Name)
	case q.limits.tooSmallFor(p.vm.MemoryMiB):
		return nil, 0, fault.Conflict.Errorf("vm %q can never start, since %w; give it less, or raise the limit with %s", p.vm.Name, q.obstacle(index), vocab.SetLimits)
	}
	return q, index, nil
}

// noticeGrant reports whether anyone has granted the ticket. That is never undone, so it needs no lock.
func (p *Place) noticeGrant() bool {
	if p.pipe != nil && !p.ticket.granted {
		_, err := os.Lstat(p.ticket.asGranted().path())
		p.ticket.granted = err == nil
	}
	return p.ticket.granted
}

func (p *Place) issue(granted bool) error {
	t, pipe, err := issueTicket(p.host.Dir, p.vm, granted)
	if err != nil {
		return fmt.Errorf("cannot take a place for vm %q: %w", p.vm.Name, err)
	}
	p.ticket = t
	p.pipe = pipe
	return nil
}

// Keep holds the place of a running VM while its QEMU is replaced, even if the host is past its limits.
// The caller holds the VM's lock. If it is killed, the place lasts as long as that lock or its finisher's.
func (p *Place) Keep(ctx context.Context) error {
	if limits, err := p.host.Limits(); err == nil && limits == (Limits{}) {
		return nil
	}
	lock, err := p.host.Dir.Lock(ctx, queueLock)
	if err != nil {
		return err
	}
	defer lock.Unlock()
	return p.issue(true)
}

// Release gives up the ticket. If the VM's QEMU runs by now, that has the place. Later calls do nothing.
func (p *Place) Release() {
	if p.pipe == nil {
		return
	}
	p.ticket.remove()
	_ = p.pipe.Close()
	p.ticket = ticket{}
	p.pipe = nil
}

func (p *Place) awaitRing(ctx context.Context) error {
	if err := p.pipe.SetReadDeadline(time.Time{}); err != nil {
		return err
	}
	interrupted := make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		_ = p.pipe.SetReadDeadline(time.Now())
		close(interrupted)
	})
	var rings [512]byte
	_, err := p.pipe.Read(rings[:])
	if !stop() {
		<-interrupted // or the deadline could hit the next read
	}
	return err
}

// awaitAny returns what the first of the waits to end does, once it has ended the others.
func awaitAny(ctx context.Context, waits []func(context.Context) error) error {
	ctx, cancel := context.WithCancel(ctx)
	var waiting sync.WaitGroup
	defer waiting.Wait()
	defer cancel()
	results := make(chan error, len(waits))
	for _, await := range waits {
		waiting.Go(func() { results <- await(ctx) })
	}
	return <-results
}
