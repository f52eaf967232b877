// Package boot tests what lies between the host and the guest's kernel: doctor, the loader and the identity.
package boot

import (
	"testing"

	"cocoon-macos/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
