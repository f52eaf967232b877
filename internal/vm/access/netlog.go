package access

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"slices"

	"cocoon-macos/internal/bootwatch"
	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/logfile"
	"cocoon-macos/internal/network"
	"cocoon-macos/internal/state"
	"cocoon-macos/internal/usernet"
	"cocoon-macos/internal/vm/spec"
	"cocoon-macos/internal/vm/status"
	"cocoon-macos/internal/vm/store"
)

// CheckNetworkLog says why a VM has no network log, if it has none.
func CheckNetworkLog(ctx context.Context, s *store.Store, name string) error {
	vm, err := status.Inspect(ctx, s, name)
	if err != nil {
		return err
	}
	if vm.NetMode != network.User {
		return fault.Conflict.Errorf("vm %q has no network log, which only %s keeps", name, spec.Net.Name.Is(string(network.User)))
	}
	if run := s.Run(name); run.QEMU.Alive() && run.HasSlirp() {
		return fault.Conflict.Errorf("vm %q was started by an earlier release, whose network keeps no log", name)
	}
	return nil
}

// networkLog writes what a user-mode guest was allowed and refused since its latest start.
func networkLog(ctx context.Context, s *store.Store, name string, o LogOptions, out io.Writer) error {
	if err := CheckNetworkLog(ctx, s, name); err != nil {
		return err
	}
	reader, err := logfile.Open(s.Dir.Machine(name).Path(state.NetworkLog))
	if err != nil {
		return err
	}
	defer reader.Close()
	return readLogs(ctx, s.Run(name), o, out, func(out io.Writer, last bool) error {
		return reader.Lines(last, func(line string) error {
			text := bootwatch.PlainText(line) // such as the note on dropped lines
			if entry, ok := usernet.ParseEntry(line); ok {
				text = entry.String()
			}
			_, err := fmt.Fprintln(out, text)
			return err
		})
	})
}

// Refusals returns what a VM's network has refused since its latest start, each once and the latest last.
func Refusals(s *store.Store, name string) (refused []usernet.Entry, err error) {
	reader, err := logfile.Open(s.Dir.Machine(name).Path(state.NetworkLog))
	if err != nil {
		return nil, err
	}
	defer reader.Close()
	latest := map[string]usernet.Entry{} // by the rule that would allow it, or else by destination
	err = reader.Lines(true, func(line string) error {
		if entry, ok := usernet.ParseEntry(line); ok && (entry.Outcome == usernet.Refused || entry.Outcome == usernet.Cut) {
			latest[cmp.Or(entry.Remedy, entry.Destination())] = entry
		}
		return nil
	})
	return slices.SortedFunc(maps.Values(latest), func(a, b usernet.Entry) int { return a.At.Compare(b.At) }), err
}
