// Package api_test uses `cocoon-macos serve` as programs and browsers do.
package api_test

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"mime"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/coder/websocket"
	"github.com/google/jsonschema-go/jsonschema"

	"cocoon-macos/internal/capacity"
	"cocoon-macos/internal/image"
	"cocoon-macos/internal/job/joblist"
	"cocoon-macos/internal/progress"
	"cocoon-macos/internal/vm/spec"
	"cocoon-macos/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

// payload is a request or an answer in the OpenAPI document.
type payload struct {
	Content map[string]struct{ Schema *jsonschema.Schema }
}

type operation struct {
	OperationID string
	RequestBody payload
	Responses   map[string]payload
	succeeded   bool
}

// client holds each request that succeeds, and every answer, against the served OpenAPI document.
type client struct {
	*harness.Server
	t          *testing.T
	operations map[string]*operation // by their patterns in mux
	mux        *http.ServeMux
	schemas    map[string]*jsonschema.Schema
	resolved   *sync.Map // from a schema to its jsonschema.Resolved
}

func newClient(t *testing.T, server *harness.Server) client {
	t.Helper()
	c := client{Server: server, t: t, operations: map[string]*operation{}, mux: http.NewServeMux(), resolved: new(sync.Map)}
	response := harness.Must[*http.Response](t)(server.Do(t.Context(), "GET /v1/openapi.json", nil))
	defer response.Body.Close()
	var doc struct {
		Paths      map[string]map[string]*operation
		Components struct{ Schemas map[string]*jsonschema.Schema }
	}
	text := harness.Must[[]byte](t)(io.ReadAll(response.Body))
	harness.Check(t, json.Unmarshal(bytes.ReplaceAll(text, []byte("#/components/schemas/"), []byte("#/$defs/")), &doc))
	for path, methods := range doc.Paths {
		for method, op := range methods {
			pattern := strings.ToUpper(method) + " " + strings.ReplaceAll(path, "{ref}", "{ref...}")
			c.mux.Handle(pattern, http.NotFoundHandler())
			c.operations[pattern] = op
		}
	}
	c.schemas = doc.Components.Schemas
	return c
}

func (c client) operation(line string) *operation {
	c.t.Helper()
	method, path, _ := strings.Cut(line, " ")
	_, pattern := c.mux.Handler(&http.Request{Method: method, URL: harness.Must[*url.URL](c.t)(url.Parse(path))})
	if c.operations[pattern] == nil {
		c.t.Fatalf("the document has no %s", line)
	}
	return c.operations[pattern]
}

func (c client) validate(schema *jsonschema.Schema, text []byte) {
	c.t.Helper()
	if schema == nil || len(text) == 0 {
		return
	}
	resolved, known := c.resolved.Load(schema)
	if !known { // resolving takes far longer than a request
		root := jsonschema.Schema{AllOf: []*jsonschema.Schema{schema}, Defs: c.schemas}
		resolved = harness.Must[*jsonschema.Resolved](c.t)(root.Resolve(nil))
		c.resolved.Store(schema, resolved)
	}
	var value any
	harness.Check(c.t, json.Unmarshal(text, &value))
	if err := resolved.(*jsonschema.Resolved).Validate(value); err != nil {
		c.t.Errorf("%s does not fit the document: %v", text, err)
	}
}

// answer is a response whose body has not been read.
type answer struct {
	*bufio.Reader
	c      client
	status int
	schema *jsonschema.Schema
	close  func()
}

// with returns a client that also sends this header.
func (c client) with(name, value string) client {
	server := *c.Server
	next := server.Client.Transport
	server.Client = &http.Client{Timeout: server.Client.Timeout, Transport: headerAdder{next, name, value}}
	c.Server = &server
	return c
}

type headerAdder struct {
	next        http.RoundTripper
	name, value string
}

func (a headerAdder) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set(a.name, a.value)
	return a.next.RoundTrip(r)
}

