package api

import (
	"bytes"
	"cmp"
	"encoding/json"
	"net/url"
	"reflect"
	"strconv"
	"strings"

	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/vm/spec"
	"cocoon-macos/internal/vocab"
)

// decode reads an operation's input. Anything that the operation would not use is an error.
func decode[In any](c *call) (in In, err error) {
	if !c.op.takesJSON(c.r.Method) {
		if c.op.upload == "" && c.r.ContentLength > 0 {
			return in, fault.Invalid.Errorf("a %s takes no body; put its parameters in the query", c.r.Method)
		}
		return decodeQuery[In](c.r.URL.RawQuery)
	}
	if c.r.URL.RawQuery != "" {
		return in, fault.Invalid.Errorf("this route takes no query; put its parameters in a JSON body")
	}
	body, release, err := readBody(c)
	if err != nil {
		return in, err
	}
	defer release()
	return decodeJSON[In](body)
}

func decodeJSON[In any](body []byte) (in In, err error) {
	err = fillFromJSON(reflect.ValueOf(&in), body)
	return in, err
}

// fillFromJSON fills the struct that request points to.
func fillFromJSON(request reflect.Value, body []byte) (err error) {
	body = bytes.TrimSpace(body)
	if len(body) == 0 {
		return nil
	}
	if carrier, ok := reflect.TypeAssert[settingsCarrier](request); ok {
		body, err = takeSettings(body, carrier)
		if err != nil {
			return err
		}
	}
	return decodeStrictly(body, request)
}

// takeSettings gives a request its settings, and returns the body without them.
func takeSettings(body []byte, request settingsCarrier) ([]byte, error) {
	var object spec.Object
	if err := decodeStrictly(body, reflect.ValueOf(&object)); err != nil {
		return nil, err
	}
	change, err := object.TakeChange(request.offered())
	if err != nil {
		return nil, err
	}
	request.receive(change)
	return json.Marshal(object)
}

// decodeStrictly decodes one JSON value that has no unknown field, into what a pointer points to.
func decodeStrictly(body []byte, pointer reflect.Value) error {
	const unknownField = "json: unknown field "
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(pointer.Interface())
	if err != nil && json.Valid(body) {
		if mismatch := typeError(body, pointer.Type().Elem()); mismatch != nil {
			return mismatch
		}
	}
	switch {
	case err != nil && strings.HasPrefix(err.Error(), unknownField):
		return fault.Invalid.Errorf("this route has no field %.80s; /v1/openapi.json lists its fields", strings.TrimPrefix(err.Error(), unknownField))
	case err != nil:
		return fault.Invalid.Errorf("the body is not valid JSON: %w", err)
	case decoder.InputOffset() < int64(len(body)):
		return fault.Invalid.Errorf("the body holds more than one JSON value")
	}
	return nil
}

func decodeQuery[In any](query string) (in In, err error) {
	err = fillFromQuery(reflect.ValueOf(&in), query)
	return in, err
}

// fillFromQuery fills the struct that request points to, by the JSON names of its fields.
// These are strings, booleans and whole numbers, or a list of strings for a parameter that may be repeated.
func fillFromQuery(request reflect.Value, query string) error {
	values, err := url.ParseQuery(query)
	if err != nil {
		return fault.Invalid.Errorf("the query is not valid: %w", err)
	}
	for field, value := range request.Elem().Fields() {
		name := jsonName(field)
		if field.Type == reflect.TypeFor[[]string]() {
			value.Set(reflect.ValueOf(values[name]))
			values.Del(name)
			continue
		}
		if len(values[name]) > 1 {
			return fault.Invalid.Errorf("%s is given twice", vocab.Field(name))
		}
		if values.Has(name) && !setParameter(value, values.Get(name)) {
			return fault.Invalid.Errorf("%s must be %s", vocab.Field(name), describeType(field.Type))
		}
		values.Del(name)
	}
	for name := range values {
		return fault.Invalid.Errorf("this route has no parameter %.80q; /v1/openapi.json lists its parameters", name)
	}
	return nil
}

// setParameter parses text into a field, and reports whether it was valid.
func setParameter(field reflect.Value, text string) bool {
	switch field.Kind() {
	case reflect.Bool:
		on, err := strconv.ParseBool(cmp.Or(text, "true"))
		field.SetBool(on)
		return err == nil
	case reflect.Int:
		number, err := strconv.Atoi(text)
		field.SetInt(int64(number))
		return err == nil
	}
	field.SetString(text)
	return true
}
