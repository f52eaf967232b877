//go:build linux

package fleet

import (
	"io"
	"net"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"cocoon-macos/test/fleet/cluster"
	"cocoon-macos/test/harness"
	"cocoon-macos/test/lab"
)

// testCNI runs a node in namespaces of its own. It also has a kubelet's identity, not deploy/rbac.yaml's.
func testCNI(t *testing.T, c *cluster.Cluster) {
	machine := lab.New(t)
	go relay(machine.Listen(c.Address), c.Address)
	cni := lab.CNI(t, lab.BridgePlugin)
	node := c.Node(machine.Host(), "wired", "--network", "user,cni:farm", "--cni-conf-dir", cni[len(cni)-1]).AsKubelet().WithStandin().Up()
	unchanged := machine.Unchanged()

	c.Kubectl("create", "configmap", "wired", "--from-literal=PORT=8000")
	spec := cluster.Spec(node.Name, "wired", "sh", "-c", `echo "$IP" | nc -l -p "$PORT" >/dev/null`)
	spec.Annotations["cocoon-macos/network"] = "cni:farm"
	container := &spec.Spec.Containers[0]
	container.EnvFrom = []corev1.EnvFromSource{{ConfigMapRef: &corev1.ConfigMapEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: "wired"}}}}
	container.Env = []corev1.EnvVar{{Name: "IP", ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: "status.podIP"}}}}
	pod := c.Create(spec)
	ready := pod.Await("ready", cluster.Ready)
	ip := ready.Status.PodIP
	if !strings.HasPrefix(ip, "10.7.0.") || ip != node.Inspect(cluster.VM(ready)).IP {
		t.Fatalf("the pod has the address %q", ip)
	}
	var conn net.Conn
	c.Eventually("the command to listen", func() bool {
		var err error
		conn, err = machine.Dial("tcp", ip+":8000")
		return err == nil
	})
	answer := make([]byte, len(ip))
	harness.Must[int](t)(io.ReadFull(conn, answer))
	equal(t, "the address that the guest was told", string(answer), ip)
	harness.Check(t, conn.Close())
	pod.AwaitExit(0)
	c.Kubectl("delete", "pod", pod.Name)
	awaitNoPodFiles(c, node)
	node.NoVMLeft()
	unchanged()
}

// relay passes the listener's connections on to an address of the test's own loopback.
func relay(listener net.Listener, address string) {
	for {
		inside, err := listener.Accept()
		if err != nil {
			return
		}
		outside, err := net.Dial("tcp", address)
		if err != nil {
			_ = inside.Close()
			continue
		}
		pour := func(to, from net.Conn) {
			_, _ = io.Copy(to, from)
			_ = to.Close()
		}
		go pour(inside, outside)
		go pour(outside, inside)
	}
}
