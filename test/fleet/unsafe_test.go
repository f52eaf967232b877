//go:build linux

package fleet

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"cocoon-macos/test/fleet/cluster"
	"cocoon-macos/test/harness"
)

// The source's stored password is out of date, so every login and sudo here needs the one in the node's environment.
func testWarmPodsThatMustNotRun(t *testing.T, c *cluster.Cluster) {
	h := harness.New(t).With("COCOON_MACOS_SSH_PASSWORD=cocoon")
	h.SuspendedClone("golden")
	h.OK("vm", "set", "golden", "--ssh-password", "out-of-date")
	w := warm{c, t, c.Node(h, "warm-unsafe", "--warm-source", "golden").Up()}

	spec := w.spec("control", "id -u")
	spec.Spec.SecurityContext = &corev1.PodSecurityContext{RunAsUser: new(int64)}
	w.Create(spec).AwaitExit(0)
	equal(t, "the log", w.Kubectl("logs", "control"), "0")

	w.unwritableRecord()
	w.failedRefresh()
	c.Eventually("the pods' VMs to go", func() bool { return slices.Equal(w.node.Files("machines"), []string{"golden"}) })
}

// unwritableRecord holds a pod back with a missing Secret, and meanwhile puts a folder where its record belongs.
func (w warm) unwritableRecord() {
	spec := w.spec("unrecorded", "true")
	secret := corev1.LocalObjectReference{Name: "unrecorded"}
	spec.Spec.Containers[0].EnvFrom = []corev1.EnvFromSource{{SecretRef: &corev1.SecretEnvSource{LocalObjectReference: secret}}}
	pod := w.Create(spec)
	uid := pod.AwaitWaiting("CreateContainerConfigError", "not found").UID
	harness.Check(w.t, os.MkdirAll(filepath.Join(w.node.Dir, "nodes", w.node.Name, "pods", string(uid), "pod.json"), 0o700))
	w.Kubectl("create", "secret", "generic", secret.Name)
	contains(w.t, "the message", cluster.Container(pod.AwaitExit(128)).State.Terminated.Message, "the command was not started", "cannot record")
}

func (w warm) failedRefresh() {
	w.node.OK("vm", "start", "--wait", "golden")
	w.node.OK("vm", "exec", "--sudo", "golden", "--", "chmod", "0", "/usr/bin/sudo")
	w.node.OK("vm", "suspend", "golden")
	pod := w.Create(w.spec("stale", "true"))
	waiting := pod.AwaitWaiting("RunContainerError", "would run with its old clock and entropy")
	equal(w.t, "the phase", waiting.Status.Phase, corev1.PodPending)
	w.Kubectl("delete", "pod", "stale")
}
