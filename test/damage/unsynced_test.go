package damage

import (
	"regexp"
	"slices"
	"testing"

	"cocoon-macos/internal/vm/disk"
	"cocoon-macos/test/harness"
)

func TestASnapshotSaysThatItsGuestDidNotSync(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	h.WarmClone("mac")
	do(h, "vm snapshot mac --tag synced")
	do(h, "vm set mac --ssh-password wrong")
	h.Says(0, "did not sync", "vm", "snapshot", "mac", "--tag", "refused")
	do(h, "vm suspend mac", "vm snapshot mac --tag suspended", "vm snapshot mac --tag reused")
	do(h, "vm stop --force mac", "vm snapshot mac --delete --tag reused", "vm snapshot mac --tag reused")

	want := []string{"refused", "suspended"}
	if got := h.Inspect("mac").Unsynced; !slices.Equal(got, want) {
		t.Errorf("inspect names %q, want %q", got, want)
	}
	table := h.OK("vm", "snapshots", "mac")
	for _, snapshot := range harness.JSON[[]disk.SnapshotInfo](h, "vm", "snapshots", "mac", "-o", "json") {
		noted := regexp.MustCompile(`(?m)^` + snapshot.Tag + ` .*did not sync$`).MatchString(table)
		if unsynced := slices.Contains(want, snapshot.Tag); snapshot.Unsynced != unsynced || noted != unsynced {
			t.Errorf("%+v is listed so:\n%s", snapshot, table)
		}
	}
}
