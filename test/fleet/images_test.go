//go:build linux

package fleet

import (
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"cocoon-macos/internal/size"
	"cocoon-macos/test/fleet/cluster"
	"cocoon-macos/test/harness"
	"cocoon-macos/test/remote"
)

// testImages pulls disks that hold no guest. A pod has its image once its VM runs.
func testImages(t *testing.T, c *cluster.Cluster) {
	const password = "open-sesame"
	node := c.Node(harness.New(t).WithHaltingFirmware(), "puller", "--slots", "8").Up()
	registry := remote.New(t, remote.Options{Tokens: true, User: "team", Password: password})
	ref, first := registry.Disk("1", remote.Qcow2(t, 1, 4*size.MiB))
	create := func(namespace, name string, policy corev1.PullPolicy, secrets ...corev1.LocalObjectReference) cluster.Pod {
		spec := cluster.Spec(node.Name, name)
		spec.Namespace = namespace
		spec.Spec.ImagePullSecrets = secrets
		spec.Spec.Containers[0].Image = ref
		spec.Spec.Containers[0].ImagePullPolicy = policy
		return c.Create(spec)
	}
	remove := func(pod cluster.Pod) {
		c.Kubectl("delete", "pod", pod.Name, "-n", pod.Object().Namespace)
	}
	imageOf := func(pod cluster.Pod) string {
		defer remove(pod)
		return cluster.Container(pod.Await("running", func(pod corev1.Pod) bool { return cluster.Container(pod).State.Running != nil })).ImageID
	}
	login := corev1.LocalObjectReference{Name: "login"}
	addLogin := func(namespace string) {
		c.Kubectl("create", "secret", "docker-registry", login.Name, "-n", namespace,
			"--docker-server", registry.Host, "--docker-username", "team", "--docker-password", password)
	}

	t.Log("failures show")
	pod := create("default", "never", corev1.PullNever)
	pod.AwaitWaiting("ErrImageNeverPull", "imagePullPolicy is Never")
	remove(pod)
	equal(t, "the number of requests", len(registry.Requests()), 0)
	pod = create("default", "no-login", corev1.PullIfNotPresent)
	pod.AwaitWaiting("ErrImagePull", "imagePullSecrets")
	describes(c, pod.Name, "cocoon-macos-node  cannot pull "+ref)
	contains(t, "the error", c.Try("logs", pod.Name).Stderr, "waiting to start: ErrImagePull")
	remove(pod)

	t.Log("progress shows, and a deletion ends the pull")
	addLogin("default")
	registry.Misbehave(remote.HangAfter(size.MiB))
	pod = create("default", "slow", corev1.PullIfNotPresent, login)
	pod.AwaitWaiting("ContainerCreating", "%)")
	describes(c, pod.Name, "pulling sha256:"+first.Encoded()[:12])
	remove(pod)
	registry.Misbehave(nil)

	t.Log("a pull secret works, and the node reports the image")
	equal(t, "the image", imageOf(create("default", "with-login", corev1.PullIfNotPresent, login)), first.String())
	c.Eventually("the node to report the image", func() bool {
		return slices.ContainsFunc(node.Object().Status.Images, func(image corev1.ContainerImage) bool { return image.Names[0] == ref })
	})

	t.Log("each matching secret is tried in turn")
	stale := corev1.LocalObjectReference{Name: "stale"}
	c.Kubectl("create", "secret", "docker-registry", stale.Name,
		"--docker-server", registry.Host, "--docker-username", "team", "--docker-password", "expired")
	equal(t, "the image", imageOf(create("default", "rotated", corev1.PullAlways, stale, login)), first.String())

	t.Log("the tag moves, and only Always follows it")
	_, second := registry.Disk("1", remote.Qcow2(t, 2, size.MiB))
	before := len(registry.Requests())
	equal(t, "the stored image", imageOf(create("default", "stored", corev1.PullIfNotPresent)), first.String())
	equal(t, "the number of requests", len(registry.Requests()), before)
	equal(t, "the newest image", imageOf(create("default", "always", corev1.PullAlways, login)), second.String())

	t.Log("another namespace needs a login of its own, also for the stored image")
	c.Namespace("other")
	blobs := len(registry.Requests("/blobs/"))
	pod = create("other", "stranger", corev1.PullIfNotPresent)
	pod.AwaitWaiting("ErrImagePull", "denied access")
	remove(pod)
	spec := cluster.Spec(node.Name, "by-digest")
	spec.Namespace = "other"
	spec.Spec.Containers[0].Image = second.String()
	pod = c.Create(spec)
	pod.AwaitWaiting("ErrImagePull", "that the namespace may use")
	remove(pod)
	addLogin("other")
	pod = create("other", "friend", corev1.PullAlways, login)
	pod.AwaitWaiting("ErrImagePull", "bind the role cocoon-macos-node-secrets")
	c.Kubectl("create", "rolebinding", "secrets", "-n", "other", "--clusterrole=cocoon-macos-node-secrets", "--serviceaccount=cocoon-macos:node")
	equal(t, "the image", imageOf(pod), second.String())
	equal(t, "the number of requests for layers", len(registry.Requests("/blobs/")), blobs)

	equal(t, "whether the log has the password", strings.Contains(node.Log(), password), false)
	equal(t, "the number of VMs", len(node.Files("machines")), 0)
}

// testLazyImage runs a pod on a private image whose download has stalled.
func testLazyImage(t *testing.T, c *cluster.Cluster) {
	node := c.Node(harness.New(t).WithHaltingFirmware(), "lazy").Up()
	registry, ref, release := harness.StalledImage(t, remote.Options{Tokens: true, User: "team", Password: "lazy-password"})
	c.Kubectl("create", "secret", "docker-registry", "lazy-login",
		"--docker-server", registry.Host, "--docker-username", "team", "--docker-password", "lazy-password")
	spec := cluster.Spec(node.Name, "lazy")
	spec.Annotations = map[string]string{"cocoon-macos/lazy": "true"}
	spec.Spec.ImagePullSecrets = []corev1.LocalObjectReference{{Name: "lazy-login"}}
	spec.Spec.Containers[0].Image = ref
	pod := c.Create(spec)
	pod.Await("running", func(pod corev1.Pod) bool { return cluster.Container(pod).State.Running != nil })
	vm := node.Files("machines")[0]
	equal(t, "whether the VM's image is downloading", node.Inspect(vm).Download != nil, true)
	release()
	c.Eventually("the download to end", func() bool { return node.Inspect(vm).Download == nil })
	c.Kubectl("delete", "pod", pod.Name)
}
