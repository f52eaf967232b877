package mcp

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"cocoon-macos/internal/event"
	"cocoon-macos/internal/wait"
)

const (
	progressInterval = time.Second
	maxNotes         = 20
)

// callEvents collects the events of one call.
type callEvents struct {
	mu           sync.Mutex
	stage        string   // what the call is doing
	notes        []string // notices and warnings
	notesLeftOut int
}

func (c *callEvents) add(e event.Event) {
	c.mu.Lock()
	defer c.mu.Unlock()
	note := string(e.Kind) + ": " + e.Message
	switch {
	case e.Kind == event.Progress:
		c.stage = e.Transfer.Label + ": " + e.Transfer.Amount()
	case e.Kind == event.Stage, e.Stall, e.Retry:
		c.stage = e.Message
	case slices.Contains(c.notes, note):
	case len(c.notes) == maxNotes:
		c.notesLeftOut++
	default:
		c.notes = append(c.notes, note)
	}
}

func (c *callEvents) currentStage() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return cmp.Or(c.stage, "working")
}

// notesText returns the notices and warnings, one to a line.
func (c *callEvents) notesText() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	text := strings.Join(c.notes, "\n")
	if c.notesLeftOut > 0 {
		text += fmt.Sprintf("\n[%d more are left out]", c.notesLeftOut)
	}
	return text
}

// reportProgress tells a client that has asked for it how long the call has taken, and what it is doing.
// It reports even when there is nothing new, since clients give up on a call that is silent.
func reportProgress(ctx context.Context, request *sdk.CallToolRequest, events *callEvents) (stop func()) {
	token := request.Params.GetProgressToken()
	if token == nil {
		return func() {}
	}
	reporting, cancel := context.WithCancel(ctx)
	var reporter sync.WaitGroup
	reporter.Go(func() {
		began := time.Now()
		for wait.Sleep(reporting, progressInterval) == nil {
			elapsed := time.Since(began).Truncate(time.Second)
			update := &sdk.ProgressNotificationParams{ProgressToken: token, Progress: elapsed.Seconds(), Message: events.currentStage()}
			_ = request.Session.NotifyProgress(ctx, update) // a broken stream ends the call by itself
		}
	})
	return func() {
		cancel()
		reporter.Wait() // no progress may follow the result
	}
}
