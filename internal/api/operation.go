package api

import (
	"context"
	"net"
	"net/http"
	"reflect"
	"strings"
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
	media   []string // what it can answer with; the first unless the client accepts another
	upload  string   // the media type of a body that is not JSON
	open    bool     // needs no token
	run     func(*exchange) error
}

// call makes an operation that answers with JSON, or with nothing.
func call[In, Out any](verb func(*exchange, In) (Out, error)) operation {
	op := operation{in: reflect.TypeFor[In](), out: reflect.TypeFor[Out](), status: http.StatusOK, media: []string{jsonType}}
	if op.out == reflect.TypeFor[none]() {
		op.status = http.StatusNoContent
	}
	op.run = func(x *exchange) error {
		in, err := decode[In](x)
		if err != nil {
			return err
		}
		if x.media == linesType {
			return streamLines(x, func() (Out, error) { return verb(x, in) })
		}
		out, err := verb(x, in)
		if err != nil {
			return err
		}
		return answerJSON(x, out)
	}
	return op
}

// send makes an operation whose verb writes the answer itself.
func send[In any](media string, verb func(*exchange, In) error) operation {
	return operation{in: reflect.TypeFor[In](), status: http.StatusOK, media: []string{media}, run: func(x *exchange) error {
		in, err := decode[In](x)
		if err == nil {
			err = verb(x, in)
		}
		if err == nil && x.status == 0 {
			_, err = x.Write(nil) // an empty answer has its media type too
		}
		return err
	}}
}

// socket makes an operation that joins a WebSocket to a connection with a VM.
func socket(dial func(ctx context.Context, name string) (net.Conn, error)) operation {
	op := send(socketType, func(x *exchange, _ none) error { return bridge(x, dial) })
	op.status = http.StatusSwitchingProtocols
	return op
}

func (op operation) creating() operation {
	op.status = http.StatusCreated
	return op
}

func (op operation) answering(media ...string) operation {
	op.media = media
	return op
}

func (op operation) uploading(media string) operation {
	op.upload = media
	return op
}

func (op operation) withoutToken() operation {
	op.open = true
	return op
}

func (op operation) events(of reflect.Type) operation {
	op.out = of
	return op
}

// takesJSON tells an operation whose input is the body from one whose input is the query.
func (op operation) takesJSON(method string) bool {
	return op.upload == "" && (method == http.MethodPost || method == http.MethodPatch)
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
