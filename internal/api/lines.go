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
	Progress      *progress.Update `json:"progress,omitempty" jsonschema:"how far a transfer or a check has come"`
	Notice        string           `json:"notice,omitempty" jsonschema:"a message for people that is not a warning"`
	Retry         string           `json:"retry,omitempty" jsonschema:"why a transfer has stalled, and when it is tried again"`
	Stdout        string           `json:"stdout,omitempty" jsonschema:"the next part of the command's standard output, or of a build's log"`
	Stderr        string           `json:"stderr,omitempty" jsonschema:"the next part of the command's standard error"`
	StdoutBase64  []byte           `json:"stdout_base64,omitempty" jsonschema:"in place of stdout, a part that is not UTF-8"`
	StderrBase64  []byte           `json:"stderr_base64,omitempty" jsonschema:"in place of stderr, a part that is not UTF-8"`
	ArchiveBase64 []byte           `json:"archive_base64,omitempty" jsonschema:"the next bytes of the tar that a job copies out"`
	Result        *Result          `json:"result,omitempty" jsonschema:"what the route gives; only on the last line, if it has succeeded"`
	Error         *errorDetail     `json:"error,omitempty" jsonschema:"why the request failed; only on the last line, in place of result"`
	Warnings      []string         `json:"warnings,omitempty" jsonschema:"problems that did not stop the request; only on the last line"`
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
