// Package queue tests the host's limits, its queue and its list of jobs through the real binary.
package queue

import (
	"testing"

	"cocoon-macos/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
