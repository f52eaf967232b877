package damage

import (
	"testing"

	"cocoon-macos/test/harness"
)

func TestVerifyNeedsNoRoomAndNoRightToWrite(t *testing.T) {
	t.Parallel()
	harness.SmallDisk(t, 1<<20) // skips the test where no user namespace can mount
	sound := harness.New(t)
	threeLayers(sound)
	damaged := sound.Copy(t)
	second := record(damaged, "mac").Snapshots[1].Disks[1].Layers.Top()
	cut(damaged, layerPath(damaged, second), 1)

	// Each script gets a copy of the state on a small file system at $0. The copy lacks the lock files.
	const prepare = `mount -t tmpfs -o size=32m,nr_inodes=100 none "$0" && cp -a "$COCOON_MACOS_HOME/." "$0" && rm -r "$0/locks" || exit 99; `
	for name, script := range map[string]string{
		"full":      `cat /dev/zero >"$0/filler"`,
		"no inodes": `n=0; while touch "$0/filler-$n"; do n=$((n+1)); done`,
		"read-only": `mount -o remount,bind,ro "$0" || exit 99`,
	} {
		t.Run(name, func(t *testing.T) {
			cramped := func(h *harness.Host) *harness.Host {
				h = h.In(t)
				h.Prefix = []string{"unshare", "-rm", "sh", "-c", prepare + script + `; COCOON_MACOS_HOME="$0" exec "$@"`, t.TempDir()}
				return h
			}
			cramped(sound).Prints(sound.In(t).OK("verify"), "verify")
			wantProblem(cramped(damaged), string(second)+": it is cut short", "affects VMs: mac\n")
		})
	}
}
