package api

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	weighted "golang.org/x/sync/semaphore"

	"cocoon-macos/internal/event"
	"cocoon-macos/internal/fault"
)

// call is one HTTP request and its response. Read reads the upload, and Write writes the response.
// The status is sent only with the first write, so an error before that can still choose it.
// A cancelled handler may leave a goroutine that reads or writes, so both are safe after end.
type call struct {
	w      http.ResponseWriter
	r      *http.Request
	ctx    context.Context
	op     operation
	vmName string // from the path
	media  string // of the response
	events eventBuffer

	largeBodies *weighted.Weighted // the server's room for them, in bytes
	uploadEnded atomic.Bool

	writing sync.Mutex
	status  int // 0 until it is sent

	mu            sync.Mutex
	control       *http.ResponseController // nil after the end
	stopAfterFunc func() bool
}

func newCall(w http.ResponseWriter, r *http.Request, op operation) *call {
	c := &call{
		w: w, r: r, op: op, vmName: r.PathValue("name"),
		media: op.negotiate(r.Header.Get("Accept")), control: http.NewResponseController(w),
	}
	c.ctx = event.With(r.Context(), c.events.add)
	if op.upload != "" { // the guest may take minutes to be ready for the upload
		c.setTimeout(reads, 0)
	}
	c.stopAfterFunc = context.AfterFunc(c.ctx, func() { // a stalled client must not hold up a shutdown
		c.setTimeout(reads, stallTimeout)
		c.setTimeout(writes, stallTimeout)
	})
	return c
}

type direction int

const (
	reads direction = iota
	writes
)

// setTimeout sets how long reads or writes may take from now; 0 is no limit, and a cancelled call gets a second.
// It returns false if the call has ended.
func (c *call) setTimeout(d direction, limit time.Duration) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.control == nil {
		return false
	}
	var deadline time.Time
	if c.ctx.Err() != nil {
		limit = time.Second
	}
	if limit != 0 {
		deadline = time.Now().Add(limit)
	}
	if d == reads {
		_ = c.control.SetReadDeadline(deadline)
	} else {
		_ = c.control.SetWriteDeadline(deadline)
	}
	return true
}

func (c *call) end() {
	c.stopAfterFunc()
	c.writing.Lock()
	defer c.writing.Unlock()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.control = nil
}

func (c *call) Read(p []byte) (int, error) {
	if !c.setTimeout(reads, stallTimeout) {
		return 0, io.ErrClosedPipe
	}
	n, err := c.r.Body.Read(p)
	c.setTimeout(reads, 0)
	if errors.Is(err, io.EOF) {
		c.uploadEnded.Store(true)
	} else if err != nil {
		err = fault.Invalid.Errorf("the upload broke off: %w", err)
	}
	return n, err
}

func (c *call) Write(p []byte) (int, error) {
	c.writing.Lock()
	defer c.writing.Unlock()
	return c.write(c.op.status, c.media, p)
}

func (c *call) write(status int, media string, p []byte) (int, error) {
	if !c.setTimeout(writes, stallTimeout) {
		return 0, io.ErrClosedPipe
	}
	defer c.setTimeout(writes, 0)
	if c.status == 0 {
		// net/http may read the rest of the body before it responds. After the body's end, a deadline would cancel the call.
		if c.op.upload != "" && !c.uploadEnded.Load() {
			c.setTimeout(reads, requestTimeout)
		}
		c.status = status
		c.events.addHeaders(c.w.Header())
		if status != http.StatusNoContent {
			c.w.Header().Set("Content-Type", media)
			c.w.Header().Set("X-Accel-Buffering", "no") // nginx would hold a stream back
		}
		c.w.WriteHeader(status)
	}
	n, err := c.w.Write(p)
	if err == nil {
		err = c.control.Flush()
	}
	return n, err
}

// statusSent reports whether the status has been sent.
func (c *call) statusSent() bool {
	c.writing.Lock()
	defer c.writing.Unlock()
	return c.status != 0
}
