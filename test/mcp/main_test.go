// Package mcp tests `cocoon-macos mcp` through the real binary, with the Go SDK's client and with npm's.
package mcp

import (
	"testing"

	"cocoon-macos/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
