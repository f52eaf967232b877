package api

import (
	"reflect"
	"slices"

	"github.com/google/jsonschema-go/jsonschema"

	"cocoon-macos/internal/image"
	"cocoon-macos/internal/vm/spec"
)

// narrow fits the inferred schema of a result to what the server really sends.
//
// The library allows null for every slice and pointer, which a typed client would have to test for.
// But the server sends an empty list as [], and leaves an optional field out.
func (s *schemas) narrow(schema *jsonschema.Schema, t reflect.Type) {
	switch {
	case s.options.TypeSchemas[t] != nil:
	case t.Kind() == reflect.Struct:
		s.narrowFields(schema, t)
	case t.Kind() == reflect.Slice && schema.Items != nil:
		s.narrowValue(schema.Items, t.Elem())
	case t.Kind() == reflect.Map && schema.AdditionalProperties != nil:
		s.narrowValue(schema.AdditionalProperties, t.Elem())
	}
}

// narrowValue narrows the schema of a value that is never null, or replaces it with a reference.
func (s *schemas) narrowValue(schema *jsonschema.Schema, t reflect.Type) {
	t = pointee(t)
	if sharedName(t) != "" {
		*schema = jsonschema.Schema{Ref: s.resultRef(t).Ref, Description: schema.Description}
		return
	}
	forbidNull(schema)
	s.narrow(schema, t)
}

func (s *schemas) narrowFields(object *jsonschema.Schema, t reflect.Type) {
	for field := range t.Fields() {
		name := jsonName(field)
		property := object.Properties[name]
		switch {
		case field.Anonymous:
			s.narrowFields(object, pointee(field.Type))
		case property == nil: // it is not sent
		case field.Type.Kind() == reflect.Pointer && slices.Contains(object.Required, name):
			s.narrow(property, field.Type.Elem())
		default:
			s.narrowValue(property, field.Type)
		}
	}
	switch t {
	case reflect.TypeFor[spec.Status]():
		describeShownSettings(object)
		allowUnknown(object.Properties["net_mode"])
		allowUnknown(object.Properties["accel"])
	case reflect.TypeFor[image.Defaults]():
		describeShownSettings(object)
	}
}

// allowUnknown adds the empty text to the values of a VM's setting.
func allowUnknown(setting *jsonschema.Schema) {
	setting.Enum = append(slices.Clone(setting.Enum), "")
	setting.Description += "; empty if the VM's record cannot be read"
}

func forbidNull(schema *jsonschema.Schema) {
	types := slices.DeleteFunc(slices.Clone(schema.Types), func(name string) bool { return name == "null" })
	schema.Types = types
	if len(types) == 1 {
		schema.Type = types[0]
		schema.Types = nil
	}
	if i := slices.Index(schema.Enum, nil); i >= 0 {
		schema.Enum = slices.Delete(slices.Clone(schema.Enum), i, i+1)
	}
}
