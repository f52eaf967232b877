package api

import (
	"encoding/json"
	"go/ast"
	"go/parser"
	"go/token"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"

	"cocoon-macos/test/harness"
)

// readDocument returns the document as a client reads it, with references that a validator can follow.
func readDocument(t *testing.T) (doc document) {
	t.Helper()
	text := string(harness.Must[[]byte](t)(Document()))
	harness.Check(t, json.Unmarshal([]byte(strings.ReplaceAll(text, "#/components/schemas/", "#/$defs/")), &doc))
	return doc
}

// payloads returns an endpoint's request body and its responses, each by a name for messages.
func (e endpoint) payloads() map[string]payload {
	all := map[string]payload{}
	if e.RequestBody != nil {
		all["request"] = *e.RequestBody
	}
	for status, response := range e.Responses {
		all["response "+status] = response
	}
	return all
}

// undescribed lists the properties in a schema, at any depth, that have no description.
func undescribed(place string, schema *jsonschema.Schema) (places []string) {
	if schema == nil {
		return nil
	}
	for _, name := range slices.Sorted(maps.Keys(schema.Properties)) {
		property := schema.Properties[name]
		if property.Description == "" {
			places = append(places, place+"."+name)
		}
		places = append(places, undescribed(place+"."+name, property)...)
	}
	return slices.Concat(places, undescribed(place+"[]", schema.Items), undescribed(place+".*", schema.AdditionalProperties))
}

func TestEveryFieldAndParameterHasADescription(t *testing.T) {
	doc := readDocument(t)
	var fields []string
	for name, schema := range doc.Components.Schemas {
		fields = append(fields, undescribed(name, schema)...)
	}
	for _, methods := range doc.Paths {
		for _, e := range methods {
			fields = append(fields, undescribedInEndpoint(t, e)...)
		}
	}
	slices.Sort(fields)
	for _, field := range fields {
		t.Errorf(`%s has no description: add a jsonschema:"..." tag to the Go field with that JSON name`, field)
	}
}

// undescribedInEndpoint lists what lacks a tag, and itself reports what is described in another way.
func undescribedInEndpoint(t *testing.T, e endpoint) (fields []string) {
	t.Helper()
	for _, p := range e.Parameters {
		switch {
		case p.Description != "":
		case p.In == "query":
			fields = append(fields, e.OperationID+"?"+p.Name)
		default:
			t.Errorf("the %s parameter %s of %s has no description: add it to aboutParameter in parameters.go", p.In, p.Name, e.OperationID)
		}
	}
	for name, described := range e.payloads() {
		for header, about := range described.Headers {
			if about.Description == "" {
				t.Errorf("the header %s of %s has no description: add it in openapi.go", header, e.OperationID)
			}
		}
		for _, body := range described.Content {
			fields = append(fields, undescribed(e.OperationID+" "+name, body.Schema)...)
		}
	}
	return fields
}

// A value that an enum lacks would make the types of a generated client lie.
func TestEveryEnumHasAllTheConstantsOfItsType(t *testing.T) {
	for goType, schema := range enums() {
		folder := filepath.Join(harness.Root(t), strings.TrimPrefix(goType.PkgPath(), "cocoon-macos/"))
		values := constantsOf(t, folder, goType.Name())
		if len(values) == 0 {
			t.Errorf("no constant of %s was found", goType)
		}
		for _, value := range values {
			if !slices.Contains(schema.Enum, any(value)) {
				t.Errorf("the enum of %s lacks %q: add it to the list that enums.go gives for that type", goType, value)
			}
		}
	}
}

// constantsOf returns the strings that a package declares as in `Name Type = "value"`.
func constantsOf(t *testing.T, folder, typeName string) (values []string) {
	t.Helper()
	for _, path := range harness.Must[[]string](t)(filepath.Glob(filepath.Join(folder, "*.go"))) {
		file := harness.Must[*ast.File](t)(parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution))
		for node := range ast.Preorder(file) {
			declared, ok := node.(*ast.ValueSpec)
			if !ok || len(declared.Values) != 1 {
				continue
			}
			name, isNamed := declared.Type.(*ast.Ident)
			literal, isLiteral := declared.Values[0].(*ast.BasicLit)
			if isNamed && isLiteral && name.Name == typeName {
				values = append(values, harness.Must[string](t)(strconv.Unquote(literal.Value)))
			}
		}
	}
	return values
}
