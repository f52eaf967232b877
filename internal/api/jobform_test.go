package api

import (
	"archive/tar"
	"bytes"
	"io"
	"mime/multipart"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"cocoon-macos/test/harness"
)

// formOf returns a form of names and contents, with the boundary B.
func formOf(t *testing.T, parts ...string) string {
	var body bytes.Buffer
	form := multipart.NewWriter(&body)
	harness.Check(t, form.SetBoundary("B"))
	for i := 0; i < len(parts); i += 2 {
		harness.Check(t, form.WriteField(parts[i], parts[i+1]))
	}
	harness.Check(t, form.Close())
	return body.String()
}

func tarOf(t *testing.T, names ...string) string {
	var content bytes.Buffer
	archive := tar.NewWriter(&content)
	for _, name := range names {
		harness.Check(t, archive.WriteHeader(&tar.Header{Name: name, Typeflag: tar.TypeReg}))
	}
	harness.Check(t, archive.Close())
	return content.String()
}

func TestABadFormIsRefusedBeforeAnyVMIsMade(t *testing.T) {
	f := serve(t, Config{})
	job := func(fields string) string { return `{"clone": "absent", "command": ["true"], ` + fields + `}` }
	copyIn := job(`"copy_in": ["src:src"]`)
	good := tarOf(t, "a")
	whole := formOf(t, "job", copyIn, "src", good)
	for _, c := range []struct {
		status     int
		want, body string
	}{
		{404, "not found", whole}, // only its VM is wrong
		{400, "first part must be", formOf(t, "src", good, "job", copyIn)},
		{400, "which the request lacks", formOf(t, "job", copyIn)},
		{400, "no entry of copy_in names", formOf(t, "job", copyIn, "other", good)},
		{400, "twice", formOf(t, "job", copyIn, "src", good, "src", good)},
		{400, "not a tar archive", formOf(t, "job", copyIn, "src", strings.Repeat("text", 200))},
		{400, "cut short", formOf(t, "job", copyIn, "src", good[:512])},
		{400, "points outside", formOf(t, "job", copyIn, "src", tarOf(t, "../a"))},
		{400, "ignores case", formOf(t, "job", copyIn, "src", tarOf(t, "a", "A"))},
		{400, "as PART:GUEST", formOf(t, "job", job(`"copy_in": ["src"]`))},
		{400, "not a path inside an archive", formOf(t, "job", job(`"copy_out": ["a:/tmp/a"]`))},
		{400, "has no field", formOf(t, "job", job(`"exclude": []`))},
		{413, "over the limit", formOf(t, "job", strings.Repeat(" ", maxBody+1))},
		{400, "form is damaged", whole[:len(whole)-100]},
		{400, "form is damaged", copyIn},
	} {
		request := harness.Must[*http.Request](t)(http.NewRequestWithContext(t.Context(), http.MethodPost, f.url+"/v1/jobs", strings.NewReader(c.body)))
		request.Header.Set("Authorization", "Bearer "+f.credentials.token)
		request.Header.Set("Content-Type", formType+"; boundary=B")
		response := harness.Must[*http.Response](t)(f.client.Do(request))
		text := string(harness.Must[[]byte](t)(io.ReadAll(response.Body)))
		harness.Check(t, response.Body.Close())
		if response.StatusCode != c.status || !strings.Contains(text, c.want) {
			t.Errorf("got %d %s, want %d and %q", response.StatusCode, text, c.status, c.want)
		}
	}
}

// deadlineRecorder is a response that remembers its connection's read deadline.
type deadlineRecorder struct {
	*httptest.ResponseRecorder
	deadline time.Time
}

func (r *deadlineRecorder) SetReadDeadline(deadline time.Time) error {
	r.deadline = deadline
	return nil
}

// When a read deadline passes, net/http cancels the request, and with it a job that is still running.
func TestAResponseHasNoReadDeadlineOnceTheUploadHasEnded(t *testing.T) {
	for _, ended := range []bool{false, true} {
		response := &deadlineRecorder{ResponseRecorder: httptest.NewRecorder()}
		c := newCall(response, httptest.NewRequest(http.MethodPost, "/", strings.NewReader("form")), operation{upload: formType, status: http.StatusOK})
		if ended {
			harness.Must[[]byte](t)(io.ReadAll(c))
		}
		harness.Must[int](t)(c.Write([]byte("{}")))
		if response.deadline.IsZero() != ended {
			t.Errorf("with the upload ended = %v, the deadline is %v", ended, response.deadline)
		}
	}
}
