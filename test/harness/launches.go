package harness

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// Launch is one start of a VM's QEMU.
type Launch struct {
	VM      string
	PID     int
	Running int // how many QEMUs ran at that moment, this one included
}

// WithLaunchLog returns the same Host with a QEMU that logs its starts, and a function that reads the log.
// The number of QEMUs rises only at a start, so the log has its exact peak.
func (h *Host) WithLaunchLog() (*Host, func() []Launch) {
	h.TB.Helper()
	log := filepath.Join(h.TB.TempDir(), "launches")
	pids := h.TB.TempDir()
	Check(h.TB, os.WriteFile(log, nil, 0o600))
	const script = `log=%s pids=%s
if [[ $* =~ machines/([^/]+)/ ]]; then
	: >"$pids/$$"
	running=0
	for file in "$pids"/*; do
		if [[ -e /proc/${file##*/}/exe ]]; then running=$((running + 1)); fi
	done
	echo "${BASH_REMATCH[1]} $$ $running" >>"$log"
fi`
	read := func() (launches []Launch) {
		h.TB.Helper()
		for line := range strings.Lines(string(Must[[]byte](h.TB)(os.ReadFile(log)))) {
			var launch Launch
			Must[int](h.TB)(fmt.Sscan(line, &launch.VM, &launch.PID, &launch.Running))
			launches = append(launches, launch)
		}
		return launches
	}
	return h.WithQEMUWrapper(fmt.Sprintf(script, quote(log), quote(pids))), read
}
