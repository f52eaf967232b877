// Package suspend tests suspend, resume and warm clones through the real binary.
package suspend

import (
	"testing"

	"cocoon-macos/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
