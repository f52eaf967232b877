package capacity

import (
	"context"
	"slices"

	"cocoon-macos/internal/state"
)

// Sweep removes the tickets that killed starts have left, unless dryRun is set.
func (h Host) Sweep(ctx context.Context, dryRun bool) ([]state.Garbage, error) {
	tickets, err := readTickets(h.Dir)
	if err != nil || len(tickets) == 0 {
		return nil, err
	}
	lock, err := h.Dir.Lock(ctx, queueLock) // a ticket that is being issued has no owner yet
	if err != nil {
		return nil, err
	}
	defer lock.Unlock()
	if tickets, err = readTickets(h.Dir); err != nil {
		return nil, err
	}
	var swept []state.Garbage
	for _, t := range slices.DeleteFunc(tickets, ticket.counts) {
		swept = append(swept, state.Garbage{Path: t.path()})
		if !dryRun {
			t.remove()
		}
	}
	return swept, nil
}
