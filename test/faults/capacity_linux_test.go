package faults

import (
	"cocoon-macos/internal/capacity"
	"cocoon-macos/internal/vm/spec"
)

// capacityScenarios change the host's limits, or start a VM in its only place.
// A place that a kill left taken would have the repeated command refused.
func capacityScenarios() []scenario {
	onePlace := commands("limit --vms 1")
	setLimits := func(limits capacity.Limits) []stage { return []stage{func(w *world) { w.Limits = limits }} }
	return []scenario{
		{name: "limit", prepare: onePlace, command: "limit --vms 2 --memory 1G", stages: setLimits(capacity.Limits{VMs: 2, MemoryMiB: 1024})},
		{name: "limit-lift", prepare: onePlace, command: "limit --vms 0", stages: setLimits(capacity.Limits{})},
		{name: "start-limited", prepare: onePlace, command: "vm start a", stages: []stage{power("a", spec.Running)}},
		{name: "job-limited", prepare: onePlace, command: "vm run --rm --queue-timeout 1m --name c --wait-timeout 50ms" + tiny + "base -- true", code: jobFailed},
		{name: "start-waiting", prepare: onePlace, from: spec.Running, command: "vm start b --queue-timeout 20ms", code: timedOut},
		{
			name: "restore-limited", prepare: onePlace, from: spec.Running, command: "vm restore a --tag s1 --force",
			stages: []stage{together(restore, power("a", spec.Running))},
		},
	}
}
