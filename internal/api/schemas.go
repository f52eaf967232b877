package api

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"reflect"
	"strings"
	"time"

	"github.com/google/jsonschema-go/jsonschema"

	"cocoon-macos/internal/capacity"
	"cocoon-macos/internal/image"
	"cocoon-macos/internal/job/joblist"
	"cocoon-macos/internal/progress"
	"cocoon-macos/internal/vm/spec"
)

// schemas turns Go types into JSON schemas, and keeps those that the document names.
type schemas struct {
	named   map[string]*jsonschema.Schema
	owners  map[string]reflect.Type // the type that has each name
	options jsonschema.ForOptions
	err     error // the first error
}

func newSchemas() *schemas {
	known := typeSchemas{
		reflect.TypeFor[durationText]():    {Types: []string{"string", "number"}},
		reflect.TypeFor[sizeText]():        {Types: []string{"string", "number"}},
		reflect.TypeFor[[]byte]():          {Type: "string", ContentEncoding: "base64"},
		reflect.TypeFor[time.Time]():       {Type: "string", Format: "date-time"},
		reflect.TypeFor[json.RawMessage](): {Type: "object", AdditionalProperties: &jsonschema.Schema{}},
		reflect.TypeFor[spec.Change]():     pendingSchema(),
	}
	maps.Copy(known, enums())
	return &schemas{named: map[string]*jsonschema.Schema{}, owners: map[string]reflect.Type{}, options: jsonschema.ForOptions{TypeSchemas: known}}
}

// ofRequest returns in full the schema of a type that clients send. Null is allowed wherever it stands for a field that is left out.
func (s *schemas) ofRequest(t reflect.Type) *jsonschema.Schema {
	schema := s.infer(t)
	if carrier, ok := reflect.New(t).Interface().(settingsCarrier); ok {
		addSettings(schema, carrier.offered())
	}
	return schema
}

// ofResult returns in full the schema of a type that the server sends.
func (s *schemas) ofResult(t reflect.Type) *jsonschema.Schema {
	schema := s.infer(t)
	s.narrow(schema, t)
	return schema
}

func (s *schemas) infer(t reflect.Type) *jsonschema.Schema {
	schema, err := jsonschema.ForType(t, &s.options)
	if err != nil {
		s.err = cmp.Or(s.err, err)
		return &jsonschema.Schema{}
	}
	return schema
}

func (s *schemas) requestRef(t reflect.Type) *jsonschema.Schema { return s.ref(t, s.ofRequest) }

func (s *schemas) resultRef(t reflect.Type) *jsonschema.Schema { return s.ref(t, s.ofResult) }

// ref adds a struct's schema to the named ones, and returns a reference to it. A slice becomes an array of references.
func (s *schemas) ref(t reflect.Type, of func(reflect.Type) *jsonschema.Schema) *jsonschema.Schema {
	if t.Kind() == reflect.Slice {
		return &jsonschema.Schema{Type: "array", Items: s.ref(t.Elem(), of)}
	}
	// The name is that of the Go type, so renaming a request or a result changes the released document.
	name := cmp.Or(sharedName(t), strings.ToUpper(t.Name()[:1])+t.Name()[1:])
	switch owner := s.owners[name]; {
	case owner == nil:
		s.owners[name] = t
		s.named[name] = of(t)
	case owner != t:
		s.err = cmp.Or(s.err, fmt.Errorf("the schemas of %s and %s would both be called %s", owner, t, name))
	}
	return &jsonschema.Schema{Ref: "#/components/schemas/" + name}
}

// sharedName returns the name of a result that other results refer to, rather than repeat. It is empty for any other type.
func sharedName(t reflect.Type) string {
	switch t {
	case reflect.TypeFor[spec.Status]():
		return "VM"
	case reflect.TypeFor[image.View]():
		return "Image"
	case reflect.TypeFor[joblist.Job]():
		return "Job"
	case reflect.TypeFor[capacity.Occupancy]():
		return "Occupancy"
	case reflect.TypeFor[taskStatus]():
		return "Task"
	case reflect.TypeFor[changeEvent]():
		return "Event"
	case reflect.TypeFor[errorDetail]():
		return "ErrorDetail"
	case reflect.TypeFor[progress.Update]():
		return "Progress"
	}
	return ""
}

// response is like resultRef, and adds the warnings that a response may have beside its own fields.
func (s *schemas) response(t reflect.Type) *jsonschema.Schema {
	ref := s.resultRef(t)
	if object := s.target(ref); object != nil && object.Properties[warningsField] == nil {
		object.Properties[warningsField] = &jsonschema.Schema{
			Type: "array", Items: &jsonschema.Schema{Type: "string"}, Description: "problems that did not stop the request",
		}
	}
	return ref
}

// target returns the named schema that ref refers to, or nil if it is no reference.
func (s *schemas) target(ref *jsonschema.Schema) *jsonschema.Schema {
	return s.named[path.Base(ref.Ref)]
}
