package api

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"cocoon-macos/internal/event"
	"cocoon-macos/internal/fault"
	"cocoon-macos/test/harness"
)

// reply is a whole response, with its warning headers decoded.
type reply struct {
	status  int
	body    string
	headers []string
}

func readReply(t *testing.T, response *http.Response) reply {
	t.Helper()
	defer response.Body.Close()
	got := reply{status: response.StatusCode, body: string(harness.Must[[]byte](t)(io.ReadAll(response.Body)))}
	// A browser gets the headers joined, and splits them at commas.
	for _, header := range response.Header.Values(warningHeader) {
		for part := range strings.SplitSeq(header, ",") {
			got.headers = append(got.headers, harness.Must[string](t)(url.PathUnescape(part)))
		}
	}
	return got
}

// serveOperation serves one operation, and returns a function that sends it a query.
func serveOperation(t *testing.T, op operation) func(query string) (*http.Response, error) {
	t.Helper()
	server := httptest.NewServer(serve(t, Config{}).routeHandler(route{op: op.withoutToken()}))
	t.Cleanup(server.Close)
	return func(query string) (*http.Response, error) { return server.Client().Get(server.URL + "?" + query) }
}

func runOperation(t *testing.T, op operation) reply {
	t.Helper()
	return readReply(t, harness.Must[*http.Response](t)(serveOperation(t, op)("")))
}

// warningOp makes an operation that sends the warnings, and then returns result and err.
func warningOp[Out any](result Out, err error, warnings ...string) operation {
	return jsonOp(func(c *call, _ none) (Out, error) {
		for _, warning := range warnings {
			event.Warnf(c.ctx, "%s", warning)
		}
		return result, err
	})
}

func TestEachFormOfResponseCarriesWarnings(t *testing.T) {
	const (
		warning  = "100% é, \"a+b\"\r\n"
		warnings = `"warnings":["100% é, \"a+b\"\r\n"]`
		late     = `"error":{"kind":"timeout","message":"late"}`
	)
	errLate := fault.Timeout.Errorf("late")
	download := rawOp(bytesType, func(c *call, _ none) error {
		event.Warnf(c.ctx, "%s", warning)
		return c.writeBody([]byte("data\n"))
	})
	for name, test := range map[string]struct {
		op     operation
		status int
		body   string
	}{
		"object":                  {warningOp(exit{3}, nil, warning), 200, `{"exit_code":3,` + warnings + "}\n"},
		"list":                    {warningOp([]exit{}, nil, warning), 200, "[]\n"},
		"empty":                   {warningOp(none{}, nil, warning), 204, ""},
		"file":                    {download, 200, "data\n"},
		"error":                   {warningOp(exit{}, errLate, warning), 504, "{" + late + "," + warnings + "}\n"},
		"stream":                  {warningOp(exit{3}, nil, warning).responding(linesType), 200, `{"result":{"exit_code":3},` + warnings + "}\n"},
		"stream that fails early": {warningOp(exit{}, errLate, warning).responding(linesType), 504, "{" + late + "," + warnings + "}\n"},
	} {
		t.Run(name, func(t *testing.T) {
			got := runOperation(t, test.op)
			if got.status != test.status || got.body != test.body || !slices.Equal(got.headers, []string{warning}) {
				t.Errorf("got %#v, want %d %q and the header", got, test.status, test.body)
			}
		})
	}
}

func TestStreamsCarryNotices(t *testing.T) {
	const (
		output = `{"stdout":"a"}` + "\n"
		notice = `{"notice":"nearly there"}` + "\n"
		result = `{"result":{"exit_code":0},"warnings":["slow"]}` + "\n"
		late   = `{"error":{"kind":"timeout","message":"late"},"warnings":["slow"]}` + "\n"
	)
	errLate := fault.Timeout.Errorf("late")
	for name, test := range map[string]struct {
		hasOutput bool
		err       error
		status    int
		body      string
	}{
		"success":                {false, nil, 200, notice + result},
		"success after output":   {true, nil, 200, output + notice + result},
		"error after output":     {true, errLate, 200, output + notice + late},
		"error keeps its status": {false, errLate, 504, late},
	} {
		t.Run(name, func(t *testing.T) {
			got := runOperation(t, jsonOp(func(c *call, _ none) (exit, error) {
				if test.hasOutput {
					if err := writeLine(c, line[none]{Stdout: "a"}); err != nil {
						return exit{}, err
					}
				}
				event.Noticef(c.ctx, "nearly there")
				event.Warnf(c.ctx, "slow")
				return exit{}, test.err
			}).responding(linesType))
			if got.status != test.status || got.body != test.body {
				t.Errorf("got %#v, want %d %q", got, test.status, test.body)
			}
		})
	}
}

