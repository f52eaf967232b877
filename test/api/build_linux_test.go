package api_test

import (
	"archive/tar"
	"bytes"
	"io"
	"mime/multipart"
	"strings"
	"testing"

	"cocoon-macos/internal/image"
	"cocoon-macos/test/harness"
)

// builds needs no guest. Package test/build has a build through the API that boots one.
func builds(t *testing.T, h *harness.Host, c client) {
	h.OK("image", "import", harness.BlankDisk(t), "base")
	const route = "POST /v1/images/build"
	c.fails(400, "two parts", route, `{"ref": "app"}`)

	const boundary = "between-parts"
	c = c.with("Content-Type", "multipart/form-data; boundary="+boundary)
	form := func(options, dockerfile string) string {
		var body bytes.Buffer
		parts := multipart.NewWriter(&body)
		harness.Check(t, parts.SetBoundary(boundary))
		harness.Check(t, parts.WriteField("options", options))
		archive := tar.NewWriter(harness.Must[io.Writer](t)(parts.CreateFormFile("context", "context.tar")))
		harness.Check(t, archive.WriteHeader(&tar.Header{Name: "Dockerfile", Mode: 0o644, Size: int64(len(dockerfile))}))
		harness.Must[int](t)(io.WriteString(archive, dockerfile))
		harness.Check(t, archive.Close())
		harness.Check(t, parts.Close())
		return body.String()
	}
	const dockerfile = "FROM base\nARG TEAM\nLABEL team=$TEAM\n"
	whole := form(`{"ref": "app", "build_arg": {"TEAM": "ios"}, "cpus": 6}`, dockerfile)
	beginning, _, _ := strings.Cut(whole, "LABEL")
	c.fails(400, "cut short", route, beginning)
	c.fails(400, "Dockerfile:2: ADD is not supported", route, form(`{"ref": "app"}`, "FROM base\nADD a b\n"))
	c.fails(400, "secret must be an object of strings", route, form(`{"ref": "app", "secret": ["a"]}`, dockerfile))
	c.fails(400, "no field", route, form(`{"ref": "app", "data_disks": ["size=1G"]}`, dockerfile))
	c.fails(400, "cannot read", route, form(`{"ref": "app", "file": "../../format"}`, dockerfile))
	c.fails(404, "the context has no", route, form(`{"ref": "app", "file": "Other"}`, dockerfile))

	contains(t, c.open(route, whole).finish().Stdout, "Step 3/3 : LABEL")
	config := fetch[image.View](c, "GET /v1/images/app", "").Config
	equal(t, "the label", config.Labels["team"], "ios")
	equal(t, "the CPUs", config.Defaults.CPUs, 6)
	equal(t, "the uploads that are left", len(h.Files("leases")), 0)
}
