package api

import (
	"cmp"
	"errors"
	"net/http"
	"regexp"
	"strings"

	"cocoon-macos/internal/engine"
	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/image"
)

// An entity tag here is the id of a VM or an image. It tells which one has a name, not what state that is in.
const (
	etagHeader        = "ETag"
	ifMatchHeader     = "If-Match"
	ifNoneMatchHeader = "If-None-Match"
)

// oneID also matches an id without its quotes, as people paste it from JSON.
var oneID = regexp.MustCompile(`^(?:"([^"]*)"|([\w:-]+))$`)

func setETag(c *call, id string) { c.w.Header().Set(etagHeader, `"`+id+`"`) }

// expectedID returns the id in a request's If-Match, and whether there is one.
func expectedID(r *http.Request) (id string, given bool, err error) {
	values := r.Header.Values(ifMatchHeader)
	if len(values) == 0 || values[0] == "*" {
		return "", false, nil
	}
	match := oneID.FindStringSubmatch(strings.Join(values, ","))
	if match == nil {
		return "", false, fault.Invalid.Errorf("%s takes one id in quotes, as %s gives it", ifMatchHeader, etagHeader)
	}
	return match[1] + match[2], true, nil
}

// wantsFreeName reports whether a request asks, with `If-None-Match: *`, that no image have the name.
func wantsFreeName(r *http.Request) (bool, error) {
	condition := strings.Join(r.Header.Values(ifNoneMatchHeader), ",")
	if condition != "" && condition != "*" {
		return false, fault.Invalid.Errorf("%s takes only *, which asks that no image have the name", ifNoneMatchHeader)
	}
	return condition == "*", nil
}

// withIfMatch lets a request to a VM's route say which VM it means. A verb that waits for the VM's lock checks again then.
func (s *Server) withIfMatch(rt route) route {
	if !strings.Contains(rt.pattern, "/vms/{name}") {
		return rt
	}
	run := rt.op.run
	rt.op = rt.op.readingHeaders(ifMatchHeader)
	rt.op.run = func(c *call) error {
		vmid, given, err := expectedID(c.r)
		if err != nil {
			return err
		}
		if !given {
			return run(c)
		}
		c.mu.Lock() // a cancellation reads the context from another goroutine
		c.ctx = engine.Expecting(c.ctx, c.vmName, cmp.Or(vmid, engine.UnreadableID))
		c.mu.Unlock()
		if err := s.engine.CheckExpected(c.ctx, c.vmName); err != nil {
			return err
		}
		return run(c)
	}
	return rt
}

// isFailedPrecondition reports whether err is the refusal that an If-Match or an If-None-Match asked for.
func isFailedPrecondition(err error) bool {
	return errors.Is(err, engine.ErrReplaced) || errors.Is(err, image.ErrReplaced) || errors.Is(err, image.ErrNameTaken)
}
