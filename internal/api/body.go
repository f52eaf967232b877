package api

import (
	"bytes"
	"io"
	"net/http"

	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/size"
)

const unknownLength = -1

func readBody(c *call) (body []byte, release func(), err error) {
	return readJSON(c, c.r.Body, c.r.ContentLength)
}

// readJSON reads a JSON body, or a part of a form. A large one takes room from the server's budget, which release gives back.
func readJSON(c *call, from io.Reader, length int64) (body []byte, release func(), err error) {
	limit := int64(maxBody)
	switch {
	case c.op.public:
		limit = maxOpenBody
	case c.op.mayBeTask && prefersTask(c.r):
		limit = maxTaskBody
	}
	tooLarge := httpErrorf(http.StatusRequestEntityTooLarge, "the body is over the limit of %s", size.Format(limit))
	if length > limit {
		return nil, nil, tooLarge
	}
	if length == unknownLength {
		length = limit
	}
	source := io.LimitReader(from, limit+1)
	release = func() {}
	body, err = io.ReadAll(io.LimitReader(source, smallBody+1))
	if err == nil && len(body) > smallBody {
		if !c.largeBodies.TryAcquire(length) {
			_, _ = io.Copy(io.Discard, source) // many clients read no response until they have sent all
			return nil, nil, httpErrorf(http.StatusTooManyRequests,
				"the limit of %s of bodies arriving at once is reached; try again shortly", size.Format(maxLargeBodies))
		}
		release = func() { c.largeBodies.Release(length) }
		body, err = readRest(body, source, length)
	}
	switch {
	case int64(len(body)) > limit:
		release()
		return nil, nil, tooLarge
	case err != nil:
		release()
		return nil, nil, fault.Invalid.Errorf("the body did not arrive whole within %s: %w", requestTimeout, err)
	}
	return body, release, nil
}

// readRest reads into one buffer of the expected length. A buffer that grew would leave as much again in garbage.
func readRest(start []byte, rest io.Reader, length int64) ([]byte, error) {
	buffer := bytes.NewBuffer(make([]byte, 0, length+1+bytes.MinRead))
	buffer.Write(start)
	_, err := buffer.ReadFrom(rest)
	return buffer.Bytes(), err
}
