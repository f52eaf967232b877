package download

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"sync"

	"cocoon-macos/internal/fault"
)

// maxBadRanges is more than one, since a CDN may ignore Range just while it fills its cache.
const maxBadRanges = 3

// ErrNoRanges marks a server that sends a file only from its start.
var ErrNoRanges = errors.New("the server does not honour Range")

var errChanged = errors.New("the file keeps changing on the server")

func get(ctx context.Context, do func(*http.Request) (*http.Response, error), url, byteRange string) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	req.Header.Set("Accept-Encoding", "identity")
	if byteRange != "" {
		req.Header.Set("Range", byteRange)
	}
	return do(req)
}

// redirectedAway reports whether another host than the one first asked gave the answer.
func redirectedAway(resp *http.Response) bool {
	first := resp.Request
	for first.Response != nil {
		first = first.Response.Request
	}
	return first.URL.Host != resp.Request.URL.Host
}

var contentRangePattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^bytes[ =](\d{1,18})-(\d{1,18})/(\d{1,18}|\*)$`)
})

// parseContentRange returns the bytes that a 206 holds, and the size of the whole.
func parseContentRange(header string) (has extent, total int64, ok bool) {
	m := contentRangePattern().FindStringSubmatch(header)
	if m == nil {
		return extent{}, unknownSize, false
	}
	first, _ := strconv.ParseInt(m[1], 10, 64) // the pattern admits only numbers that fit
	last, _ := strconv.ParseInt(m[2], 10, 64)
	total, err := strconv.ParseInt(m[3], 10, 64)
	if err != nil {
		total = unknownSize
	}
	if first > last || last >= total {
		return extent{}, unknownSize, false
	}
	return extent{first, last + 1}, total, true
}

// describe returns which bytes an answer holds (none, if its range makes no sense), and of what.
func describe(resp *http.Response) (has extent, of version, err error) {
	of = version{Size: unknownSize, ETag: resp.Header.Get("ETag")}
	if of.ETag == "" {
		of.Modified = resp.Header.Get("Last-Modified")
	}
	switch resp.StatusCode {
	case http.StatusOK:
		if resp.ContentLength >= 0 {
			of.Size = resp.ContentLength
		}
		return extent{0, of.Size}, of, nil
	case http.StatusPartialContent:
		has, of.Size, _ = parseContentRange(resp.Header.Get("Content-Range"))
		if resp.ContentLength > has.size() {
			has = extent{}
		}
		return has, of, nil
	case http.StatusRequestedRangeNotSatisfiable:
		return extent{}, version{Size: unknownSize}, nil
	case http.StatusNotFound, http.StatusGone:
		return has, of, fault.NotFound.Errorf("%w", StatusError(resp))
	}
	return has, of, StatusError(resp)
}

// checkResponse returns the bytes of part that a response holds, or an error if they cannot serve for want.
func (c *connection) checkResponse(resp *http.Response, part Part, want extent) (extent, error) {
	has, of, err := describe(resp)
	if err != nil {
		// A signed URL or a token may have just expired; the next attempt gets a new one.
		staleURL := redirectedAway(resp) && fault.KindOf(err) != fault.NotFound
		staleToken := resp.StatusCode == http.StatusUnauthorized && c.fromURL == ""
		if staleURL || staleToken {
			err = Transient(err)
		}
		return has, err
	}
	resized := of.Size != unknownSize && part.Size != unknownSize && of.Size != part.Size
	// Mirrors may differ in ETag, which matters only where no digest will tell.
	retagged := c.opts.Digest == "" && has.size() > 0 && (of.ETag != c.version.ETag || of.Modified != c.version.Modified)
	switch {
	case c.fromURL != "" && (resized || retagged):
		return has, errChanged
	case resized && c.chunks != nil:
		return has, fmt.Errorf("the server has %d bytes where the chunks add up to %d", of.Size, part.Size)
	case resized:
		return has, Transient(fmt.Errorf("the server has %d bytes where %d were promised", of.Size, part.Size))
	}
	has.End = min(has.End, part.Size)
	asAsked := has.Start == want.Start && has.size() > 0 && (resp.StatusCode == http.StatusPartialContent || has == want)
	switch {
	case asAsked, c.plan.singleStream && resp.StatusCode == http.StatusOK:
		c.badRanges.Store(0)
		return has, nil
	case !c.plan.singleStream && c.badRanges.Add(1) >= maxBadRanges:
		return has, ErrNoRanges
	}
	return has, Transient(errors.New("the server sent other bytes than were asked for"))
}

// probe learns the size and version of the file at a URL.
func (j *job) probe(ctx context.Context) error {
	return j.client.Retry(ctx, func() error {
		for _, byteRange := range []string{"bytes=0-0", ""} {
			resp, err := get(ctx, j.source.Do, j.fromURL, byteRange)
			if err != nil {
				return err
			}
			_ = resp.Body.Close()
			has, of, err := describe(resp)
			j.version = of
			if err != nil {
				return err
			}
			sizeKnown := has.size() > 0 && of.Size != unknownSize
			if sizeKnown || resp.StatusCode == http.StatusOK {
				return nil
			}
		}
		return Transient(errors.New("the server sent a range where none was asked for"))
	})
}
