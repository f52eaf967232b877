package download

import (
	"context"
	"slices"
	"time"

	"cocoon-macos/internal/size"
)

// This file is the part of a plan that fetches bytes out of order, for an OnDemand.

// withinReach is how far ahead of a running request bytes may be, and still come sooner by it than by a new one.
const withinReach = size.MiB

// has reports whether all of e is in the file.
func (p *plan) has(e extent) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.done.contains(e)
}

// discard has bytes of the file fetched again. All of them must be in it.
func (p *plan) discard(e extent) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.done.remove(e)
	p.free.add(e)
}

// want has the next connection that is free fetch e, since a reader waits for it.
func (p *plan) want(e extent) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !slices.Contains(p.wanted, e) {
		p.wanted = append(p.wanted, e)
	}
}

// prefer has these bytes fetched in their order: after those that are wanted, and before the rest.
func (p *plan) prefer(early []extent) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.early = slices.Concat(early, p.early)
}

// nextWanted returns a piece that a reader waits for, or nil. rate is the speed to expect of a connection.
func (p *plan) nextWanted(ctx context.Context, rate float64, now time.Time) *piece {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.wanted = slices.DeleteFunc(p.wanted, p.done.contains)
	for _, e := range p.wanted {
		takeovers := p.reclaim(e, rate, now)
		if next := p.cutWithin(e); next != nil {
			next.takeovers = takeovers
			return p.begin(ctx, next, now)
		}
	}
	return nil
}

// reclaim frees the bytes of e from requests that would be long in bringing them.
// It returns how often those bytes have then been taken from a request that lagged.
func (p *plan) reclaim(e extent, rate float64, now time.Time) (takeovers int) {
	for _, other := range p.active {
		shared := other.intersect(e)
		switch {
		case shared.size() <= 0:
		case p.lags(other, rate, now):
			takeovers = max(takeovers, other.takeovers+1)
			p.free.add(other.extent)
			other.End = other.Start
			other.cancel(errTakenOver)
		case shared.Start-other.Start > withinReach:
			p.free.add(extent{shared.Start, other.End})
			other.End = shared.Start
		}
	}
	return takeovers
}

// nextEarly returns a piece of the bytes that are preferred, or nil.
func (p *plan) nextEarly(ctx context.Context, now time.Time) *piece {
	p.mu.Lock()
	defer p.mu.Unlock()
	for len(p.early) > 0 && p.done.contains(p.early[0]) {
		p.early = p.early[1:]
	}
	for _, e := range p.early {
		if next := p.cutWithin(e); next != nil {
			return p.begin(ctx, next, now)
		}
	}
	return nil
}

// cutWithin returns the first free bytes of e, or nil.
func (p *plan) cutWithin(e extent) *piece {
	first := p.free.firstWithin(e)
	if first.size() <= 0 {
		return nil
	}
	first.End = min(first.End, p.ends[p.partAt(first.Start)], first.Start+maxPiece)
	p.free.remove(first)
	return &piece{extent: first}
}

// useSource fits the plan to a source whose parts end at ends. No request may be active.
func (p *plan) useSource(ends []int64, singleStream bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.ends = ends
	p.singleStream = singleStream
}
