// Package mounts tests shared folders through the real binary, with the NFS client of the stand-in's kernel.
package mounts

import (
	"testing"

	"cocoon-macos/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
