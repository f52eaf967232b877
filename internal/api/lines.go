package api

import (
	"context"
	"encoding/json"
	"sync"
	"time"

	"cocoon-macos/internal/progress"
)

const progressInterval = 200 * time.Millisecond

// line is one line of a streamed response. The last holds the result or the error; one with no field keeps the stream alive.
type line[Result any] struct {
	Progress      *progress.Update `json:"progress,omitempty"`
	Notice        string           `json:"notice,omitempty"`
	Retry         string           `json:"retry,omitempty" jsonschema:"why a transfer has stalled, and when it is tried again"`
	Stdout        string           `json:"stdout,omitempty"`
	Stderr        string           `json:"stderr,omitempty"`
	StdoutBase64  []byte           `json:"stdout_base64,omitempty" jsonschema:"output that is not UTF-8"`
	StderrBase64  []byte           `json:"stderr_base64,omitempty" jsonschema:"output that is not UTF-8"`
	ArchiveBase64 []byte           `json:"archive_base64,omitempty" jsonschema:"the next bytes of the tar that a job copies out"`
	Result        *Result          `json:"result,omitempty"`
	Error         *errorDetail     `json:"error,omitempty"`
	Warnings      []string         `json:"warnings,omitempty" jsonschema:"on the last line"`
}

func writeLine[Result any](c *call, l line[Result]) error {
	text, err := json.Marshal(l)
	if err != nil {
		return err
	}
	_, err = c.Write(append(text, '\n'))
	return err
}

// flushEvents sends the buffered notices and progress. It ignores a failed write, since that cancels the call.
func flushEvents(c *call, statusSent bool) {
	for _, l := range c.events.takeLines(statusSent) {
		_ = writeLine(c, l)
	}
}

// streamLines runs work, and sends its events as lines until the last line, which holds its result.
func streamLines[Result any](c *call, work func() (Result, error)) error {
	ctx, stop := context.WithCancel(c.ctx)
	defer stop()
	var sending sync.WaitGroup
	sending.Go(func() {
		flush := time.Tick(progressInterval)
		heartbeat := time.Tick(heartbeatInterval)
		for {
			select {
			case <-flush:
				flushEvents(c, c.statusSent())
			case <-heartbeat:
				_ = writeLine(c, line[none]{})
			case <-ctx.Done():
				return
			}
		}
	})
	result, err := work()
	stop()
	sending.Wait()
	if err != nil {
		if c.statusSent() {
			flushEvents(c, true)
		}
		return err
	}
	flushEvents(c, true)
	return writeLine(c, line[Result]{Result: &result, Warnings: c.events.allWarnings()})
}
