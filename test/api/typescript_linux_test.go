package api_test

import (
	"archive/tar"
	"bytes"
	"encoding/base64"
	"encoding/json"
	"io"
	"os"
	osexec "os/exec"
	"path/filepath"
	"strings"
	"testing"

	"cocoon-macos/test/harness"
)

func TestAClientTypedByOpenAPITypeScriptRunsAJob(t *testing.T) {
	t.Parallel()
	project := harness.NodeProject(t)
	h := harness.New(t)
	h.SuspendedClone("mac")
	server := h.Serve()
	run := func(program string, args ...string) string {
		t.Helper()
		cmd := osexec.Command(program, args...)
		cmd.Dir = project
		cmd.Env = append(os.Environ(), "API_URL="+server.URL, "API_TOKEN="+server.Token, "SOURCE_TAR_BASE64="+sourceTar(t, "héllo"))
		result := h.Start(cmd).Result()
		if result.Code != 0 {
			t.Fatalf("%s exited with %d:\n%s%s", program, result.Code, result.Stdout, result.Stderr)
		}
		return result.Stdout
	}

	document := newClient(t, server).ok("GET /v1/openapi.json", "")
	harness.Check(t, os.WriteFile(filepath.Join(project, "openapi.json"), []byte(document), 0o600))
	harness.Tool(t, "cp", "testdata/job.ts", project)
	run("node_modules/.bin/openapi-typescript", "openapi.json", "--output", "api.ts")
	run("node_modules/.bin/tsc", "--strict", "--skipLibCheck", "--module", "nodenext", "--target", "es2022", "job.ts")

	var seen struct {
		Stdout, Stderr, ErrorKind string
		ExitCode                  int
		Archive                   []byte
		Jobs                      []string
	}
	harness.Check(t, json.Unmarshal([]byte(run("node", "job.js")), &seen))
	equal(t, "stdout", seen.Stdout, "héllo")
	equal(t, "stderr", seen.Stderr, "failed\n")
	equal(t, "the exit code", seen.ExitCode, 3)
	equal(t, "the list of jobs", strings.Join(seen.Jobs, ", "), "typed failed 3")
	equal(t, "the error for the job's VM", seen.ErrorKind, "not_found")
	archive := tar.NewReader(bytes.NewReader(seen.Archive))
	equal(t, "the file copied out", harness.Must[*tar.Header](t)(archive.Next()).Name, "output")
	equal(t, "its text", string(harness.Must[[]byte](t)(io.ReadAll(archive))), "héllo!\n")
}

// sourceTar returns in base64 a tar of one file, named "input".
func sourceTar(t *testing.T, text string) string {
	t.Helper()
	var data bytes.Buffer
	archive := tar.NewWriter(&data)
	harness.Check(t, archive.WriteHeader(&tar.Header{Name: "input", Mode: 0o644, Size: int64(len(text))}))
	harness.Must[int](t)(io.WriteString(archive, text))
	harness.Check(t, archive.Close())
	return base64.StdEncoding.EncodeToString(data.Bytes())
}
