package download

import (
	"context"
	"errors"
	"math"
	"slices"
	"sync"
	"time"

	"cocoon-macos/internal/size"
)

const (
	// Pieces shrink as the end nears, so that the connections and the hash finish together.
	maxPiece = 64 * size.MiB
	minPiece = 256 * size.KiB
	// A connection this many times slower than an idle one loses its piece to it.
	slowFactor = 4
	// minGrace is the least time that a request gets to show its speed.
	minGrace = 250 * time.Millisecond
	// unknownSize stands for a length that the server did not tell.
	unknownSize = math.MaxInt64
)

var errTakenOver = errors.New("a faster connection took over")

// piece is one request's share of the file. Its extent is what is still to come.
type piece struct {
	extent
	ctx          context.Context
	cancel       context.CancelCauseFunc
	began        time.Time
	lastReceived time.Time
	got          int64
	marks        [2]mark // the latest two, at least minGrace apart
	takeovers    int     // each doubles the grace, so that a slow network cannot cause endless ones
}

// mark is how much of a piece had come at some time.
type mark struct {
	at  time.Time
	got int64
}

// rate is the recent speed in bytes a second, since a throttle may set in at any point.
func (p *piece) rate(now time.Time) float64 {
	since := p.marks[0]
	return float64(p.got-since.got) / max(now.Sub(since.at), time.Microsecond).Seconds()
}

// plan decides which connection fetches which bytes. No byte is ever given to two
// writers, so what the hash has read cannot change afterwards.
type plan struct {
	mu           sync.Mutex
	ends         []int64 // of the parts; no piece crosses one
	connections  int
	singleStream bool // Range does not work, so a piece is the rest of a part
	free, done   extents
	active       []*piece
	latency      time.Duration // of the latest answers

	wanted []extent // readers wait for these; oldest first
	early  []extent // to be fetched before the rest, in this order
}

// next returns a piece for an idle connection that last ran at rate bytes a second (0 if
// unknown). With no piece, more says whether one may turn up later.
func (p *plan) next(ctx context.Context, rate float64, now time.Time) (next *piece, more bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	next = p.takeOver(rate, now)
	if next == nil {
		next = p.cut(rate)
	}
	if next == nil {
		next = p.split(rate, now)
	}
	if next != nil {
		p.begin(ctx, next, now)
	}
	return next, len(p.active) > 0
}

// begin makes a piece active, and returns it.
func (p *plan) begin(ctx context.Context, next *piece, now time.Time) *piece {
	next.ctx, next.cancel = context.WithCancelCause(ctx)
	next.began = now
	next.lastReceived = now
	next.marks = [2]mark{{at: now}, {at: now}}
	p.active = append(p.active, next)
	return next
}

// lags reports whether a request is silent, or far slower than rate.
func (p *plan) lags(other *piece, rate float64, now time.Time) bool {
	grace := max(minGrace, 4*p.latency) << min(other.takeovers, 10)
	left := float64(other.size())
	silent := now.Sub(other.lastReceived) > 4*grace
	slow := now.Sub(other.began) > grace && rate > slowFactor*other.rate(now) &&
		left/other.rate(now) > left/rate+2*p.latency.Seconds()
	return left > 0 && (silent || slow)
}

// takeOver ends the earliest request that lags, and returns its rest.
func (p *plan) takeOver(rate float64, now time.Time) *piece {
	var chosen *piece
	for _, other := range p.active {
		if p.lags(other, rate, now) && (chosen == nil || other.Start < chosen.Start) {
			chosen = other
		}
	}
	if chosen == nil {
		return nil
	}
	rest := &piece{extent: chosen.extent, takeovers: chosen.takeovers + 1}
	chosen.End = chosen.Start
	chosen.cancel(errTakenOver)
	return rest
}

// cut returns the first free bytes, since the hash needs them in order.
func (p *plan) cut(rate float64) *piece {
	if len(p.free) == 0 {
		return nil
	}
	first := &p.free[0]
	length := min(first.size(), p.ends[p.partAt(first.Start)]-first.Start)
	if !p.singleStream {
		worthAsking := int64(rate * p.latency.Seconds() * 4)
		length = min(length, maxPiece, max(minPiece, worthAsking, p.free.size()/int64(2*p.connections)))
	}
	next := &piece{extent: extent{first.Start, first.Start + length}}
	first.Start = next.End
	if first.size() == 0 {
		p.free = p.free[1:]
	}
	return next
}

// split returns the second half of the piece that would end last, if that saves time.
func (p *plan) split(rate float64, now time.Time) *piece {
	var chosen *piece
	longest := max(minGrace, 4*p.latency).Seconds()
	for _, other := range p.active {
		if now.Sub(other.began) < minGrace || other.got == 0 || other.size() < 2*minPiece || rate != 0 && 2*rate < other.rate(now) {
			continue
		}
		if left := float64(other.size()) / other.rate(now); left > longest {
			chosen = other
			longest = left
		}
	}
	if chosen == nil {
		return nil
	}
	half := &piece{extent: extent{chosen.Start + chosen.size()/2, chosen.End}}
	chosen.End = half.Start
	return half
}

func (p *plan) partAt(offset int64) int {
	i, _ := slices.BinarySearch(p.ends, offset+1)
	return i
}

// remaining returns what is still to come of a piece.
func (p *plan) remaining(of *piece) extent {
	p.mu.Lock()
	defer p.mu.Unlock()
	return of.extent
}

// answered notes how long a request waited for its answer.
func (p *plan) answered(of *piece, now time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	waited := now.Sub(of.began)
	if p.latency == 0 {
		p.latency = waited
	} else {
		p.latency += (waited - p.latency) / 4
	}
	of.lastReceived = now
}

// claim returns where to write up to n bytes that arrived for a piece, and whether more are wanted.
func (p *plan) claim(of *piece, n int, now time.Time) (place extent, more bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	place = extent{of.Start, of.Start + min(int64(n), of.size())}
	of.Start = place.End
	of.got += place.size()
	of.lastReceived = now
	if now.Sub(of.marks[1].at) >= minGrace {
		of.marks = [2]mark{of.marks[1], {now, of.got}}
	}
	return place, of.size() > 0
}

// wrote notes that claimed bytes are in the file.
func (p *plan) wrote(place extent) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.done.add(place)
}

// unclaim frees claimed bytes that could not be written.
func (p *plan) unclaim(place extent) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.free.add(place)
}

// release ends a request, and frees whatever it did not bring.
func (p *plan) release(of *piece) {
	p.mu.Lock()
	defer p.mu.Unlock()
	of.cancel(nil)
	p.active = slices.DeleteFunc(p.active, func(other *piece) bool { return other == of })
	p.free.add(of.extent)
}

// endAt ends a file of unknown length where a piece now stands.
func (p *plan) endAt(of *piece) {
	p.mu.Lock()
	defer p.mu.Unlock()
	of.End = of.Start
}

// written returns the bytes that are in the file.
func (p *plan) written() extents {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.done)
}

// useSingleStream gives up on Range, and keeps only the bytes before the first gap. No request may be active.
func (p *plan) useSingleStream() {
	p.mu.Lock()
	defer p.mu.Unlock()
	prefix := p.done.prefix()
	p.singleStream = true
	p.done = nil
	p.done.add(extent{0, prefix})
	p.free = p.done.missing(p.ends[len(p.ends)-1])
}
