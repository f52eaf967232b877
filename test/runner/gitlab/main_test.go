// Package gitlab tests the custom executor with a driver that follows GitLab's documented contract.
// No real gitlab-runner takes part.
package gitlab

import (
	"testing"

	"cocoon-macos/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
