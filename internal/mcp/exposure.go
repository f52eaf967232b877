package mcp

import (
	"cmp"
	"context"
	"strings"

	"cocoon-macos/internal/egress"
	"cocoon-macos/internal/event"
	"cocoon-macos/internal/vm/spec"
)

// warnOfListedVM tells the operator if a VM that the agent may use can reach more than the internet.
func warnOfListedVM(ctx context.Context, vm spec.Status) {
	if cmp.Or(vm.Egress, egress.Open) == egress.Open && !vm.Offline {
		event.Warnf(ctx, "vm %q keeps its own settings, so the agent can reach this host and its networks from there", vm.Name)
		return
	}
	warnOfAllowRules(ctx, vm)
}

// warnOfAllowRules names the rules that the agent gets from a VM, and that may open the host or a private network.
func warnOfAllowRules(ctx context.Context, vm spec.Status) {
	var opening []string
	for _, text := range vm.Allow {
		if rule, err := egress.ParseRule(text); err != nil || !rule.OpensOnlyPublic() {
			opening = append(opening, text)
		}
	}
	if len(opening) > 0 && !vm.Offline {
		event.Warnf(ctx, "the agent gets the allow rules of vm %q, and these may let it reach this host or a private network: %s", vm.Name, strings.Join(opening, ", "))
	}
}
