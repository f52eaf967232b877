package main

import (
	"encoding/json"
	"maps"
	"net/http"
	"path"
	"slices"
	"strconv"
	"strings"

	"cocoon-macos/internal/api"
	"cocoon-macos/internal/vm/spec"
)

const (
	jsonType  = "application/json"
	linesType = "application/x-ndjson"
)

// The parts of the OpenAPI document that the list of routes shows.
type (
	document struct {
		Paths      map[string]map[string]endpoint `json:"paths"`
		Components struct {
			Schemas map[string]schema `json:"schemas"`
		} `json:"components"`
	}
	endpoint struct {
		Summary     string             `json:"summary"`
		Parameters  []parameter        `json:"parameters"`
		RequestBody payload            `json:"requestBody"`
		Responses   map[string]payload `json:"responses"`
	}
	parameter struct {
		Name string `json:"name"`
		In   string `json:"in"`
	}
	payload struct {
		Content map[string]content `json:"content"`
	}
	content struct {
		Schema schema `json:"schema"`
	}
	schema struct {
		Ref        string            `json:"$ref"`
		Items      *schema           `json:"items"`
		Properties map[string]schema `json:"properties"`
	}
)

func renderRoutes() (string, error) {
	text, err := api.Document()
	if err != nil {
		return "", err
	}
	var doc document
	if err := json.Unmarshal(text, &doc); err != nil {
		return "", err
	}
	t := newTable("Route", "Does", "Takes", "Gives")
	for _, route := range slices.Sorted(maps.Keys(doc.Paths)) {
		for _, method := range slices.Sorted(maps.Keys(doc.Paths[route])) {
			e := doc.Paths[route][method]
			t.row(code(strings.ToUpper(method)+" "+route), prose(e.Summary), doc.takes(e), doc.gives(e))
		}
	}
	return t.String(), nil
}

// fields returns the sorted names of an object's fields, apart from the warnings that any answer may have.
func (d document) fields(s schema) []string {
	if s.Ref != "" {
		s = d.Components.Schemas[path.Base(s.Ref)]
	}
	return without(slices.Sorted(maps.Keys(s.Properties)), []string{"warnings"})
}

func (d document) takes(e endpoint) string {
	var query []string
	for _, p := range e.Parameters {
		if p.In == "query" {
			query = append(query, "?"+p.Name)
		}
	}
	parts := []string{codeList(query)}
	for _, media := range slices.Sorted(maps.Keys(e.RequestBody.Content)) {
		if media == jsonType {
			parts = append(parts, describeRequest(d.fields(e.RequestBody.Content[media].Schema)))
		} else {
			parts = append(parts, "a body of "+code(media))
		}
	}
	return joinParts("; ", parts...)
}

// describeRequest lists the fields of a JSON body, with one link in place of the settings.
func describeRequest(fields []string) string {
	if len(without(settingNames(spec.Changeable()), fields)) > 0 {
		return codeList(fields)
	}
	others := without(fields, settingNames(spec.Settings()))
	return joinParts(", ", settingsLink, codeList(others))
}

func settingNames(settings []spec.Setting) []string {
	var names []string
	for _, setting := range settings {
		names = append(names, string(setting.Describe().Name))
	}
	return names
}

func (d document) gives(e endpoint) string {
	for status, answer := range e.Responses { // there is one beside the error and the task
		switch status {
		case "default", strconv.Itoa(http.StatusAccepted):
		case strconv.Itoa(http.StatusSwitchingProtocols):
			return "a WebSocket"
		default:
			return d.describeAnswer(answer)
		}
	}
	return ""
}

func (d document) describeAnswer(answer payload) string {
	if lines, streams := answer.Content[linesType]; streams {
		return d.describeValue(lines.Schema.Properties["result"]) + "; [streams](#streams)"
	}
	if body := answer.Content[jsonType].Schema; body.Ref != "" || body.Items != nil {
		return d.describeValue(body)
	}
	return codeList(slices.Sorted(maps.Keys(answer.Content)))
}

// describeValue names a VM or an image, and lists the fields of any other object.
func (d document) describeValue(s schema) string {
	if s.Items != nil {
		return "a list; each: " + d.describeValue(*s.Items)
	}
	fields := d.fields(s)
	for _, name := range []string{"VM", "Image", "Task"} {
		known := d.fields(d.Components.Schemas[name])
		if len(without(known, fields)) == 0 {
			return joinParts(" with ", name, codeList(without(fields, known)))
		}
	}
	return codeList(fields)
}

// without returns the names that are not among the unwanted ones.
func without(names, unwanted []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return slices.Contains(unwanted, name) })
}
