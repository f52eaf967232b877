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

// news collects the events of one call.
type news struct {
	mu      sync.Mutex
	stage   string   // what the call is doing
	kept    []string // notices and warnings
	dropped int
}

func (n *news) add(e event.Event) {
	n.mu.Lock()
	defer n.mu.Unlock()
	note := string(e.Kind) + ": " + e.Message
	switch {
	case e.Kind == event.Progress:
		n.stage = e.Transfer.Label + ": " + e.Transfer.Amount()
	case e.Kind == event.Stage, e.Stall, e.Retry:
		n.stage = e.Message
	case slices.Contains(n.kept, note):
	case len(n.kept) == maxNotes:
		n.dropped++
	default:
		n.kept = append(n.kept, note)
	}
}

func (n *news) currentStage() string {
	n.mu.Lock()
	defer n.mu.Unlock()
	return cmp.Or(n.stage, "working")
}

// notes returns the notices and warnings, one to a line.
func (n *news) notes() string {
	n.mu.Lock()
	defer n.mu.Unlock()
	text := strings.Join(n.kept, "\n")
	if n.dropped > 0 {
		text += fmt.Sprintf("\n[%d more are left out]", n.dropped)
	}
	return text
}

// reportProgress tells a client that has asked for it how long the call has taken, and what it is doing.
// It reports even when there is nothing new, since clients give up on a call that is silent.
func reportProgress(ctx context.Context, request *sdk.CallToolRequest, news *news) (stop func()) {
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
			update := &sdk.ProgressNotificationParams{ProgressToken: token, Progress: elapsed.Seconds(), Message: news.currentStage()}
			_ = request.Session.NotifyProgress(ctx, update) // a broken stream ends the call by itself
		}
	})
	return func() {
		cancel()
		reporter.Wait() // no progress may follow the result
	}
}
