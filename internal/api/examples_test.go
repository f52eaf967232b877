package api

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"

	"cocoon-macos/internal/state"
	"cocoon-macos/internal/vm/spec"
	"cocoon-macos/test/harness"
)

// eachEndpoint calls visit with every route, and with what the document says of it.
func eachEndpoint(doc document, visit func(route, endpoint)) {
	for _, rt := range new(Server).routes() {
		method, path, _ := strings.Cut(strings.ReplaceAll(rt.pattern, "...", ""), " ")
		visit(rt, doc.Paths[path][strings.ToLower(method)])
	}
}

// examplesOf returns the examples of a body. Those of a common response are in its named schema.
func examplesOf(doc document, name string, body content) (values []any) {
	if name == "response default" || name == "response 202" {
		return doc.Components.Schemas[path.Base(body.Schema.Ref)].Examples
	}
	if body.Example != nil {
		values = append(values, body.Example)
	}
	for _, named := range body.Examples {
		values = append(values, named.Value)
	}
	return values
}

func TestEveryRouteHasAnExample(t *testing.T) {
	const remedy = "add it to the entry %q in internal/api/examples.go"
	doc := readDocument(t)
	unused := allExamples()
	eachEndpoint(doc, func(rt route, e endpoint) {
		if example := unused[rt.id]; slices.Contains(rt.op.media, linesType) && reflect.ValueOf(example.line).IsZero() {
			t.Errorf("%s has no example of a line before its last: "+remedy, rt.pattern, rt.id)
		}
		delete(unused, rt.id)
		if name := parameterWithoutExample(e.Parameters); name != "" {
			t.Errorf("%s has no example of its parameter %s: "+remedy+", or for a path to parameters.go", rt.pattern, name, rt.id)
		}
		for name, described := range e.payloads() {
			for media, body := range described.Content {
				isBytes := media == pngType || media == bytesType || media == tarType
				if !isBytes && len(examplesOf(doc, name, body)) == 0 {
					t.Errorf("%s has no example of its %s as %s: "+remedy, rt.pattern, name, media, rt.id)
				}
			}
		}
	})
	for id := range unused {
		t.Errorf("examples.go has an entry for %q, which is no route", id)
	}
}

// parameterWithoutExample names a required parameter with no example, or one of a query that has none at all.
func parameterWithoutExample(parameters []parameter) string {
	hasQuery := slices.ContainsFunc(parameters, func(p parameter) bool { return p.In == "query" && p.Example != nil })
	for _, p := range parameters {
		if p.Example == nil && (p.Required || p.In == "query" && !hasQuery) {
			return p.Name
		}
	}
	return ""
}

// validate reports a value that does not fit a schema of the document.
func validate(t *testing.T, doc document, what string, schema *jsonschema.Schema, value any) {
	t.Helper()
	root := jsonschema.Schema{AllOf: []*jsonschema.Schema{schema}, Defs: doc.Components.Schemas}
	var decoded any
	harness.Check(t, json.Unmarshal(harness.Must[[]byte](t)(json.Marshal(value)), &decoded))
	if err := harness.Must[*jsonschema.Resolved](t)(root.Resolve(nil)).Validate(decoded); err != nil {
		t.Errorf("%s does not fit its schema: %v", what, err)
	}
}

func TestEveryExampleFitsItsSchema(t *testing.T) {
	doc := readDocument(t)
	for name, schema := range doc.Components.Schemas {
		for _, value := range schema.Examples {
			validate(t, doc, "the example of "+name, &jsonschema.Schema{Ref: "#/$defs/" + name}, value)
		}
	}
	eachEndpoint(doc, func(rt route, e endpoint) {
		for _, p := range e.Parameters {
			if p.In == "query" && p.Example != nil {
				validate(t, doc, "the example of "+rt.id+"?"+p.Name, p.Schema, p.Example)
			}
		}
		for name, described := range e.payloads() {
			for _, body := range described.Content {
				validateExamples(t, doc, "the example of "+rt.id+" "+name, body)
			}
		}
	})
}

func validateExamples(t *testing.T, doc document, what string, body content) {
	t.Helper()
	if body.Schema == nil { // plain text
		return
	}
	for _, value := range examplesOf(doc, "", body) {
		validate(t, doc, what, body.Schema, value)
	}
}

func TestTheServerDecodesEveryExampleRequest(t *testing.T) {
	doc := readDocument(t)
	examples := allExamples()
	mux := http.NewServeMux()
	eachEndpoint(doc, func(rt route, _ endpoint) { mux.Handle(rt.pattern, http.NotFoundHandler()) })
	eachEndpoint(doc, func(rt route, e endpoint) {
		method, target, _ := strings.Cut(strings.Split(e.Description, "`")[1], " ")
		request := httptest.NewRequest(method, target, nil)
		if _, pattern := mux.Handler(request); pattern != rt.pattern {
			t.Errorf("the example %s %s leads to %q, not to %s", method, target, pattern, rt.pattern)
		}
		if err := fillFromQuery(reflect.New(rt.op.in), request.URL.RawQuery); err != nil {
			t.Errorf("the example %s %s is refused: %v", method, target, err)
		}
		// The fields of a query pass here too, since one that is misspelt would only be missing from the line above.
		for _, body := range []string{examples[rt.id].request, examples[rt.id].form} {
			if err := fillFromJSON(reflect.New(rt.op.in), []byte(body)); err != nil {
				t.Errorf("the example %s of %s is refused: %v", body, rt.id, err)
			}
		}
	})
}

// The document promises that lists are never null, and a VM with no readable record has the fewest values.
func TestABrokenVMFitsTheDocument(t *testing.T) {
	f := serve(t, Config{})
	f.expect(201, "", "POST /v1/images/import?ref=a", blankDisk(t))
	f.expect(201, "", "POST /v1/vms", `{"name": "mac", "image": "a"}`)
	harness.Check(t, os.WriteFile(f.store().Dir.Machine("mac").Path(state.Record), []byte("{"), 0o600))
	vm := f.expect(200, string(spec.Broken), "GET /v1/vms/mac", "")
	validate(t, readDocument(t), "a broken VM", &jsonschema.Schema{Ref: "#/$defs/VM"}, json.RawMessage(vm))
}
