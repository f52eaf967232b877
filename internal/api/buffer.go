package api

import (
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"

	"cocoon-macos/internal/event"
	"cocoon-macos/internal/progress"
)

const (
	// maxMessages is how many warnings, and how many unsent notices, one request keeps.
	maxMessages = 100

	// warningsField holds the warnings in a response that is a JSON object.
	warningsField = "warnings"
	// warningHeader repeats the warnings, for responses whose body has no place for them: lists, files and empty ones.
	warningHeader     = "Cocoon-Warning"
	maxHeaderWarnings = 5
	maxHeaderBytes    = 500 // of each
)

// eventBuffer collects the events of one call. Adding one never waits for the network, so a slow client cannot slow the work.
type eventBuffer struct {
	mu        sync.Mutex
	warnings  []string
	notices   []string          // not sent yet
	stalled   bool              // a notice has announced a long wait
	retry     string            // the latest, not sent yet
	transfers []progress.Update // the latest update of each transfer, not sent yet
}

func (b *eventBuffer) add(e event.Event) {
	event.Log(e) // the operator sees them too
	b.mu.Lock()
	defer b.mu.Unlock()
	if e.Retry {
		b.retry = e.Message
	}
	if e.Stall {
		b.stalled = true
	}
	switch {
	case e.Kind == event.Warning && len(b.warnings) < maxMessages:
		b.warnings = append(b.warnings, e.Message)
	case e.Kind == event.Notice && len(b.notices) < maxMessages:
		b.notices = append(b.notices, e.Message)
	case e.Kind == event.Progress:
		b.addTransfer(e.Transfer)
	}
}

func (b *eventBuffer) addTransfer(update progress.Update) {
	i := slices.IndexFunc(b.transfers, func(u progress.Update) bool { return u.Label == update.Label })
	if i < 0 {
		b.transfers = append(b.transfers, update)
		return
	}
	b.transfers[i] = update
}

func (b *eventBuffer) allWarnings() []string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clone(b.warnings)
}

// takeLines removes and returns the unsent notices, progress and retry. Ordinary notices do not begin a stream,
// since its first line sends a success status, and an early error should get an error status.
func (b *eventBuffer) takeLines(statusSent bool) (lines []line[none]) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if statusSent || b.stalled || len(b.transfers) > 0 || b.retry != "" {
		for _, notice := range b.notices {
			lines = append(lines, line[none]{Notice: notice})
		}
		b.notices = nil
	}
	for _, update := range b.transfers {
		lines = append(lines, line[none]{Progress: &update})
	}
	b.transfers = nil
	if b.retry != "" {
		lines = append(lines, line[none]{Retry: b.retry})
		b.retry = ""
	}
	return lines
}

// addHeaders gives each of the first warnings a header, percent-encoded but for its spaces.
// Commas are encoded too, since a client may join repeated headers with them.
func (b *eventBuffer) addHeaders(header http.Header) {
	warnings := b.allWarnings()
	for _, warning := range warnings[:min(len(warnings), maxHeaderWarnings)] {
		short := strings.ToValidUTF8(warning[:min(len(warning), maxHeaderBytes)], "")
		header.Add(warningHeader, strings.ReplaceAll(url.PathEscape(short), "%20", " "))
	}
}
