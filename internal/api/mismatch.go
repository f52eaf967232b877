package api

import (
	"encoding/json"
	"reflect"
	"strings"

	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/vocab"
)

// typeError names the field of a JSON body that does not fit type t, and what it must be. It returns nil if all fit.
// The error of encoding/json would not do: for a bad item of a list, it gives the list's name with the item's type.
func typeError(body json.RawMessage, t reflect.Type) error {
	path, wanted := findMismatch(body, t)
	switch {
	case wanted == nil:
		return nil
	case len(path) == 0:
		return fault.Invalid.Errorf("the body must be an object")
	case len(path) == 1:
		return fault.Invalid.Errorf("%s must be %s", vocab.Field(path[0]), describeType(wanted))
	}
	return fault.Invalid.Errorf("%s.%s must be %s", vocab.Field(path[0]), strings.Join(path[1:], "."), describeType(wanted))
}

// findMismatch returns the path and the type of the innermost field that does not fit, or a nil type.
func findMismatch(value json.RawMessage, t reflect.Type) (path []string, wanted reflect.Type) {
	if json.Unmarshal(value, reflect.New(t).Interface()) == nil {
		return nil, nil
	}
	t = pointee(t)
	var object map[string]json.RawMessage
	if t.Kind() != reflect.Struct || json.Unmarshal(value, &object) != nil {
		return nil, t
	}
	for _, field := range reflect.VisibleFields(t) {
		name := jsonName(field)
		for key, member := range object {
			if name == "" || !strings.EqualFold(key, name) {
				continue
			}
			if path, wanted := findMismatch(member, field.Type); wanted != nil {
				return append([]string{name}, path...), wanted
			}
		}
	}
	return nil, nil
}

func jsonName(field reflect.StructField) string {
	name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
	return name
}

func pointee(t reflect.Type) reflect.Type {
	if t.Kind() == reflect.Pointer {
		return t.Elem()
	}
	return t
}

// describeType names the JSON value that a Go type takes, for an error message.
func describeType(t reflect.Type) string {
	one, _ := typeWords(t)
	return one
}

// typeWords names one value of a type, and several.
func typeWords(t reflect.Type) (one, several string) {
	t = pointee(t)
	zero := reflect.Zero(t)
	switch {
	case t == reflect.TypeFor[durationText]():
		return "a string or a number", "strings or numbers"
	case t == reflect.TypeFor[[]byte]():
		return "a string of base64", "strings of base64"
	case t.Kind() == reflect.Bool:
		return "true or false", "booleans"
	case zero.CanInt(), zero.CanUint():
		return "a whole number", "whole numbers"
	case zero.CanFloat():
		return "a number", "numbers"
	case t.Kind() == reflect.Slice:
		_, items := typeWords(t.Elem())
		return "an array of " + items, "arrays"
	case t.Kind() == reflect.Map:
		_, values := typeWords(t.Elem())
		return "an object of " + values, "objects"
	case t.Kind() == reflect.Struct:
		return "an object", "objects"
	}
	return "a string", "strings"
}
