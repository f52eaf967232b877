package api_test

import (
	"archive/tar"
	"bufio"
	"bytes"
	"context"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"errors"
	"io"
	"mime/multipart"
	"net/http"
	"slices"
	"strings"
	"testing"

	"cocoon-macos/test/harness"
)

// postJob sends a job with the part "src", a tar of one file named "input". It returns the lines of the response.
func postJob(ctx context.Context, t *testing.T, server *harness.Server, job, input string) *bufio.Reader {
	t.Helper()
	var body bytes.Buffer
	form := multipart.NewWriter(&body)
	harness.Check(t, form.WriteField("job", job))
	archive := tar.NewWriter(harness.Must[io.Writer](t)(form.CreateFormFile("src", "src.tar")))
	harness.Check(t, archive.WriteHeader(&tar.Header{Name: "input", Mode: 0o644, Size: int64(len(input))}))
	harness.Must[int](t)(io.WriteString(archive, input))
	harness.Check(t, errors.Join(archive.Close(), form.Close()))

	c := client{Server: server}.with("Content-Type", form.FormDataContentType())
	response := harness.Must[*http.Response](t)(c.Do(ctx, "POST /v1/jobs", &body))
	t.Cleanup(func() { _ = response.Body.Close() })
	return bufio.NewReader(response.Body)
}

func TestOneRequestRunsAJobWithItsFiles(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	h.SuspendedClone("mac")
	server := h.Serve()
	c := newClient(t, server)
	const job = `{"clone": "mac", "warm": true, "name": "job", "keep_on_failure": true, "copy_in": ["src:src"], `
	input := strings.Repeat(rand.Text(), 50_000)

	lines := postJob(t.Context(), t, server, job+`"workdir": "src", "command": ["sh", "-c", "mkdir -p out/unit; cp input out/unit/a.xml; echo failed >log; exit 3"],
		"copy_out": ["src/out/**/*.xml:art", "src/log:logs/", "crash.log:logs/"], "ignore_missing": true}`, input)
	var encoded, last string
	for text := range strings.Lines(string(harness.Must[[]byte](t)(io.ReadAll(lines)))) {
		c.validate(c.operation("POST /v1/jobs").Responses["200"].Content["application/x-ndjson"].Schema, []byte(text))
		var line struct {
			Archive string `json:"archive_base64"`
		}
		harness.Check(t, json.Unmarshal([]byte(text), &line))
		encoded += line.Archive
		last = text
	}
	contains(t, last, `{"result":{"exit_code":3},"warnings":["the job failed, so vm \"job\" is kept;`)
	out := map[string]string{}
	archive := tar.NewReader(bytes.NewReader(harness.Must[[]byte](t)(base64.StdEncoding.DecodeString(encoded))))
	for {
		entry, err := archive.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		harness.Check(t, err)
		out[entry.Name] = string(harness.Must[[]byte](t)(io.ReadAll(archive)))
	}
	equal(t, "the number of files", len(out), 2)
	equal(t, "the match", out["art/unit/a.xml"], input)
	equal(t, "the log", out["logs/log"], "failed\n")

	contains(t, c.ok("GET /v1/vms/job/archive?path=src/l*", ""), "failed\n")
	c.fails(500, "Permission denied", "GET /v1/vms/job/file?path=/etc/sudoers", "")
	contains(t, c.ok("GET /v1/vms/job/file?path=/etc/sudoers&sudo", ""), "ALL")
	c.ok("PUT /v1/vms/job/file?path=/etc/new/mine&sudo&parents", "text")
	c.ok("DELETE /v1/vms/job?force", "")

	// To leave is no failure, so the VM is not kept.
	ctx, leave := context.WithCancel(t.Context())
	defer leave()
	lines = postJob(ctx, t, server, job+`"command": ["sh", "-c", "echo started; sleep 600"]}`, "")
	for line := ""; !strings.Contains(line, "started"); {
		line = harness.Must[string](t)(lines.ReadString('\n'))
	}
	leave()
	harness.Eventually(t, "the VM to go", func() bool { return slices.Equal(h.Files("machines"), []string{"mac"}) })
}