func (c client) open(line, body string) answer {
	c.t.Helper()
	op := c.operation(line)
	response := harness.Must[*http.Response](c.t)(c.Do(context.Background(), line, strings.NewReader(body)))
	a := answer{Reader: bufio.NewReader(response.Body), c: c, status: response.StatusCode, close: func() { _ = response.Body.Close() }}
	c.t.Cleanup(a.close)
	described := op.Responses["default"]
	if a.status < http.StatusBadRequest {
		var listed bool
		described, listed = op.Responses[strconv.Itoa(a.status)]
		if !listed {
			c.t.Errorf("the document lacks status %d of %s", a.status, line)
		}
		op.succeeded = true
		c.validate(op.RequestBody.Content["application/json"].Schema, []byte(body))
	}
	media := response.Header.Get("Content-Type")
	content, listed := described.Content[media]
	if _, _, err := mime.ParseMediaType(media); a.status != http.StatusNoContent && (!listed || err != nil) {
		c.t.Errorf("the document lacks the media type %q of %s", media, line)
	}
	a.schema = content.Schema
	return a
}

func (a answer) rest() string {
	a.c.t.Helper()
	return string(harness.Must[[]byte](a.c.t)(io.ReadAll(a)))
}

// ok returns the body of a request that must succeed.
func (c client) ok(line, body string) string {
	c.t.Helper()
	a := c.open(line, body)
	text := a.rest()
	c.validate(a.schema, []byte(text))
	if a.status >= http.StatusBadRequest {
		c.t.Fatalf("%s gave %d: %s", line, a.status, text)
	}
	return text
}

func (c client) fails(status int, words, line, body string) {
	c.t.Helper()
	a := c.open(line, body)
	text := a.rest()
	c.validate(a.schema, []byte(text))
	if a.status != status || !strings.Contains(text, words) {
		c.t.Errorf("%s gave %d %s, want %d and %q", line, a.status, text, status, words)
	}
}

func fetch[T any](c client, line, body string) (value T) {
	c.t.Helper()
	harness.Check(c.t, json.Unmarshal([]byte(c.ok(line, body)), &value))
	return value
}

// item is a line of a stream, or the data of an event.
type item struct {
	Progress       *progress.Update
	Notice         string
	Stdout, Stderr string
	StdoutBase64   []byte `json:"stdout_base64"`
	Result         *struct {
		ExitCode   int `json:"exit_code"`
		ID, Digest string
	}
	Error *struct{ Kind, Message string }

	Type   string
	VM     spec.Status
	Image  image.View
	Job    joblist.Job
	Limits *capacity.Occupancy
}

// next returns the next item that holds anything.
func (a answer) next() (it item) {
	a.c.t.Helper()
	for {
		text := bytes.TrimSpace(bytes.TrimPrefix(harness.Must[[]byte](a.c.t)(a.ReadBytes('\n')), []byte("data: ")))
		if bytes.HasPrefix(text, []byte(`{"`)) {
			a.c.validate(a.schema, text)
			harness.Check(a.c.t, json.Unmarshal(text, &it))
			return it
		}
	}
}

// finish reads a stream to its result, and returns that with all the output and the last progress.
func (a answer) finish() (all item) {
	a.c.t.Helper()
	for all.Result == nil {
		it := a.next()
		if it.Error != nil {
			a.c.t.Fatalf("the stream ended with %+v", *it.Error)
		}
		all.Stdout += it.Stdout + string(it.StdoutBase64)
		all.Stderr += it.Stderr
		all.Result = it.Result
		if it.Progress != nil {
			all.Progress = it.Progress
		}
	}
	return all
}

func (c client) socket(path string) *websocket.Conn {
	c.t.Helper()
	conn, _, err := websocket.Dial(c.t.Context(), c.URL+path, &websocket.DialOptions{HTTPHeader: http.Header{"Authorization": {"Bearer " + c.Token}}})
	harness.Check(c.t, err)
	c.t.Cleanup(func() { _ = conn.CloseNow() })
	c.operation("GET " + path).succeeded = true
	return conn
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s is %.300s, want %.300s", what, fmt.Sprintf("%#v", got), fmt.Sprintf("%#v", want))
	}
}

func contains(t *testing.T, text, words string) {
	t.Helper()
	if !strings.Contains(text, words) {
		t.Errorf("%q is not in %.1000q", words, text)
	}
}
