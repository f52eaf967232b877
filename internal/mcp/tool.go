package mcp

import (
	"context"
	"encoding/json"
	"maps"
	"strings"
	"time"

	"github.com/google/jsonschema-go/jsonschema"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"cocoon-macos/internal/event"
	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/vocab"
)

// reply is what a tool shows the agent. It is shown beside an error too.
type reply []sdk.Content

func textReply(text string) reply { return reply{&sdk.TextContent{Text: text}} }

// jsonReply keeps a guest's text apart from ours, so that neither can pass for the other.
func jsonReply[T any](value T) (reply, error) {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return nil, err
	}
	return textReply(strings.TrimSuffix(text.String(), "\n")), nil
}

// target is the part of a tool's input that names a VM.
type target struct {
	VM string `json:"vm,omitempty" jsonschema:"The VM's name, from vm_list or vm_create. May be left out if there is only one."`
}

// What a tool does to its VM. A client may ask its user before a call that destroys.
func reads() *sdk.ToolAnnotations    { return &sdk.ToolAnnotations{ReadOnlyHint: true} }
func adds() *sdk.ToolAnnotations     { return &sdk.ToolAnnotations{DestructiveHint: new(false)} }
func destroys() *sdk.ToolAnnotations { return &sdk.ToolAnnotations{DestructiveHint: new(true)} }

// schemaOf returns the schema of an input, for a tool that adds to it.
func schemaOf[In any]() *jsonschema.Schema {
	schema, err := jsonschema.For[In](nil)
	if err != nil {
		panic(err) // the types are fixed, and every test of a tool gets here
	}
	// The library lets pointers and slices be null. Some models' APIs refuse a field with two types.
	for _, field := range schema.Properties {
		for ; field != nil; field = field.Items {
			if len(field.Types) == 2 {
				field.Type = field.Types[1]
				field.Types = nil
			}
		}
	}
	return schema
}

// dropNulls takes an argument that is null for one that is left out, which is what a model means by it.
func dropNulls(next sdk.MethodHandler) sdk.MethodHandler {
	return func(ctx context.Context, method string, request sdk.Request) (sdk.Result, error) {
		call, isCall := request.(*sdk.CallToolRequest)
		var arguments map[string]json.RawMessage
		if !isCall || call.Params == nil || json.Unmarshal(call.Params.Arguments, &arguments) != nil {
			return next(ctx, method, request) // the SDK says what is wrong
		}
		maps.DeleteFunc(arguments, func(_ string, value json.RawMessage) bool { return string(value) == "null" })
		kept, err := json.Marshal(arguments)
		if err != nil {
			return nil, err
		}
		call.Params.Arguments = kept
		return next(ctx, method, request)
	}
}

// addTool offers a tool. The SDK checks each call's arguments against the schema of In.
func addTool[In any](s *server, protocol *sdk.Server, tool *sdk.Tool, run func(context.Context, In) (reply, error)) {
	if tool.InputSchema == nil {
		tool.InputSchema = schemaOf[In]()
	}
	sdk.AddTool(protocol, tool, func(ctx context.Context, request *sdk.CallToolRequest, in In) (*sdk.CallToolResult, any, error) {
		return s.call(ctx, request, func(ctx context.Context) (reply, error) { return run(ctx, in) }), nil, nil
	})
}

// call does the work of one call. A failure is a result that the model can read, and never an error of the protocol.
func (s *server) call(ctx context.Context, request *sdk.CallToolRequest, work func(context.Context) (reply, error)) *sdk.CallToolResult {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.life, cancel)()
	var events callEvents
	ctx = event.With(vocab.With(ctx, words{}), events.add)
	defer reportProgress(ctx, request, &events)()

	content, err := s.unlessEnded(ctx, work)
	if err != nil {
		content = append(s.forAgent(request, vocab.Explain(ctx, hideReplacement(err))), content...)
	}
	if notes := events.notesText(); notes != "" {
		content = append(content, s.forAgent(request, notes)...)
	}
	return &sdk.CallToolResult{Content: content, IsError: err != nil}
}

func (s *server) unlessEnded(ctx context.Context, work func(context.Context) (reply, error)) (reply, error) {
	s.calls.RLock()
	defer s.calls.RUnlock()
	if err := s.life.Err(); err != nil {
		return nil, err
	}
	return work(ctx)
}

// seconds reads a field that gives a time.
func seconds(field string, given *float64, preset, limit time.Duration) (time.Duration, error) {
	if given == nil {
		return preset, nil
	}
	if *given < 0 || *given > limit.Seconds() {
		return 0, fault.Invalid.Errorf("`%s` is in seconds, from 0 to %.0f, not %v", field, limit.Seconds(), *given)
	}
	return time.Duration(*given * float64(time.Second)), nil
}
