package api

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"reflect"
	"strconv"
	"strings"
	"time"

	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/plaintext"
	"cocoon-macos/internal/size"
	"cocoon-macos/internal/vm"
)

// decode reads an operation's input. Nothing is accepted and ignored.
func decode[In any](x *exchange) (in In, err error) {
	if !x.op.takesJSON(x.r.Method) {
		if x.op.upload == "" && x.r.ContentLength > 0 {
			return in, fault.Invalid.Errorf("a %s takes no body; put its parameters in the query", x.r.Method)
		}
		return decodeQuery[In](x.r.URL.RawQuery)
	}
	if x.r.URL.RawQuery != "" {
		return in, fault.Invalid.Errorf("this route takes no query; put its parameters in a JSON body")
	}
	limit := int64(maxBody)
	if x.op.open {
		limit = maxOpenBody
	}
	var body []byte
	if x.r.ContentLength <= limit {
		body, err = io.ReadAll(io.LimitReader(x.r.Body, limit+1))
	}
	switch {
	case max(x.r.ContentLength, int64(len(body))) > limit:
		return in, refuse(http.StatusRequestEntityTooLarge, "the body is over the limit of %s", size.Format(limit))
	case err != nil:
		return in, fault.Invalid.Errorf("the body did not arrive whole within %s: %w", requestTimeout, err)
	}
	return decodeJSON[In](body)
}

func decodeJSON[In any](body []byte) (in In, err error) {
	if body = bytes.TrimSpace(plaintext.Decode(body)); len(body) == 0 {
		return in, nil
	}
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.DisallowUnknownFields()
	err = decoder.Decode(&in)
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		field := mismatch.Field[strings.LastIndexByte(mismatch.Field, '.')+1:]
		return in, fault.Invalid.Errorf("%s must be %s", cmp.Or(field, "the body"), inWords(mismatch.Type))
	}
	switch {
	case err != nil && strings.HasPrefix(err.Error(), "json: unknown field "):
		return in, fault.Invalid.Errorf("this route has no field %.80s; /v1/openapi.json lists its fields", strings.TrimPrefix(err.Error(), "json: unknown field "))
	case err != nil:
		return in, fault.Invalid.Errorf("the body is not valid JSON: %w", err)
	case decoder.InputOffset() < int64(len(body)):
		return in, fault.Invalid.Errorf("the body holds more than one JSON value")
	}
	return in, nil
}

func inWords(t reflect.Type) string {
	switch t.Kind() {
	case reflect.Bool:
		return "true or false"
	case reflect.Int:
		return "a whole number"
	case reflect.Slice:
		if t == reflect.TypeFor[[]byte]() {
			return "a string of base64"
		}
		return "an array"
	case reflect.Struct:
		return "an object"
	}
	if t == reflect.TypeFor[scalar]() {
		return "a string or a number"
	}
	return "a string"
}

// decodeQuery fills a struct of strings, booleans and whole numbers by their JSON names.
func decodeQuery[In any](query string) (in In, err error) {
	values, err := url.ParseQuery(query)
	if err != nil {
		return in, fault.Invalid.Errorf("the query is not valid: %w", err)
	}
	for field, value := range reflect.ValueOf(&in).Elem().Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		if len(values[name]) > 1 {
			return in, fault.Invalid.Errorf("%s is given twice", name)
		}
		if values.Has(name) && !setParameter(value, values.Get(name)) {
			return in, fault.Invalid.Errorf("%s must be %s", name, inWords(field.Type))
		}
		values.Del(name)
	}
	for name := range values {
		return in, fault.Invalid.Errorf("this route has no parameter %.80q; /v1/openapi.json lists its parameters", name)
	}
	return in, nil
}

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

// scalar is a size, a port or a time, written as for the CLI's flag or as a JSON number.
type scalar string

func (s *scalar) UnmarshalJSON(data []byte) error {
	var number json.Number
	if json.Unmarshal(data, (*string)(s)) == nil {
		return nil
	}
	if json.Unmarshal(data, &number) != nil {
		return &json.UnmarshalTypeError{Type: reflect.TypeFor[scalar]()}
	}
	*s = scalar(number)
	return nil
}

// optional parses a field that was given, and is nil for one that was not.
func optional[T any](field string, s scalar, parse func(string) (T, error)) (*T, error) {
	if s == "" {
		return nil, nil
	}
	value, err := parse(string(s))
	if err != nil {
		return nil, fault.Invalid.Errorf("%s: %w", field, err)
	}
	return &value, nil
}

// duration parses a field that holds a time.
func (s scalar) duration(field string, preset time.Duration) (time.Duration, error) {
	given, err := optional(field, s, vm.ParseTimeout)
	return *cmp.Or(given, &preset), err
}
