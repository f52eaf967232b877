// Package lazy tests guests that start before their image has been downloaded, with the real binary.
package lazy

import (
	"testing"

	"cocoon-macos/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
