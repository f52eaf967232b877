package lazy

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"cocoon-macos/internal/download"
	"cocoon-macos/internal/event"
	"cocoon-macos/internal/registry"
	"cocoon-macos/internal/wait"
)

const (
	// originPatience is how long one origin is retried while nothing arrives. Retries are at most an eighth of it apart.
	originPatience = 20 * time.Second
	// silenceToGiveWay is how long nothing may arrive from an origin while another has yet to be tried.
	silenceToGiveWay = time.Second
	// The pause after every origin has failed doubles from the first to the last.
	firstPause = 250 * time.Millisecond
	lastPause  = 5 * time.Second
)

var (
	errNoOrigin = errors.New("it is not known where the layer comes from; force a pull of the image")
	errTooSlow  = errors.New("the registry is slow to answer")
)

// round is the failures of one try at each origin.
type round struct {
	tried    []Origin
	failures []error
}

func (r round) allHaveWrongContent() bool {
	for _, err := range r.failures {
		if !errors.Is(err, download.ErrWrongChunk) {
			return false
		}
	}
	return len(r.failures) > 0
}

// mayPass reports whether any of the failures is an outage, and not a refusal.
func (r round) mayPass() bool {
	all := errors.Join(r.failures...)
	return errors.Is(all, download.ErrGaveUp) || errors.Is(all, errTooSlow)
}

// fetch fills the file from one origin after another, until ctx ends. It fails only if all of them have other content,
// so a hostile origin cannot end the download of an honest one.
func (f *fetcher) fetch(ctx context.Context) error {
	var isOutage bool // once there has been one, a registry that cannot be reached is no mistyped name
	for pause := firstPause; ; pause = min(2*pause, lastPause) {
		r := f.tryOrigins(ctx)
		switch {
		case ctx.Err() != nil:
			return nil
		case r.allHaveWrongContent():
			return r.failures[0]
		case len(r.failures) == 0 && pause == firstPause: // the client that started this process is about to offer one
			_ = f.offered.Await(ctx, originPatience)
			continue
		case len(r.failures) == 0:
			r.failures = append(r.failures, errNoOrigin)
		}
		isOutage = isOutage || r.mayPass()
		f.pauseAfter(ctx, r.failures[0], !isOutage, pause)
	}
}

// pauseAfter reports a problem, and waits until it is time to try again or a client has come.
func (f *fetcher) pauseAfter(ctx context.Context, problem error, isRefusal bool, pause time.Duration) {
	slog.Warn(problem.Error())
	f.update(func(status *Status) {
		status.Problem = problem.Error()
		status.Refused = isRefusal && len(f.offered) == 0 // a client that has just come gets its own try first
	})
	_ = f.offered.Await(ctx, pause) // the caller sees ctx's end
}

// tryOrigins fetches from each origin until it fails, also from those that are offered meanwhile.
func (f *fetcher) tryOrigins(ctx context.Context) (r round) {
	for ctx.Err() == nil {
		origin, found := f.untried(r.tried)
		if !found {
			break
		}
		r.tried = append(r.tried, origin)
		r.failures = append(r.failures, f.fetchFrom(ctx, origin, r.tried))
	}
	return r
}

func (f *fetcher) untried(tried []Origin) (Origin, bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, origin := range f.origins {
		if !slices.ContainsFunc(tried, origin.equal) {
			return origin, true
		}
	}
	return Origin{}, false
}

// fetchFrom returns when ctx ends, the origin fails, or it should give way to another.
func (f *fetcher) fetchFrom(ctx context.Context, origin Origin, tried []Origin) error {
	ctx, stop := context.WithCancelCause(event.With(ctx, f.noteRetry))
	var watching sync.WaitGroup
	defer watching.Wait()
	defer stop(nil)
	watching.Go(func() { stop(f.watchOrigin(ctx, tried)) })

	options := registry.Options{PlainHTTP: origin.PlainHTTP, Patience: originPatience}
	if origin.Login != nil {
		options.Credentials = registry.Fixed(*origin.Login)
	}
	repository, err := registry.Open(ctx, registry.Reference{Host: origin.Host, Repository: origin.Repository}, options)
	if err == nil {
		defer repository.Close()
		err = repository.Fill(ctx, f.file, origin.Parts, download.InRanges)
	}
	if errors.Is(err, download.ErrNoRanges) {
		f.update(func(status *Status) { status.NoRanges = true })
		err = repository.Fill(ctx, f.file, origin.Parts, download.InOneStream)
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// noteRetry makes a request that keeps failing the download's problem.
func (f *fetcher) noteRetry(e event.Event) {
	event.Log(e)
	if e.Retry {
		f.update(func(status *Status) { status.Problem = e.Message })
	}
}

// watchOrigin forgets the problem when data arrives. It returns errTooSlow if the origin should give way:
// when it is silent and another has not been tried, or when a guest is paused on it and there is any other.
func (f *fetcher) watchOrigin(ctx context.Context, tried []Origin) error {
	const poll = 250 * time.Millisecond
	began := time.Now()
	lastArrival := began
	for arrived := f.file.Arrived(); ; {
		if err := wait.Sleep(ctx, poll); err != nil {
			return err
		}
		if now := f.file.Arrived(); now != arrived || now == f.layer.Index.Size {
			arrived = now
			lastArrival = time.Now()
			f.update(func(status *Status) {
				status.Problem = ""
				status.Refused = false
			})
		}
		_, hasUntried := f.untried(tried)
		isSilent := time.Since(lastArrival) >= silenceToGiveWay
		holdsGuest := f.currentStatus().Stalled && time.Since(began) > ReadTimeout
		if hasUntried && (isSilent || holdsGuest) || len(tried) > 1 && holdsGuest {
			return errTooSlow
		}
	}
}

// accept takes what a client offers, and returns the greeting for it.
func (f *fetcher) accept(offer Offer) greeting {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.file != nil {
		f.file.Prefer(offer.Early)
	} else {
		f.early = append(f.early, offer.Early...)
	}
	if offer.Guest.PID != 0 {
		f.guests[offer.Guest] = true
	}
	if origins := withOrigins(f.origins, offer.Origins); !slices.EqualFunc(origins, f.origins, Origin.equal) {
		f.origins = origins
		if err := f.store.writeOrigins(f.key, origins); err != nil {
			slog.Warn("cannot note where the layer comes from: " + err.Error())
		}
	}
	// Each client gets a new try, since the host's login may have been renewed or its disk given room.
	f.status.Refused = false
	f.offered.Raise()
	return greeting{Status: f.status, Origins: f.origins}
}
