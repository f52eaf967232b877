package api

import (
	"context"
	"encoding/json"
	"net"
	"net/http"
	"reflect"
	"slices"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"
)

// The media types.
const (
	jsonType    = "application/json"
	linesType   = "application/x-ndjson"
	eventsType  = "text/event-stream"
	textType    = "text/plain; charset=utf-8"
	metricsType = "text/plain; version=0.0.4; charset=utf-8"
	pngType     = "image/png"
	bytesType   = "application/octet-stream"
	tarType     = "application/x-tar"
	socketType  = "websocket" // no body follows; the connection is upgraded
)

// none is the input or the result of an operation that has none.
type none struct{}

// operation is a handler with the types that it takes and gives, from which the OpenAPI document is made.
type operation struct {
	in, out reflect.Type
	status  int
	media   []string // the media types that it can respond with; the first unless the client accepts another
	upload  string   // the media type of a body that is not JSON
	headers []string // those of the request that it reads
	hasETag bool
	public  bool // needs no token
	run     func(*call) error

	// describeForm is set if a form may or must take the place of the JSON body. It is given that body's schema.
	describeForm func(request *jsonschema.Schema, example routeExample) content

	mayBeTask bool
	prepare   func(*call) (work, error) // decodes the request of a task
}

// jsonOp makes an operation that responds with its handler's result as JSON, or with no content for none.
func jsonOp[In, Out any](handle func(*call, In) (Out, error)) operation {
	op := operation{in: reflect.TypeFor[In](), out: reflect.TypeFor[Out](), status: http.StatusOK, media: []string{jsonType}}
	if op.out == reflect.TypeFor[none]() {
		op.status = http.StatusNoContent
	}
	op.run = func(c *call) error {
		in, err := decode[In](c)
		if err != nil {
			return err
		}
		if c.media == linesType {
			return streamLines(c, func() (Out, error) { return handle(c, in) })
		}
		out, err := handle(c, in)
		if err != nil {
			return err
		}
		return writeJSON(c, out)
	}
	op.prepare = func(c *call) (work, error) { return prepareWork(c, handle) }
	return op
}

func prepareWork[In, Out any](c *call, handle func(*call, In) (Out, error)) (work, error) {
	in, err := decode[In](c)
	if err != nil {
		return work{}, err
	}
	w := work{subject: c.vmName}
	if namer, ok := any(in).(subjectNamer); ok {
		w.subject = namer.subject()
	}
	w.do = func(detached *call) (json.RawMessage, error) {
		out, err := handle(detached, in)
		if err != nil {
			return nil, err
		}
		return json.Marshal(out)
	}
	return w, nil
}

// rawOp makes an operation whose handler writes the response itself.
func rawOp[In any](media string, handle func(*call, In) error) operation {
	op := operation{in: reflect.TypeFor[In](), status: http.StatusOK, media: []string{media}}
	op.run = func(c *call) error {
		in, err := decode[In](c)
		if err != nil {
			return err
		}
		if err := handle(c, in); err != nil {
			return err
		}
		if c.status == 0 {
			_, err = c.Write(nil) // an empty response has its media type too
		}
		return err
	}
	return op
}

// socketOp makes an operation that joins a WebSocket to a connection with a VM.
func socketOp(dial func(ctx context.Context, name string) (net.Conn, error)) operation {
	op := rawOp(socketType, func(c *call, _ none) error { return proxySocket(c, dial) })
	op.status = http.StatusSwitchingProtocols
	return op
}

func (op operation) creating() operation {
	op.status = http.StatusCreated
	return op
}

func (op operation) responding(media ...string) operation {
	op.media = media
	return op
}

func (op operation) uploading(media string) operation {
	op.upload = media
	return op
}

func (op operation) readingHeaders(names ...string) operation {
	op.headers = slices.Concat(op.headers, names)
	return op
}

func (op operation) withETag() operation {
	op.hasETag = true
	return op
}

// orTask lets a JSON operation run as a task. Its handler must neither read nor write the connection.
func (op operation) orTask() operation {
	op.mayBeTask = true
	return op.readingHeaders(preferHeader)
}

func (op operation) withoutToken() operation {
	op.public = true
	return op
}

func (op operation) sendingEvents(data reflect.Type) operation {
	op.out = data
	return op
}

// takesJSON reports whether the input is a JSON body. Otherwise it is the query.
func (op operation) takesJSON(method string) bool {
	return op.upload == "" && (method == http.MethodPost || method == http.MethodPatch)
}

// isLongLived reports whether a call that responds with this media type counts against the limit of open streams.
func (op operation) isLongLived(media string) bool {
	isShort := media == jsonType || media == pngType || media == metricsType
	return !isShort || op.upload != ""
}

// negotiate picks the media type that the Accept header names first.
func (op operation) negotiate(accept string) string {
	for wanted := range strings.SplitSeq(accept, ",") {
		wanted, _, _ = strings.Cut(wanted, ";")
		for _, media := range op.media {
			if strings.EqualFold(strings.TrimSpace(wanted), media) {
				return media
			}
		}
	}
	if len(op.media) == 0 {
		return jsonType
	}
	return op.media[0]
}
