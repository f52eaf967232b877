// Package faults shows that kills, crashes, races and a full disk lose nothing.
// docs/guarantees.md lists the promises.
package faults

import (
	"testing"

	"cocoon-macos/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
