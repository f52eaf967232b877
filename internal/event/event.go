// Package event carries the news of a call, through its context, to the front that made it.
// The CLI prints events, the API returns them, and the node makes them pod events.
package event

import (
	"context"
	"log/slog"

	"cocoon-macos/internal/progress"
	"cocoon-macos/internal/vocab"
)

// Kind says how an event is to be shown.
type Kind string

// The kinds of event.
const (
	// Notice is something worth knowing.
	Notice Kind = "notice"
	// Warning is a problem that did not stop the call.
	Warning Kind = "warning"
	// Stage says how far a wait has come. One with an empty Message ends the wait.
	Stage Kind = "stage"
	// Progress says how far a transfer has come.
	Progress Kind = "progress"
)

// Event is one piece of news.
type Event struct {
	Kind     Kind
	VM       string // of a Stage
	Message  string
	Transfer progress.Update // of a Progress
	Retry    bool            // of a Warning: a request failed, and is about to be tried again
	Stall    bool            // of a Notice: a long wait begins
}

type handlerKey struct{}

// With returns a context whose events go to handle. That must be quick, and may be called
// from several goroutines at once.
func With(ctx context.Context, handle func(Event)) context.Context {
	return context.WithValue(ctx, handlerKey{}, handle)
}

// Send gives e to the context's handler, or else to Log.
func Send(ctx context.Context, e Event) {
	handle, ok := ctx.Value(handlerKey{}).(func(Event))
	if !ok {
		handle = Log
	}
	handle(e)
}

// Log writes a notice or a warning to the program's log, and drops any other event.
func Log(e Event) {
	switch e.Kind {
	case Notice:
		slog.Info(e.Message)
	case Warning:
		slog.Warn(e.Message)
	}
}

// Noticef sends a notice. Its arguments may be terms of package vocab.
func Noticef(ctx context.Context, format string, args ...any) {
	Send(ctx, Event{Kind: Notice, Message: vocab.Sprintf(ctx, format, args...)})
}

// Warnf sends a warning. Its arguments may be terms of package vocab.
func Warnf(ctx context.Context, format string, args ...any) {
	Send(ctx, Event{Kind: Warning, Message: vocab.Sprintf(ctx, format, args...)})
}

// Retryf sends the warning that a request is about to be tried again. A front shows it at once, since it explains a stall.
func Retryf(ctx context.Context, format string, args ...any) {
	Send(ctx, Event{Kind: Warning, Retry: true, Message: vocab.Sprintf(ctx, format, args...)})
}

// Stallf sends the notice that a long wait begins. A front shows it at once.
func Stallf(ctx context.Context, format string, args ...any) {
	Send(ctx, Event{Kind: Notice, Stall: true, Message: vocab.Sprintf(ctx, format, args...)})
}

// Reporter returns a progress.Func that sends each update as an event.
func Reporter(ctx context.Context) progress.Func {
	return func(update progress.Update) { Send(ctx, Event{Kind: Progress, Transfer: update}) }
}
