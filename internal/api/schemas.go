package api

import (
	"cmp"
	"encoding/json"
	"path"
	"reflect"
	"strings"
	"time"

	"github.com/google/jsonschema-go/jsonschema"

	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/image"
	"cocoon-macos/internal/vm/spec"
)

// schemas turns Go types into JSON schemas, and keeps those that the document names.
type schemas struct {
	named   map[string]*jsonschema.Schema
	options jsonschema.ForOptions
	err     error // the first error
}

func newSchemas() *schemas {
	states := &jsonschema.Schema{Type: "string"}
	for _, state := range vmStates() {
		states.Enum = append(states.Enum, string(state))
	}
	kinds := &jsonschema.Schema{Type: "string"}
	for _, k := range errorKinds() {
		kinds.Enum = append(kinds.Enum, string(k.kind))
	}
	pending := &jsonschema.Schema{Type: "object", Description: "the settings that change at the next start"}
	addSettings(pending, spec.Changeable())
	return &schemas{named: map[string]*jsonschema.Schema{}, options: jsonschema.ForOptions{TypeSchemas: map[reflect.Type]*jsonschema.Schema{
		reflect.TypeFor[durationText]():    {Types: []string{"string", "number"}},
		reflect.TypeFor[sizeText]():        {Types: []string{"string", "number"}},
		reflect.TypeFor[[]byte]():          {Type: "string", ContentEncoding: "base64"},
		reflect.TypeFor[time.Time]():       {Type: "string", Format: "date-time"},
		reflect.TypeFor[json.RawMessage](): {Type: "object"},
		reflect.TypeFor[spec.State]():      states,
		reflect.TypeFor[spec.Change]():     pending,
		reflect.TypeFor[fault.Kind]():      kinds,
	}}}
}

// of returns a type's schema in full.
func (s *schemas) of(t reflect.Type) *jsonschema.Schema {
	schema, err := jsonschema.ForType(t, &s.options)
	if err != nil {
		s.err = cmp.Or(s.err, err)
		return &jsonschema.Schema{}
	}
	if carrier, ok := reflect.New(t).Interface().(settingsCarrier); ok {
		addSettings(schema, carrier.offered())
	}
	return schema
}

// ref adds a struct's schema to the named ones, and returns a reference to it. A slice becomes an array of references.
// The name is that of the Go type, so renaming a request or a result changes the released document.
func (s *schemas) ref(t reflect.Type) *jsonschema.Schema {
	if t.Kind() == reflect.Slice {
		return &jsonschema.Schema{Type: "array", Items: s.ref(t.Elem())}
	}
	name := strings.ToUpper(t.Name()[:1]) + t.Name()[1:]
	switch t {
	case reflect.TypeFor[spec.Status]():
		name = "VM"
	case reflect.TypeFor[image.View]():
		name = "Image"
	case reflect.TypeFor[taskStatus]():
		name = "Task"
	case reflect.TypeFor[changeEvent]():
		name = "Event"
	}
	if s.named[name] == nil {
		s.named[name] = s.of(t)
	}
	return &jsonschema.Schema{Ref: "#/components/schemas/" + name}
}

// response is like ref, and adds the warnings that a response may have beside its own fields.
func (s *schemas) response(t reflect.Type) *jsonschema.Schema {
	ref := s.ref(t)
	if object := s.named[path.Base(ref.Ref)]; object != nil {
		object.Properties[warningsField] = &jsonschema.Schema{
			Type: "array", Items: &jsonschema.Schema{Type: "string"}, Description: "problems that did not stop the request",
		}
	}
	return ref
}
