package download

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"cocoon-macos/internal/size"
	"cocoon-macos/internal/wait"
)

// connection fetches one piece after another.
type connection struct {
	*transfer
	answered func() // called on each good answer
	buffer   []byte
	failed   failureStreak
	rate     float64 // of its last request, in bytes a second; 0 before the first
}

// run returns nil once the whole file has arrived.
func (c *connection) run(ctx context.Context) error {
	c.buffer = make([]byte, bufferSize)
	for {
		if err := c.client.awaitRetryAfter(ctx); err != nil {
			return err
		}
		p, more := c.plan.next(ctx, c.rate, time.Now())
		if !more {
			return nil
		}
		if p == nil {
			if err := wait.Sleep(ctx, tick); err != nil {
				return err
			}
			continue
		}
		if err := c.complete(ctx, p); err != nil {
			return err
		}
	}
}

// complete fetches a piece and releases it. After a failure it backs off, or returns the error to give up with.
func (c *connection) complete(ctx context.Context, p *piece) error {
	err := c.fetch(p)
	c.plan.release(p)
	c.rate = max(1, p.rate(time.Now()))
	if p.got > 0 {
		c.failed = failureStreak{}
	}
	if err == nil || errors.Is(err, errTakenOver) {
		return nil
	}
	return c.client.backOff(ctx, &c.failed, err)
}

func (c *connection) fetch(p *piece) error {
	want := c.plan.remaining(p)
	if want.size() == 0 {
		return nil
	}
	index := c.plan.partAt(want.Start)
	part := c.source.Parts[index]
	base := c.plan.ends[index] - part.Size
	want = extent{want.Start - base, want.End - base}
	resp, err := c.request(p.ctx, index, want)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	has, err := c.checkResponse(resp, part, want)
	if err != nil {
		return err
	}
	c.plan.answered(p, time.Now())
	c.answered()
	if _, err := io.CopyN(io.Discard, resp.Body, want.Start-has.Start); err != nil {
		return endedEarly(err)
	}
	err = c.receive(p, io.LimitReader(resp.Body, has.End-want.Start))
	switch {
	case !errors.Is(err, io.EOF):
		return err
	case part.Size == unknownSize:
		c.plan.endAt(p)
		return nil
	case p.got == has.End-want.Start: // a server may send less than was asked, if it says so
		return nil
	}
	return endedEarly(err)
}

func endedEarly(err error) error {
	if errors.Is(err, io.EOF) {
		return Transient(errors.New("the server ended its answer early"))
	}
	return err
}

// receive writes body to the file until the piece is whole, or body fails or ends.
func (c *connection) receive(p *piece, body io.Reader) error {
	for {
		n, readErr := fill(body, c.buffer[:min(bufferSize, c.plan.remaining(p).size())])
		place, more := c.plan.claim(p, n, time.Now())
		if limit := c.opts.MaxSize; limit > 0 && place.End > limit {
			return unresumableError{errTooLarge(limit)}
		}
		if place.size() > 0 {
			if _, err := c.data.WriteAt(c.buffer[:place.size()], place.Start); err != nil {
				c.plan.unclaim(place)
				return err
			}
			c.plan.wrote(place)
			c.client.markProgress()
			c.grew.Raise()
		}
		if !more {
			return nil
		}
		if readErr != nil {
			return readErr
		}
	}
}

func errTooLarge(limit int64) error {
	return fmt.Errorf("it is larger than the limit of %s", size.Format(limit))
}

// fill reads until the buffer is full or a tick has passed, so that TLS's small records make one write.
func fill(body io.Reader, buffer []byte) (n int, err error) {
	for began := time.Now(); n < len(buffer) && err == nil && (n == 0 || time.Since(began) < tick); {
		var got int
		got, err = body.Read(buffer[n:])
		n += got
	}
	return n, err
}

// request asks for want of a part. It goes straight to where the part's URL last
// redirected, without credentials, for as long as that address works.
func (c *connection) request(ctx context.Context, index int, want extent) (*http.Response, error) {
	var byteRange string
	if !c.plan.singleStream {
		byteRange = fmt.Sprintf("bytes=%d-%d", want.Start, want.End-1)
	}
	if signed := c.signed[index].Load(); signed != nil {
		resp, err := get(ctx, c.client.HTTP.Do, *signed, byteRange)
		if err == nil && resp.StatusCode < http.StatusMultipleChoices {
			return resp, nil
		}
		if ctx.Err() == nil {
			c.signed[index].CompareAndSwap(signed, nil)
		}
		if err != nil {
			return nil, err
		}
		_ = resp.Body.Close()
	}
	resp, err := get(ctx, c.source.Do, c.source.Parts[index].URL, byteRange)
	if err == nil && redirectedAway(resp) {
		c.signed[index].Store(new(resp.Request.URL.String()))
	}
	return resp, err
}
