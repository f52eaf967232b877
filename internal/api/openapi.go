package api

import (
	"encoding/json"
	"fmt"
	"net/http"
	"reflect"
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
		Description string                `json:"description"`
		Tags        []string              `json:"tags"`
		Security    []map[string][]string `json:"security,omitzero"`
		Parameters  []parameter           `json:"parameters,omitempty"`
		RequestBody *payload              `json:"requestBody,omitempty"`
		Responses   map[string]payload    `json:"responses"`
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
		Schema   *jsonschema.Schema      `json:"schema,omitempty"`
		Example  any                     `json:"example,omitempty"`
		Examples map[string]namedExample `json:"examples,omitempty"`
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
	examples := allExamples()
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
		e, err := rt.describe(types, method, path, examples[rt.id])
		if err != nil {
			return nil, err
		}
		doc.Paths[path][strings.ToLower(method)] = e
	}
	if types.err != nil {
		return nil, types.err
	}
	return json.MarshalIndent(doc, "", "  ")
}

func (rt route) describe(types *schemas, method, path string, example routeExample) (endpoint, error) {
	// The tag is the first word of the id: vm, image, task or host.
	group := rt.id[:strings.IndexFunc(rt.id, func(r rune) bool { return r < 'a' })]
	e := endpoint{
		OperationID: rt.id, Summary: rt.summary, Tags: []string{group},
		Parameters:  pathAndHeaderParameters(path, rt.op.headers),
		RequestBody: rt.op.describeBody(types, method, example),
		Responses: map[string]payload{
			strconv.Itoa(rt.op.status): rt.op.describeResponse(types, example),
			"default":                  commonResponse(types, "An error", missingVM()),
		},
	}
	if rt.op.mayBeTask {
		e.Responses[strconv.Itoa(http.StatusAccepted)] = commonResponse(types, "A task, for a request with `Prefer: "+respondAsync+"`", runningTask())
	}
	if rt.op.public {
		e.Security = []map[string][]string{}
	}
	if !rt.op.takesJSON(method) && rt.op.upload != formType {
		fields, err := example.fields()
		if err != nil {
			return e, fmt.Errorf("the example of %s: %w", rt.id, err)
		}
		e.Parameters = append(e.Parameters, queryParameters(types.ofRequest(rt.op.in), fields)...)
	}
	e.Description = "Example: `" + exampleRequestLine(method, path, e.Parameters) + "`"
	return e, nil
}

// describeBody returns nil for an operation that takes no body.
func (op operation) describeBody(types *schemas, method string, example routeExample) *payload {
	body := &payload{Required: true, Content: map[string]content{}}
	switch in := types.ofRequest(op.in); {
	case op.upload != "":
		body.Content[op.upload] = content{}
	case op.takesJSON(method) && len(in.Properties) > 0:
		body.Required = len(in.Required) > 0
		body.Content[jsonType] = content{Schema: types.requestRef(op.in), Example: example.body()}
	default:
		return nil
	}
	if op.describeForm != nil {
		body.Content[formType] = op.describeForm(types.requestRef(op.in), example)
	}
	return body
}

// commonResponse describes a response that many routes have. Its example stands once, in its named schema.
func commonResponse[T any](types *schemas, description string, example T) payload {
	ref := types.resultRef(reflect.TypeFor[T]())
	types.target(ref).Examples = []any{example}
	return payload{Description: description, Headers: responseHeaders(), Content: map[string]content{jsonType: {Schema: ref}}}
}

// responseHeaders describes the headers that any response may have.
func responseHeaders() map[string]responseHeader {
	return map[string]responseHeader{warningHeader: {
		Description: fmt.Sprintf("Percent-encoded, once for each of the first %d warnings before the response began; each is cut to %d bytes", maxHeaderWarnings, maxHeaderBytes),
		Schema:      &jsonschema.Schema{Type: "string"},
	}}
}

func (op operation) describeResponse(types *schemas, example routeExample) payload {
	response := payload{Description: http.StatusText(op.status), Headers: responseHeaders(), Content: map[string]content{}}
	if op.hasETag {
		response.Headers[etagHeader] = responseHeader{Description: "Its id in quotes, for " + ifMatchHeader, Schema: &jsonschema.Schema{Type: "string"}}
	}
	if op.status == http.StatusNoContent || op.status == http.StatusSwitchingProtocols {
		return response
	}
	for _, media := range op.media {
		described := content{Example: example.result}
		switch {
		case media == linesType:
			response.Description += ". As " + linesType + ", each line fits the schema, and the last holds the result or the error"
			described = content{Schema: lineSchema(types, op.out), Examples: example.lines()}
		case media == eventsType:
			response.Description += ". The data of each event fits the schema"
			described.Schema = types.resultRef(op.out)
		case op.out != nil:
			described.Schema = types.response(op.out)
		}
		response.Content[media] = described
	}
	return response
}

// lineSchema describes a line of a stream that ends with a result of this type.
func lineSchema(types *schemas, result reflect.Type) *jsonschema.Schema {
	schema := types.ofResult(reflect.TypeFor[line[none]]())
	typed := types.resultRef(result)
	typed.Description = schema.Properties["result"].Description
	schema.Properties["result"] = typed
	return schema
}
