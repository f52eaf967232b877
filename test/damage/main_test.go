// Package damage tests through the real binary that damaged files are caught before they are used.
package damage

import (
	"testing"

	"cocoon-macos/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
