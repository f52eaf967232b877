package api

import (
	"encoding/json"
	"fmt"
	"net/url"
	"strings"
)

// routeExample is one use of a route. examples.go has one for each.
type routeExample struct {
	request string     // its fields as a JSON object, whether they go in the body or in the query
	form    string     // the same, for the first part of a form
	line    line[none] // for a stream, a line before the last
	result  any        // a value of the handler's result type, or a response's text
}

// namedExample is an Example Object of OpenAPI.
type namedExample struct {
	Summary string `json:"summary"`
	Value   any    `json:"value"`
}

// fields returns the fields of the example's request.
func (e routeExample) fields() (fields map[string]json.RawMessage, err error) {
	if e.request == "" {
		return nil, nil
	}
	err = json.Unmarshal([]byte(e.request), &fields)
	return fields, err
}

// body returns the example's JSON body, or nil if it has none.
func (e routeExample) body() any {
	if e.request == "" {
		return nil
	}
	return json.RawMessage(e.request)
}

// parts returns the example as a form, with its JSON in one part and a tar in another. It returns nil if there is no such example.
func (e routeExample) parts(jsonPart, tarPart string) any {
	if e.form == "" {
		return nil
	}
	return map[string]json.RawMessage{jsonPart: json.RawMessage(e.form), tarPart: json.RawMessage(`"(the bytes of a tar)"`)}
}

// lines returns the example as the lines of a stream.
func (e routeExample) lines() map[string]namedExample {
	if e.result == nil {
		return nil
	}
	return map[string]namedExample{
		"earlier": {"A line before the last", e.line},
		"last":    {"The last line", line[any]{Result: &e.result}},
	}
}

// exampleTexts returns a parameter's example as a URL has it. A list gives one text for each item.
func (p parameter) exampleTexts() (texts []string) {
	if json.Unmarshal(p.Example, &texts) == nil {
		return texts
	}
	return []string{strings.Trim(string(p.Example), `"`)}
}

// exampleRequestLine returns a route's method and path with the examples of its parameters filled in.
// It is all that can be shown of a route that moves only bytes.
func exampleRequestLine(method, path string, parameters []parameter) string {
	query := url.Values{}
	for _, p := range parameters {
		switch {
		case p.In == "path":
			path = strings.ReplaceAll(path, "{"+p.Name+"}", p.exampleTexts()[0])
		case p.In == "query" && p.Example != nil:
			query[p.Name] = p.exampleTexts()
		}
	}
	return fmt.Sprint(method, " ", &url.URL{Path: path, RawQuery: query.Encode()})
}
