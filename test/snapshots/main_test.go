// Package snapshots tests snapshots, clones, commits and the layers beneath them.
package snapshots

import (
	"log/slog"
	"testing"

	"cocoon-macos/test/harness"
)

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler)) // some tests call the verbs in process
	harness.Main(m)
}
