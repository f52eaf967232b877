// Package lifecycle tests making, booting, stopping and removing VMs through the real binary.
package lifecycle

import (
	"testing"

	"cocoon-macos/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
