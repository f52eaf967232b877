//go:build !linux

package fleet

import (
	"testing"

	"cocoon-macos/test/fleet/cluster"
)

func testCNI(t *testing.T, _ *cluster.Cluster) { t.Skip("CNI needs Linux") }
