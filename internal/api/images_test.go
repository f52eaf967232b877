package api

import (
	"bufio"
	"io"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"cocoon-macos/internal/image"
	"cocoon-macos/internal/size"
	"cocoon-macos/test/harness"
	"cocoon-macos/test/remote"
)

// onFirstRead is an empty reader that calls a function when it is read.
type onFirstRead func()

func (f onFirstRead) Read([]byte) (int, error) {
	f()
	return 0, io.EOF
}

func TestAnUploadCanAskForAFreeName(t *testing.T) {
	const ifFree = "If-None-Match: *"
	f := serve(t, Config{})
	f.expect(201, "a:latest", "POST /v1/images/import?ref=a", blankDisk(t), ifFree)
	f.expect(412, `precondition_failed: the image "a:latest" exists already`, "POST /v1/images/import?ref=a:latest", "", ifFree)
	f.expect(400, "takes only *", "POST /v1/images/import?ref=a", "", `If-None-Match: "abc"`)
	f.expect(201, "a:latest", "POST /v1/images/import?ref=a", blankDisk(t))

	// The server asks for the body only after its first look at the name.
	f.client.Transport = &http.Transport{ExpectContinueTimeout: harness.Patience, DisableKeepAlives: true}
	var rival image.Image
	takeName := onFirstRead(func() { rival, _ = f.engine.TagImage(t.Context(), "a", "b") })
	body := io.MultiReader(takeName, strings.NewReader(strings.Repeat("\x00", 4096)))
	late := f.open("POST /v1/images/import?ref=b", body, ifFree, "Expect: 100-continue")
	if rival.Name == "" || late.StatusCode != http.StatusPreconditionFailed {
		t.Fatalf("with the name taken by %+v during the upload, the status is %d", rival, late.StatusCode)
	}
	f.expect(200, rival.Digest().String(), "GET /v1/images/b", "")
	if layers := harness.Must[[]string](t)(filepath.Glob(filepath.Join(f.store().Dir.Layers(), "*.qcow2"))); len(layers) != 1 {
		t.Errorf("the refused upload left its layer among %q", layers)
	}
}

func TestPullAndPushSayWhetherTheyMovedAnything(t *testing.T) {
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	registry := remote.Distribution(t, remote.Options{})
	author := serve(t, Config{})
	reader := serve(t, Config{})
	request := `{"ref": "` + registry.Ref("1") + `"}`
	forced := `{"force": true, "ref": "` + registry.Ref("1") + `"}`

	author.expect(201, "", "POST /v1/images/import?ref="+registry.Ref("1"), blankDisk(t))
	author.expect(200, `"transferred":true`, "POST /v1/images/push", request)
	author.expect(200, `"transferred":false`, "POST /v1/images/push", request)
	reader.expect(200, `"asked":true,"transferred":true`, "POST /v1/images/pull", request)
	reader.expect(200, `"asked":true,"transferred":false`, "POST /v1/images/pull", forced)

	author.expect(201, "", "POST /v1/images/import?ref="+registry.Ref("1"), strings.Repeat("\x00", 4096))
	author.expect(200, `"transferred":true`, "POST /v1/images/push", request)
	reader.expect(200, `"asked":false,"transferred":false`, "POST /v1/images/pull", request)
	reader.expect(200, `"asked":true,"transferred":true`, "POST /v1/images/pull", forced)
}

func TestAStreamShowsARetryAtOnce(t *testing.T) {
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	registry := remote.New(t, remote.Options{})
	ref, _ := registry.Disk("1", remote.Qcow2(t, 1, size.MiB))
	// The registry stays busy, so the last line cannot be what tells.
	registry.Misbehave(remote.Status(http.StatusServiceUnavailable, "3"))
	response := serve(t, Config{}).open("POST /v1/images/pull", strings.NewReader(`{"ref": "`+ref+`"}`))
	for lines := bufio.NewScanner(response.Body); lines.Scan(); {
		if strings.HasPrefix(lines.Text(), `{"retry":`) && strings.Contains(lines.Text(), "503 Service Unavailable; trying again in 3s") {
			return
		}
	}
	t.Error("the stream had no line about the retry")
}
