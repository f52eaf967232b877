package api

import (
	"encoding/json"
	"fmt"
	"net/http"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"
)

// The parts of OpenAPI 3.1 that we use.
type (
	document struct {
		OpenAPI    string                         `json:"openapi"`
		Info       documentInfo                   `json:"info"`
		Servers    []documentServer               `json:"servers"`
		Security   []map[string][]string          `json:"security"`
		Paths      map[string]map[string]endpoint `json:"paths"`
		Components components                     `json:"components"`
	}
	documentInfo struct {
		Title   string `json:"title"`
		Version string `json:"version"`
	}
	documentServer struct {
		URL string `json:"url"`
	}
	components struct {
		Schemas         map[string]*jsonschema.Schema `json:"schemas"`
		SecuritySchemes map[string]securityScheme     `json:"securitySchemes"`
	}
	securityScheme struct {
		Type   string `json:"type"`
		Scheme string `json:"scheme"`
	}
	endpoint struct {
		OperationID string                `json:"operationId"`
		Summary     string                `json:"summary"`
		Tags        []string              `json:"tags"`
		Security    []map[string][]string `json:"security,omitzero"`
		Parameters  []parameter           `json:"parameters,omitempty"`
		RequestBody *payload              `json:"requestBody,omitempty"`
		Responses   map[string]payload    `json:"responses"`
	}
	parameter struct {
		Name     string             `json:"name"`
		In       string             `json:"in"`
		Required bool               `json:"required,omitempty"`
		Schema   *jsonschema.Schema `json:"schema"`
	}
	payload struct {
		Description string                    `json:"description,omitempty"`
		Required    bool                      `json:"required,omitempty"`
		Headers     map[string]responseHeader `json:"headers,omitempty"`
		Content     map[string]content        `json:"content,omitempty"`
	}
	responseHeader struct {
		Description string             `json:"description"`
		Schema      *jsonschema.Schema `json:"schema"`
	}
	content struct {
		Schema *jsonschema.Schema `json:"schema,omitempty"`
	}
)

func (s *Server) openAPI(c *call, _ none) error {
	text, err := s.document()
	if err != nil {
		return err
	}
	return c.writeBody(text)
}

// describe makes the OpenAPI document from the routes and the types of their handlers.
func describe(routes []route, version string) ([]byte, error) {
	const scheme = "token"
	types := newSchemas()
	doc := document{
		OpenAPI: "3.1.0", Info: documentInfo{"cocoon-macos", version}, Servers: []documentServer{{"../"}},
		Security: []map[string][]string{{scheme: {}}}, Paths: map[string]map[string]endpoint{},
		Components: components{types.named, map[string]securityScheme{scheme: {"http", "bearer"}}},
	}
	for _, rt := range routes {
		method, path, _ := strings.Cut(strings.ReplaceAll(rt.pattern, "...", ""), " ")
		if doc.Paths[path] == nil {
			doc.Paths[path] = map[string]endpoint{}
		}
		doc.Paths[path][strings.ToLower(method)] = rt.describe(types, method, path)
	}
	if types.err != nil {
		return nil, types.err
	}
	return json.MarshalIndent(doc, "", "  ")
}

func (rt route) describe(types *schemas, method, path string) endpoint {
	// The tag is the first word of the id: vm, image, task or host.
	group := rt.id[:strings.IndexFunc(rt.id, func(r rune) bool { return r < 'a' })]
	e := endpoint{OperationID: rt.id, Summary: rt.summary, Tags: []string{group}, Responses: map[string]payload{
		strconv.Itoa(rt.op.status): rt.op.describeResponse(types),
		"default":                  {Description: "An error", Headers: responseHeaders(), Content: map[string]content{jsonType: {types.ref(reflect.TypeFor[errorBody]())}}},
	}}
	if rt.op.mayBeTask {
		e.Responses[strconv.Itoa(http.StatusAccepted)] = payload{
			Description: "A task, for a request with `Prefer: " + respondAsync + "`",
			Headers:     responseHeaders(),
			Content:     map[string]content{jsonType: {types.ref(reflect.TypeFor[taskStatus]())}},
		}
	}
	if rt.op.public {
		e.Security = []map[string][]string{}
	}
	for _, match := range regexp.MustCompile(`\{(\w+)\}`).FindAllStringSubmatch(path, -1) {
		e.Parameters = append(e.Parameters, parameter{match[1], "path", true, &jsonschema.Schema{Type: "string"}})
	}
	for _, name := range rt.op.headers {
		e.Parameters = append(e.Parameters, parameter{name, "header", false, &jsonschema.Schema{Type: "string"}})
	}
	in := types.of(rt.op.in)
	switch {
	case rt.op.upload == formType:
		e.RequestBody = &payload{Required: true, Content: map[string]content{formType: {rt.op.describeForm(types.ref(rt.op.in))}}}
		return e
	case !rt.op.takesJSON(method):
		for _, name := range in.PropertyOrder {
			e.Parameters = append(e.Parameters, parameter{name, "query", slices.Contains(in.Required, name), in.Properties[name]})
		}
	case len(in.Properties) > 0:
		e.RequestBody = &payload{Required: len(in.Required) > 0, Content: map[string]content{jsonType: {types.ref(rt.op.in)}}}
	}
	if rt.op.describeForm != nil {
		e.RequestBody.Content[formType] = content{rt.op.describeForm(types.ref(rt.op.in))}
	}
	if rt.op.upload != "" {
		e.RequestBody = &payload{Required: true, Content: map[string]content{rt.op.upload: {}}}
	}
	return e
}

// responseHeaders describes the headers that any response may have.
func responseHeaders() map[string]responseHeader {
	return map[string]responseHeader{warningHeader: {
		Description: fmt.Sprintf("Percent-encoded, once for each of the first %d warnings before the response began; each is cut to %d bytes", maxHeaderWarnings, maxHeaderBytes),
		Schema:      &jsonschema.Schema{Type: "string"},
	}}
}

func (op operation) describeResponse(types *schemas) payload {
	response := payload{Description: http.StatusText(op.status), Headers: responseHeaders(), Content: map[string]content{}}
	if op.hasETag {
		response.Headers[etagHeader] = responseHeader{Description: "Its id in quotes, for " + ifMatchHeader, Schema: &jsonschema.Schema{Type: "string"}}
	}
	if op.status == http.StatusNoContent || op.status == http.StatusSwitchingProtocols {
		return response
	}
	for _, media := range op.media {
		var schema *jsonschema.Schema
		switch {
		case media == linesType:
			response.Description += ". As " + linesType + ", each line fits the schema, and the last holds the result or the error"
			schema = types.of(reflect.TypeFor[line[none]]())
			schema.Properties["result"] = types.ref(op.out)
		case media == eventsType:
			response.Description += ". The data of each event fits the schema"
			schema = types.ref(op.out)
		case op.out != nil:
			schema = types.response(op.out)
		}
		response.Content[media] = content{schema}
	}
	return response
}
