package api_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"cocoon-macos/internal/vm/spec"
	"cocoon-macos/test/harness"
)

// sharedFolder is what the server of TestEveryOperation offers as "work".
func sharedFolder(t *testing.T, h *harness.Host) string {
	t.Helper()
	folder := filepath.Join(filepath.Dir(h.Dir), "shared")
	harness.Check(t, os.MkdirAll(folder, 0o755))
	return folder
}

func mounts(t *testing.T, h *harness.Host, c client) {
	folder := sharedFolder(t, h)
	h.OK("image", "import", harness.BlankDisk(t), "blank:1")
	c.ok("POST /v1/vms", `{"name": "a", "image": "blank:1", "mounts": ["work:first"]}`)
	info := fetch[spec.Status](c, "POST /v1/vms/a/mount", `{"mount": "work:second:ro"}`)
	equal(t, "the mounts", fmt.Sprint(info.Mounts), fmt.Sprintf("[%s:first %[1]s:second:ro]", folder))

	c.fails(400, "shares are work", "POST /v1/vms/a/mount", `{"mount": "other:third"}`)
	for _, path := range []string{folder, ".", "work/..", "~"} {
		c.fails(400, "is a path", "POST /v1/vms/a/mount", fmt.Sprintf(`{"mount": %q}`, path+":third"))
		c.fails(400, "is a path", "PATCH /v1/vms/a", fmt.Sprintf(`{"mounts": [%q]}`, path+":third"))
		c.fails(400, "is a path", "POST /v1/vms/a/clone", fmt.Sprintf(`{"mounts": [%q]}`, path+":third"))
	}

	info = fetch[spec.Status](c, "POST /v1/vms/a/unmount", `{"guest": "first"}`)
	equal(t, "the mounts", fmt.Sprint(info.Mounts), fmt.Sprintf("[%s:second:ro]", folder))
	c.fails(404, "its mounts are on second", "POST /v1/vms/a/unmount", `{"guest": "first"}`)
}
