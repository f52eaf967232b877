package harness

import (
	"context"
	"encoding/json"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

// Agent is a client of `cocoon-macos mcp`.
type Agent struct {
	Server  *Running
	Session *sdk.ClientSession
	Stdin   io.Closer // the server's

	tb       testing.TB
	progress *progressLog
}

type progressLog struct {
	mu       sync.Mutex
	messages []string
}

// Agent starts the server with these flags, and connects to it. Any line of its output that is not the protocol ends the session.
func (h *Host) Agent(flags ...string) *Agent {
	h.TB.Helper()
	cmd := h.Command(append([]string{"mcp"}, flags...)...)
	stdin := Must[io.WriteCloser](h.TB)(cmd.StdinPipe())
	stdout, theirs, err := os.Pipe()
	Check(h.TB, err)
	cmd.Stdout = theirs
	a := &Agent{Server: h.Start(cmd), Stdin: stdin, tb: h.TB, progress: &progressLog{}}
	Check(h.TB, theirs.Close())
	h.TB.Cleanup(func() {
		_ = stdin.Close()
		if cmd.ProcessState == nil {
			a.Server.Result()
		}
		_ = stdout.Close()
	})

	client := sdk.NewClient(&sdk.Implementation{Name: "test"}, &sdk.ClientOptions{ProgressNotificationHandler: a.progress.add})
	a.Session, err = client.Connect(h.TB.Context(), &sdk.IOTransport{Reader: stdout, Writer: stdin}, nil)
	if err != nil {
		_ = stdin.Close()
		h.TB.Fatalf("cannot connect: %v\n%s", err, a.Server.Result().Stderr)
	}
	return a
}

func (l *progressLog) add(_ context.Context, request *sdk.ProgressNotificationClientRequest) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.messages = append(l.messages, request.Params.Message)
}

// In returns the same Agent for a subtest.
func (a *Agent) In(tb testing.TB) *Agent {
	sub := *a
	sub.tb = tb
	return &sub
}

// AwaitProgress waits until some call has reported progress with these words.
func (a *Agent) AwaitProgress(words string) {
	a.tb.Helper()
	Eventually(a.tb, "progress that says "+words, func() bool {
		a.progress.mu.Lock()
		defer a.progress.mu.Unlock()
		return slices.ContainsFunc(a.progress.messages, func(message string) bool { return strings.Contains(message, words) })
	})
}

// Answer is the result of a tool.
type Answer struct {
	Texts   []string
	PNG     []byte
	IsError bool
}

// Text returns all the answer's text.
func (a Answer) Text() string { return strings.Join(a.Texts, "\n") }

// Call calls a tool with arguments in JSON, and asks for progress. An error is the protocol's, and not the tool's.
func (a *Agent) Call(ctx context.Context, tool, arguments string) (Answer, error) {
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	params := &sdk.CallToolParams{Name: tool, Arguments: json.RawMessage(arguments)}
	params.SetProgressToken(tool)
	result, err := a.Session.CallTool(ctx, params)
	if err != nil {
		return Answer{}, err
	}
	answer := Answer{IsError: result.IsError}
	for _, content := range result.Content {
		switch content := content.(type) {
		case *sdk.TextContent:
			answer.Texts = append(answer.Texts, content.Text)
		case *sdk.ImageContent:
			answer.PNG = content.Data
		}
	}
	return answer, nil
}

// OK calls a tool, which must succeed.
func (a *Agent) OK(tool, arguments string) Answer {
	a.tb.Helper()
	answer := Must[Answer](a.tb)(a.Call(a.tb.Context(), tool, arguments))
	if answer.IsError {
		a.tb.Fatalf("%s %.200s failed: %s", tool, arguments, answer.Text())
	}
	return answer
}

// Refused calls a tool, which must fail with these words and name no flag.
func (a *Agent) Refused(words, tool, arguments string) Answer {
	a.tb.Helper()
	answer := Must[Answer](a.tb)(a.Call(a.tb.Context(), tool, arguments))
	if !answer.IsError || !strings.Contains(answer.Text(), words) || strings.Contains(answer.Text(), " --") {
		a.tb.Errorf("%s %.200s gave %q (an error: %t), want an error with %q", tool, arguments, answer.Text(), answer.IsError, words)
	}
	return answer
}
