package job

import (
	"context"

	"cocoon-macos/internal/event"
	"cocoon-macos/internal/vm/access"
	"cocoon-macos/internal/vm/spec"
	"cocoon-macos/internal/vm/store"
)

// maxRefusalsShown keeps the list short. macOS tries many hosts of its own accord, and the latest are the likeliest cause.
const maxRefusalsShown = 10

// ReportRefusals says what the network refused a VM whose command has failed, and which rule would allow each.
func ReportRefusals(ctx context.Context, s *store.Store, name string) {
	refused, err := access.Refusals(s, name)
	if err != nil {
		event.Warnf(ctx, "cannot tell what the network refused: %v", err)
	}
	if earlier := len(refused) - maxRefusalsShown; earlier > 0 {
		event.Warnf(ctx, "the network refused %d earlier destinations, and then these", earlier)
		refused = refused[earlier:]
	}
	for _, entry := range refused {
		if entry.Remedy == "" {
			event.Warnf(ctx, "the network refused %s: %s", entry.Attempt(), entry.Reason)
			continue
		}
		event.Warnf(ctx, "the network refused %s: %s; to let it through, add %s", entry.Attempt(), entry.Reason, spec.Allow.Name.Is(entry.Remedy))
	}
}
