package api

import (
	"encoding/json"
	"regexp"
	"slices"

	"github.com/google/jsonschema-go/jsonschema"
)

// parameter is a value in a request's path, query or headers, as OpenAPI describes it.
type parameter struct {
	Name        string             `json:"name"`
	In          string             `json:"in"`
	Description string             `json:"description"`
	Required    bool               `json:"required,omitempty"`
	Schema      *jsonschema.Schema `json:"schema"`
	Example     json.RawMessage    `json:"example,omitempty"`
}

// aboutParameter describes a wildcard of a path, or a request's header, for every route that has it.
func aboutParameter(name string) (description, example string) {
	switch name {
	case "name":
		return "the VM's name", exampleName
	case "tag":
		return "the snapshot's name", exampleTag
	case "ref":
		return "the image's name as it is, a URL percent-encoded, or the start of the image's id", exampleImageName
	case "id":
		return "the task's id", exampleTaskID
	case ifMatchHeader:
		return "the ETag of the VM or the image; if another one has taken the name, the request fails with 412 and changes nothing", ""
	case ifNoneMatchHeader:
		return "with *, the request fails with 412 rather than replace an image of that name", "*"
	case preferHeader:
		return "with " + respondAsync + ", the answer is 202 with a task, and the work goes on without the connection", respondAsync
	}
	return "", ""
}

func textParameter(name, in string) parameter {
	description, example := aboutParameter(name)
	p := parameter{Name: name, In: in, Description: description, Required: in == "path", Schema: &jsonschema.Schema{Type: "string"}}
	if example != "" {
		p.Example, _ = json.Marshal(example) // any string can be written
	}
	return p
}

// pathAndHeaderParameters describes the wildcards of a path, and the headers that an operation reads.
func pathAndHeaderParameters(path string, headers []string) (parameters []parameter) {
	for _, match := range regexp.MustCompile(`\{(\w+)\}`).FindAllStringSubmatch(path, -1) {
		parameters = append(parameters, textParameter(match[1], "path"))
	}
	for _, name := range headers {
		parameters = append(parameters, textParameter(name, "header"))
	}
	return parameters
}

// queryParameters describes each field of a request as a parameter, with its value in the example.
func queryParameters(request *jsonschema.Schema, example map[string]json.RawMessage) (parameters []parameter) {
	for _, name := range request.PropertyOrder {
		schema := request.Properties[name]
		forbidNull(schema) // a query has no way to write it
		parameters = append(parameters, parameter{
			Name: name, In: "query", Description: schema.Description,
			Required: slices.Contains(request.Required, name), Schema: schema, Example: example[name],
		})
		schema.Description = ""
	}
	return parameters
}