func TestWarningsAreBounded(t *testing.T) {
	long := "a" + strings.Repeat("é", maxHeaderBytes/2) // the header's limit falls inside the last character
	got := runOperation(t, warningOp(exit{}, nil, slices.Repeat([]string{long}, maxMessages+1)...))
	if want := slices.Repeat([]string{strings.TrimSuffix(long, "é")}, maxHeaderWarnings); !slices.Equal(got.headers, want) {
		t.Errorf("the headers are %q", got.headers)
	}
	if count := strings.Count(got.body, long); count != maxMessages {
		t.Errorf("the body holds %d whole warnings, want %d", count, maxMessages)
	}
}

func TestConcurrentRequestsKeepTheirOwnWarnings(t *testing.T) {
	const requests = 8
	var warned, finished sync.WaitGroup
	warned.Add(requests)
	get := serveOperation(t, jsonOp(func(c *call, in pathQuery) (exit, error) {
		event.Warnf(c.ctx, "%s", in.Path)
		warned.Done()
		warned.Wait() // no response is written until every request has warned
		return exit{}, nil
	}))
	responses := make([]*http.Response, requests)
	errs := make([]error, requests)
	for i := range requests {
		finished.Go(func() { responses[i], errs[i] = get(fmt.Sprint("path=", i)) })
	}
	finished.Wait()
	for i, response := range responses {
		harness.Check(t, errs[i])
		got := readReply(t, response)
		own := fmt.Sprint(i)
		if !strings.Contains(got.body, `"warnings":["`+own+`"]`) || !slices.Equal(got.headers, []string{own}) {
			t.Errorf("request %d got %#v", i, got)
		}
	}
}

func TestWarningsOfTheEngineReachTheClient(t *testing.T) {
	f := serve(t, Config{})
	f.expect(201, "", "POST /v1/images/import?ref=a", blankDisk(t))
	f.expect(201, "", "POST /v1/vms", `{"name": "a", "image": "a"}`)
	f.expect(201, "", "POST /v1/vms/a/snapshots", "")
	const unusedVNC = `"warnings":["VNC settings are not saved; give them to ` + "`POST /v1/vms/{name}/start`" + `"]`
	f.expect(200, unusedVNC, "POST /v1/vms/a/restore", `{"vnc": 1}`)
	if body := f.expect(200, "tag", "POST /v1/vms/a/restore", ""); strings.Contains(body, warningsField) {
		t.Errorf("the next request got %s", body)
	}

	records := harness.Must[[]string](t)(filepath.Glob(filepath.Join(f.store().Dir.Images(), "*.json")))
	if len(records) != 1 {
		t.Fatalf("the image records are %q", records)
	}
	harness.Check(t, os.WriteFile(records[0], []byte("{"), 0o600))
	got := readReply(t, f.open("GET /v1/images", nil))
	if got.body != "[]\n" || len(got.headers) != 1 || !strings.Contains(got.headers[0], filepath.Base(records[0])) {
		t.Errorf("with a damaged record the list is %#v", got)
	}
}

func TestDocumentDescribesWarningsNoticesAndFields(t *testing.T) {
	const errorRef = "#/components/schemas/ErrorDetail"
	var doc document
	harness.Check(t, json.Unmarshal([]byte(serve(t, Config{}).expect(200, "", "GET /v1/openapi.json", "")), &doc))
	for path, methods := range doc.Paths {
		for method, e := range methods {
			for status, response := range e.Responses {
				where := method + " " + path + " " + status
				if response.Headers[warningHeader].Schema == nil {
					t.Errorf("%s lacks the header", where)
				}
				if body := response.Content[jsonType].Schema; body != nil && body.Type != "array" {
					object := doc.Components.Schemas[strings.TrimPrefix(body.Ref, "#/components/schemas/")]
					if object.Properties[warningsField] == nil || slices.Contains(object.Required, warningsField) {
						t.Errorf("%s lacks optional warnings", where)
					}
				}
				if lines := response.Content[linesType].Schema; lines != nil {
					fields := lines.Properties
					if fields[warningsField] == nil || fields["notice"] == nil || fields["error"].Ref != errorRef {
						t.Errorf("the lines of %s lack warnings, notice or error", where)
					}
				}
			}
		}
	}
	named := doc.Components.Schemas
	if named["ErrorBody"].Properties["error"].Ref != errorRef || named["ErrorDetail"].Properties["field"] == nil {
		t.Error("an error lacks field")
	}
}
