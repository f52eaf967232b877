package api_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/chromedp/chromedp/kb"

	"cocoon-macos/internal/size"
	"cocoon-macos/internal/state"
	"cocoon-macos/test/harness"
	"cocoon-macos/test/remote"
)

func TestADialogSparesWhatHasTakenTheName(t *testing.T) {
	t.Parallel()
	runVisits(
		t,
		scenario{"a newer VM", newerVMIsSpared},
		scenario{"a sound VM after a broken one", soundVMIsSpared},
		scenario{"a newer snapshot", newerSnapshotIsSpared},
		scenario{"a newer image", newerImageIsSpared},
	)
}

// refused submits the open dialog, waits for its error, and closes it.
func (v visit) refused(words string) {
	v.t.Helper()
	v.click("dialog [type=submit]", "")
	v.sees("dialog .problem", words)
	v.press(kb.Escape)
	v.awaitNoDialog()
}

// replaceVM gives the name mac to a new VM that runs and has a snapshot, and returns its description.
func (v visit) replaceVM() string {
	v.t.Helper()
	v.h.OK("vm", "rm", "--force", "mac")
	v.makeVM("create", "mac")
	v.h.OK("vm", "snapshot", "mac", "--tag", "first")
	v.h.OK("vm", "start", "mac")
	return v.h.OK("vm", "list", "-o", "json")
}

func newerVMIsSpared(v visit) {
	v.replaceVM()
	for _, entry := range []string{"Remove", "Force off", "Restore last", "Take snapshot", "Clone"} {
		v.reload()
		v.choose("mac", entry)
		newer := v.replaceVM()
		v.refused("now belongs to another VM")
		equal(v.t, "the VMs after "+entry, v.h.OK("vm", "list", "-o", "json"), newer)
	}
}

func soundVMIsSpared(v visit) {
	damage := func() {
		harness.Check(v.t, os.WriteFile(filepath.Join(v.h.Dir, "machines", "mac", string(state.Record)), []byte("{"), 0o600))
		v.sees(".pill", "Broken")
	}
	v.makeVM("create", "mac")
	damage()
	v.choose("mac", "Remove")
	v.h.OK("vm", "rm", "--force", "mac")
	v.makeVM("create", "mac")
	v.refused("now belongs to another VM")
	v.sees(".pill", "Stopped")
	damage()
	v.choose("mac", "Remove")
	v.submit("Remove")
	v.h.Says(3, "not found", "vm", "inspect", "mac")
}

func TestIfMatchNamesOneVM(t *testing.T) {
	t.Parallel()
	h := hostWithoutGuests(t)
	c := newClient(t, h.Serve())
	h.OK(harness.Small("create", "mac", harness.BlankDisk(t))...)
	response := harness.Must[*http.Response](t)(c.Do(t.Context(), "GET /v1/vms/mac", nil))
	defer response.Body.Close()
	etag := response.Header.Get("ETag")
	equal(t, "the ETag", etag, strconv.Quote(h.Inspect("mac").VMID))
	for _, same := range []string{etag, strings.Trim(etag, `"`), "*"} {
		c.with("If-Match", same).ok("PATCH /v1/vms/mac", `{"cpus": 4}`)
	}
	c.with("If-Match", etag+", "+etag).fails(400, "one id", "DELETE /v1/vms/mac", "")
	for pattern := range c.operations {
		if strings.Contains(pattern, "{name}") {
			line := strings.NewReplacer("{name}", "mac", "{tag}", "first").Replace(pattern)
			c.with("If-Match", `"another"`).fails(412, "precondition_failed", line, "")
		}
	}

	// The name changes hands while the request waits for the lock.
	release := holdLock(t, h, "mac")
	waiting := c.with("If-Match", etag).beginTask("DELETE /v1/vms/mac", "")
	record := filepath.Join(h.Dir, "machines", "mac", string(state.Record))
	old := strings.Trim(etag, `"`)
	h.OK(harness.Small("create", "other", harness.BlankDisk(t))...)
	newer := h.Inspect("other").VMID
	h.OK("vm", "rm", "other")
	harness.Check(t, os.WriteFile(record, []byte(strings.ReplaceAll(read(t, record), old, newer)), 0o600))
	release()
	equal(t, "the waiting request's error", c.outcome(waiting).Error.Kind, "precondition_failed")
	equal(t, "the VM that is left", h.Inspect("mac").VMID, newer)
}

func newerSnapshotIsSpared(v visit) {
	v.makeVM("create", "mac")
	v.h.OK("vm", "snapshot", "mac", "--tag", "first")
	v.click("h2 a", "mac")
	for _, button := range []string{"Restore first", "Delete first"} {
		v.spot("button", button)
		v.await("(performance.clearResourceTimings(), true)")
		v.click("button", button)
		v.await(`performance.getEntriesByType('resource').some(({ name }) => name.endsWith('/snapshots'))`)
		v.h.OK("vm", "snapshot", "mac", "--tag", "first", "--delete")
		v.h.OK("vm", "snapshot", "mac", "--tag", "first")
		before := v.h.OK("vm", "inspect", "mac")
		v.refused("has taken the tag")
		equal(v.t, "the VM after "+button, v.h.OK("vm", "inspect", "mac"), before)
		v.reload()
	}
	v.click("button", "Delete first")
	v.submit("Delete")
	equal(v.t, "the snapshots", fmt.Sprint(v.h.Inspect("mac").Snapshots), "[]")
}

func newerImageIsSpared(v visit) {
	v.h.OK("image", "import", harness.BlankDisk(v.t), "disk:1")
	v.click("nav a", "Images")
	v.click("button", "Remove disk:1")
	v.h.OK("image", "import", remote.Qcow2(v.t, 1, size.MiB), "disk:1")
	newer := v.imageID("disk:1")
	v.refused("now names another image")
	equal(v.t, "the image after Remove", v.imageID("disk:1"), newer)

	v.makeVM("create", "mac")
	release := holdLock(v.t, v.h, "mac")
	v.click("nav a", "VMs")
	v.choose("mac", "Save as image")
	v.fill("ref", "saved:1"+kb.Enter)
	v.awaitTasks(1)
	v.h.OK("image", "tag", "disk:1", "saved:1")
	release()
	v.sees("dialog .problem", "exists already")
	equal(v.t, "the image after Save", v.imageID("saved:1"), newer)
}
