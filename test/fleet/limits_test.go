//go:build linux

package fleet

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"cocoon-macos/test/fleet/cluster"
	"cocoon-macos/test/harness"
)

// testHostLimits has a node with free slots on a host whose only place the CLI has taken.
func testHostLimits(t *testing.T, c *cluster.Cluster) {
	h := harness.New(t).WithHaltingFirmware()
	h.OK("image", "import", harness.BlankDisk(t), "blank:1")
	h.OK("limit", "--vms", "1", "--memory", "600M")
	h.OK(harness.Small("run", "cli", "blank:1")...)
	node := c.Node(h, "limited").Up()
	pod := func(name, memory string) corev1.Pod {
		spec := blankPod(node, name)
		spec.Spec.Containers[0].Resources.Limits[corev1.ResourceMemory] = resource.MustParse(memory)
		return spec
	}

	refused := c.Create(pod("too-large", "1Gi")).AwaitExit(128)
	contains(t, "the message", refused.Status.Message, "the host's limit is 600MiB")
	queued := c.Create(pod("queued", "512Mi"))
	queued.AwaitWaiting("WaitingForRoom", "the host's limit of 1 VM is reached")
	h.OK("vm", "stop", "--force", "cli")
	queued.Await("running", func(pod corev1.Pod) bool { return cluster.Container(pod).State.Running != nil })
	h.Says(4, "the host's limit of 1 VM is reached", "vm", "start", "cli")
}
