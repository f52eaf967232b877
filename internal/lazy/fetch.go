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
	// The pause after every origin has failed doubles from the first to the last.
	firstPause = 250 * time.Millisecond
	lastPause  = 5 * time.Second
)

var (
	errNoOrigin  = errors.New("it is not known where the layer comes from; force a pull of the image")
	errNewOrigin = errors.New("a client has offered an origin")
)

// fetch fills the file from one origin after another, until ctx ends. It fails only if all of them have other content.
func (f *fetcher) fetch(ctx context.Context) error {
	var hasGivenUp bool // the registry has been there, so a failure to reach it is no mistyped name
	for pause := firstPause; ; pause = min(2*pause, lastPause) {
		failures := f.tryOrigins(ctx)
		switch {
		case ctx.Err() != nil:
			return nil
		case slices.Contains(failures, errNewOrigin):
			continue
		case !slices.ContainsFunc(failures, func(err error) bool { return !errors.Is(err, download.ErrWrongChunk) }):
			return failures[0]
		}
		slog.Warn(failures[0].Error())
		hasGivenUp = hasGivenUp || errors.Is(errors.Join(failures...), download.ErrGaveUp)
		f.update(func(status *Status) {
			status.Problem = failures[0].Error()
			// Another round follows at once for an origin that was offered meanwhile.
			status.Refused = len(f.offered) == 0 && !hasGivenUp
		})
		_ = f.offered.Await(ctx, pause) // the next round reports ctx's end
	}
}

// tryOrigins fetches from each origin until it fails, and returns those failures: at least one.
func (f *fetcher) tryOrigins(ctx context.Context) (failures []error) {
	origins := f.takeOrigins()
	if len(origins) == 0 {
		_ = f.offered.Await(ctx, originPatience) // the client that started this process is about to offer one
		if origins = f.takeOrigins(); len(origins) == 0 {
			return []error{errNoOrigin}
		}
	}
	for _, origin := range origins {
		err := f.fetchFrom(ctx, origin)
		failures = append(failures, err)
		if ctx.Err() != nil || errors.Is(err, errNewOrigin) {
			break
		}
	}
	return failures
}

func (f *fetcher) takeOrigins() []Origin {
	f.mu.Lock()
	defer f.mu.Unlock()
	select {
	case <-f.offered:
	default:
	}
	return f.origins
}

// fetchFrom returns when ctx ends or the origin fails.
func (f *fetcher) fetchFrom(ctx context.Context, origin Origin) error {
	ctx, stop := context.WithCancelCause(ctx)
	var watching sync.WaitGroup
	defer watching.Wait()
	defer stop(nil)
	watching.Go(func() { stop(f.watchFetch(ctx)) })
	ctx = event.With(ctx, f.noteRetry)

	options := registry.Options{PlainHTTP: origin.PlainHTTP, Patience: originPatience}
	if origin.Login != nil {
		options.Credentials = registry.Fixed(*origin.Login)
	}
	repository, err := registry.Open(ctx, registry.Reference{Host: origin.Host, Repository: origin.Repository}, options)
	if err != nil {
		return err
	}
	defer repository.Close()
	err = repository.Fill(ctx, f.file, origin.Parts, false)
	if errors.Is(err, download.ErrNoRanges) {
		f.update(func(status *Status) { status.NoRanges = true })
		err = repository.Fill(ctx, f.file, origin.Parts, true)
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

// watchFetch forgets the problem when data arrives. While none does, it gives way to a newly offered origin.
func (f *fetcher) watchFetch(ctx context.Context) error {
	const poll = 250 * time.Millisecond
	for arrived := f.file.Arrived(); ; {
		if err := wait.Sleep(ctx, poll); err != nil {
			return err
		}
		before := arrived
		arrived = f.file.Arrived()
		switch {
		case arrived != before:
			f.update(func(status *Status) {
				status.Problem = ""
				status.Refused = false
			})
		case len(f.offered) > 0 && arrived < f.layer.Index.Size:
			return errNewOrigin
		}
	}
}

// accept takes what a client offers, and returns the greeting for it.
func (f *fetcher) accept(offer Offer) (greeting, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.file != nil {
		f.file.Prefer(offer.Early)
	} else {
		f.early = append(f.early, offer.Early...)
	}
	origins := withOrigins(f.origins, offer.Origins)
	isNew := !slices.EqualFunc(origins, f.origins, Origin.equal)
	if isNew {
		if err := f.store.writeOrigins(f.key, origins); err != nil {
			return greeting{}, err
		}
		f.origins = origins
	}
	// A new client gets a new try, since the host's login may have been renewed.
	if isNew || f.status.Refused {
		f.status.Refused = false
		f.offered.Raise()
	}
	return greeting{Status: f.status, Origins: f.origins}, nil
}
