// Package network tests the network modes, published ports and VNC through the binary.
// Each test plays on machines of its own, made by package lab.
package network

import (
	"testing"

	"cocoon-macos/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
