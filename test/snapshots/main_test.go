// Package snapshots tests snapshots, clones, commits and the layers beneath them.
package snapshots

import (
	"testing"

	"cocoon-macos/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
