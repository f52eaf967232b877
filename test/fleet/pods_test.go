//go:build linux

package fleet

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"cocoon-macos/test/fleet/cluster"
	"cocoon-macos/test/harness"
)

// warm is a node whose pods are warm clones, which spares each a boot.
type warm struct {
	*cluster.Cluster
	t    *testing.T
	node *cluster.Node
}

// testPods gives each part a node of its own, so that their waits for back-offs and probes overlap.
func testPods(t *testing.T, c *cluster.Cluster) {
	for _, test := range []struct {
		name, node string
		run        func(warm)
	}{
		{"a pod lives as long as its guest", "warm-life", warm.guestLife},
		{"restart policies", "warm-restarts", warm.restarts},
		{"the node restarts", "warm-restarted", warm.nodeRestart},
		{"grace periods", "warm-grace", warm.grace},
		{"a command has its environment", "warm-command", warm.command},
		{"a pod has its own rules", "warm-rules", warm.rules},
		{"a pod mounts a share", "warm-share", warm.share},
		{"a listed image resumes", "warm-image", warm.image},
		{"logs, exec and port-forward", "warm-streams", warm.streams},
	} {
		t.Run(test.name, func(t *testing.T) {
			t.Parallel()
			c := c.In(t)
			h := harness.New(t)
			h.SuspendedClone("golden")
			node := c.Node(h, test.node, "--slots", "8", "--warm-source", "golden", "--warm-image", "listed:1", "--share", "work="+sharedFolder(h)).Up()
			test.run(warm{c, t, node})
			c.Eventually("the pods' VMs to go", func() bool { return slices.Equal(node.Files("machines"), []string{"golden"}) })
		})
	}
}

func (w warm) spec(name, script string) corev1.Pod {
	spec := cluster.Spec(w.node.Name, name)
	spec.Annotations["cocoon-macos/warm-source"] = "golden"
	if script != "" {
		spec.Spec.Containers[0].Command = []string{"sh", "-c", script}
	}
	return spec
}

func (w warm) awaitLog(pod, words string) {
	w.t.Helper()
	w.Eventually("the log of "+pod+" to have "+words, func() bool { return strings.Contains(w.Try("logs", pod).Stdout, words) })
}

// sharedFolder is what the nodes of testPods offer as "work".
func sharedFolder(h *harness.Host) string {
	folder := filepath.Join(filepath.Dir(h.Dir), "shared")
	harness.Check(h.TB, os.MkdirAll(folder, 0o755))
	return folder
}

func (w warm) share() {
	spec := w.spec("share", "echo from the pod >work/result")
	spec.Spec.RestartPolicy = corev1.RestartPolicyNever
	spec.Annotations["cocoon-macos/mounts"] = "work:work"
	w.Create(spec).AwaitExit(0)
	equal(w.t, "the file", harness.Tool(w.t, "cat", filepath.Join(sharedFolder(w.node.Host), "result")), "from the pod")
}

func (w warm) rules() {
	spec := w.spec("rules", fmt.Sprintf("cat </dev/tcp/10.0.2.2/%d", harness.FreePort(w.t)))
	spec.Spec.RestartPolicy = corev1.RestartPolicyNever
	spec.Annotations["cocoon-macos/allow"] = "example.test"
	w.Create(spec)
	awaitEvent(w.Cluster, "involvedObject.name=rules", "the host's loopback; to let it through, add metadata.annotations[cocoon-macos/allow]=host:")
}

func (w warm) image() {
	const bootLog = "dmesg | head -n 200 | md5sum" // its times differ from boot to boot
	h := w.node.Plain()
	h.OK("vm", "commit", "--warm", "golden", "listed:1")
	saved := h.OK("vm", "run", "--warm", "--rm", "--sudo", "listed:1", "--", "sh", "-c", bootLog)
	w.node.OK("image", "tag", "listed:1", "not-listed:1")
	bootOf := func(name string) string {
		spec := w.spec(name, bootLog)
		spec.Spec.Containers[0].SecurityContext = &corev1.SecurityContext{RunAsUser: new(int64)}
		clear(spec.Annotations)
		spec.Spec.Containers[0].Image = name + ":1"
		spec.Spec.Containers[0].Resources = corev1.ResourceRequirements{} // the image has them
		w.Create(spec).AwaitExit(0)
		return w.Kubectl("logs", name)
	}
	equal(w.t, "the boot of a listed image's pod", bootOf("listed"), saved)
	if bootOf("not-listed") == saved {
		w.t.Error("a pod has loaded RAM that the operator has not listed")
	}
}

func (w warm) command() {
	w.node.OK("vm", "start", "--wait", "golden")
	w.node.Shell("golden", "echo warm >/tmp/mark")
	w.node.OK("vm", "suspend", "golden")

	const secret = "it's a\n\"$secret\""
	spec := w.spec("env", `cat mark; printf '%s|' "$TOKEN" "$C_COLOUR" "$BOTH" "$0" "$(id -u)"; exit 3`)
	container := &spec.Spec.Containers[0]
	container.Args = []string{"$(C_COLOUR) $$(C_COLOUR)"}
	container.WorkingDir = "/tmp"
	container.SecurityContext = &corev1.SecurityContext{RunAsUser: new(int64)}
	named := corev1.LocalObjectReference{Name: "env"}
	container.EnvFrom = []corev1.EnvFromSource{{Prefix: "C_", ConfigMapRef: &corev1.ConfigMapEnvSource{LocalObjectReference: named}}}
	container.Env = []corev1.EnvVar{
		{Name: "TOKEN", ValueFrom: &corev1.EnvVarSource{SecretKeyRef: &corev1.SecretKeySelector{LocalObjectReference: named, Key: "token"}}},
		{Name: "BOTH", Value: "light $(C_COLOUR)"},
	}
	w.Kubectl("create", "configmap", "env", "--from-literal=COLOUR=blue", "--from-literal=no.name=x")
	pod := w.Create(spec)
	pod.AwaitWaiting("CreateContainerConfigError", `secrets "env" not found`)
	w.Kubectl("create", "secret", "generic", "env", "--from-literal=token="+secret)
	pod.AwaitExit(3)
	equal(w.t, "the log", w.Try("logs", "env").Stdout, "warm\n"+secret+"|blue|light blue|blue $(C_COLOUR)|0|")
	describes(w.Cluster, "env", "C_no.name")
	// Only the first warm clone after a suspend gets this notice.
	awaitEvent(w.Cluster, "involvedObject.name=env,type=Normal,reason=VMNotice", `preparing the RAM of vm "golden"`)

	spec = w.spec("no-program", "")
	spec.Spec.Containers[0].Args = []string{"no-such-program"}
	w.Create(spec).AwaitExit(127)
	contains(w.t, "the log", w.Kubectl("logs", "no-program"), "no-such-program")

	spec = w.spec("larger", "true")
	spec.Spec.Containers[0].Resources.Limits[corev1.ResourceMemory] = resource.MustParse("1Gi")
	contains(w.t, "the message", w.Create(spec).AwaitExit(128).Status.Message, "resources[memory]: a warm VM has the hardware of its source")
}

func (w warm) streams() {
	const secret = "only-in-the-environment"
	spec := w.spec("streams", "seq 3; until [ -e /tmp/go ]; do sleep 0.2; done; echo last >&2")
	spec.Spec.Containers[0].Env = []corev1.EnvVar{{Name: "WORD", Value: secret}}
	pod := w.Create(spec)
	pod.Await("ready", cluster.Ready)
	w.awaitLog("streams", "3")
	equal(w.t, "the tail", w.Kubectl("logs", "streams", "--tail", "2"), "2\n3")
	equal(w.t, "the empty tail", w.Kubectl("logs", "streams", "--tail", "0"), "")
	equal(w.t, "the first bytes", w.Kubectl("logs", "streams", "--limit-bytes", "3"), "1\n2")
	if got := w.Kubectl("logs", "streams", "--timestamps", "--tail", "1", "--since", "1h"); !regexp.MustCompile(`^\d{4}-\S+Z 3$`).MatchString(got) {
		w.t.Errorf("the line with its time is %q", got)
	}
	follow := w.Command("logs", "-f", "streams")
	followed := bufio.NewReader(harness.Must[io.ReadCloser](w.t)(follow.StdoutPipe()))
	following := w.Begin(follow)
	equal(w.t, "the first line", harness.Must[string](w.t)(followed.ReadString('\n')), "1\n")

	piped := w.Command("exec", "-i", "streams", "--", "sh", "-c", `cat; echo "$WORD" >&2; exit 7`)
	piped.Stdin = strings.NewReader("typed\x00\xff")
	equal(w.t, "the result of exec", w.Begin(piped).Result(), harness.Result{Stdout: "typed\x00\xff", Stderr: secret + "\ncommand terminated with exit code 7\n", Code: 7})
	w.terminal("streams")
	w.portForward("streams")
	w.checkSecretIsNotKept(secret)

	w.Kubectl("exec", "streams", "--", "touch", "/tmp/go")
	equal(w.t, "the rest of the log", string(harness.Must[[]byte](w.t)(io.ReadAll(followed))), "2\n3\nlast\n")
	equal(w.t, "the exit code of logs -f", following.Result().Code, 0)
	pod.AwaitExit(0)
}

// terminal gives kubectl one by script(1). Its size reaches the guest a moment after the command starts.
func (w warm) terminal(pod string) {
	kubectl := w.Command("exec", "-it", pod, "--", "sh", "-c", `until [ "$(stty size)" = "33 111" ]; do sleep 0.2; done; echo sized; exit 4`)
	line := "stty rows 33 cols 111; '" + strings.Join(kubectl.Args, "' '") + "'"
	script := exec.CommandContext(w.t.Context(), "script", "-qec", line, os.DevNull)
	defer harness.Must[io.WriteCloser](w.t)(script.StdinPipe()).Close()
	if result := w.Begin(script).Result(); result.Code != 4 || !strings.Contains(result.Stdout, "sized\r\n") {
		w.t.Errorf("exec on a terminal gave %+v", result)
	}
}

func (w warm) portForward(pod string) {
	forward := w.Command("port-forward", "--address", "127.0.0.1", pod, ":22")
	said := bufio.NewReader(harness.Must[io.ReadCloser](w.t)(forward.StdoutPipe()))
	running := w.Begin(forward)
	defer running.Result()
	defer func() { _ = running.Process.Kill() }()
	address := strings.Fields(harness.Must[string](w.t)(said.ReadString('\n')))[2]
	for range 2 {
		conn := harness.Must[net.Conn](w.t)(net.Dial("tcp", address))
		answer := bufio.NewReader(conn)
		contains(w.t, "the guest's greeting", harness.Must[string](w.t)(answer.ReadString('\n')), "SSH-2.0-")
		fmt.Fprint(conn, "not SSH\n")
		contains(w.t, "the guest's answer", string(harness.Must[[]byte](w.t)(io.ReadAll(answer))), "Invalid SSH identification")
		harness.Check(w.t, conn.Close())
	}
}

// checkSecretIsNotKept looks for a variable's value in the host's processes, the node's log and its files.
func (w warm) checkSecretIsNotKept(secret string) {
	places := []string{w.node.Log(), harness.Tool(w.t, "grep", "-rh", "", filepath.Join(w.node.Dir, "nodes"))}
	for _, p := range w.node.Processes() {
		environment, _ := os.ReadFile(fmt.Sprintf("/proc/%d/environ", p.PID))
		places = append(places, strings.Join(p.Args, " "), string(environment))
	}
	seen := strings.Join(places, "\n")
	contains(w.t, "what was searched", seen, "follow-command", `"restarts"`)
	equal(w.t, "whether the host keeps a variable's value", strings.Contains(seen, secret), false)
}

func (w warm) restarts() {
	// A restart has a fresh disk, so the file is never there.
	spec := w.spec("crashing", "test -e /tmp/ran && exit 9; touch /tmp/ran; echo crash; exit 1")
	spec.Spec.RestartPolicy = corev1.RestartPolicyOnFailure
	pod := w.Create(spec)
	crashed := pod.AwaitWaiting("CrashLoopBackOff", "waiting")
	if status := cluster.Container(crashed); status.RestartCount < 1 || status.LastTerminationState.Terminated.ExitCode != 1 || crashed.Status.Phase != corev1.PodRunning {
		w.t.Errorf("the status is %s", &crashed.Status)
	}
	equal(w.t, "the previous log", w.Kubectl("logs", "--previous", "crashing"), "crash")
	w.Kubectl("delete", "pod", "crashing")

	spec = w.spec("once", "true")
	spec.Spec.RestartPolicy = corev1.RestartPolicyOnFailure
	equal(w.t, "the restarts of a success", cluster.Container(w.Create(spec).AwaitExit(0)).RestartCount, 0)
}

// createWithFinalizer makes a pod that stays in the API after its deletion, so that its end can be read.
func (w warm) createWithFinalizer(name, script string) cluster.Pod {
	spec := w.spec(name, script)
	spec.Finalizers = []string{"example.com/test"}
	spec.Spec.RestartPolicy = corev1.RestartPolicyAlways
	return w.Create(spec)
}

func (w warm) grace() {
	const loop = "echo up; while :; do sleep 0.2; done"
	// The clean-up outlasts the two seconds that a cancelled `vm exec` allows.
	polite := w.createWithFinalizer("polite", `trap 'sleep 3; echo bye; exit 0' TERM; `+loop)
	deaf := w.createWithFinalizer("deaf", `trap 'echo no' TERM; `+loop)
	idle := w.createWithFinalizer("idle", "")
	w.awaitLog("polite", "up")
	w.awaitLog("deaf", "up")
	idle.Await("ready", cluster.Ready)
	w.Kubectl("delete", "pod", "--wait=false", "polite", "deaf", "idle")
	polite.AwaitExit(0)
	equal(w.t, "the log", w.Kubectl("logs", "polite"), "up\nbye")
	idle.AwaitExit(0)
	contains(w.t, "the console", w.Kubectl("logs", "idle"), "stand-in: poweroff")

	w.awaitLog("deaf", "no")
	equal(w.t, "whether a pod within its grace period has ended", cluster.Ended(deaf.Object()), false)
	w.Kubectl("delete", "pod", "--wait=false", "--grace-period=1", "deaf")
	contains(w.t, "the message", cluster.Container(deaf.AwaitExit(137)).State.Terminated.Message, "grace period")
}

func (w warm) guestLife() {
	spec := w.spec("lasting", "")
	spec.Spec.RestartPolicy = corev1.RestartPolicyAlways
	spec.Spec.SecurityContext = &corev1.PodSecurityContext{RunAsUser: new(int64)}
	pod := w.Create(spec)
	first := cluster.VM(pod.Await("ready", cluster.Ready))
	w.Try("exec", "lasting", "--", "shutdown", "-h", "now") // it drops the connection
	again := pod.Await("ready again", func(pod corev1.Pod) bool { return cluster.Ready(pod) && cluster.Container(pod).RestartCount == 1 })
	if cluster.VM(again) == first || cluster.Container(again).LastTerminationState.Terminated.ExitCode != 0 {
		w.t.Errorf("after vm %s shut down, the status is %s", first, &again.Status)
	}

	w.Kubectl("exec", "lasting", "--", "sh", "-c", "kill $(cat /run/sshd.pid)")
	unready := pod.Await("unready", func(pod corev1.Pod) bool { return !cluster.Ready(pod) })
	equal(w.t, "the VM of the unready pod", cluster.VM(unready), cluster.VM(again))
	describes(w.Cluster, "lasting", "SSH does not answer")

	harness.Check(w.t, syscall.Kill(w.node.Inspect(cluster.VM(again)).PID, syscall.SIGKILL))
	killed := pod.Await("told of the kill", func(pod corev1.Pod) bool { return cluster.Container(pod).LastTerminationState.Terminated.ExitCode != 0 })
	equal(w.t, "the exit code", cluster.Container(killed).LastTerminationState.Terminated.ExitCode, 137)
	w.Kubectl("delete", "pod", "lasting")
}

func (w warm) nodeRestart() {
	const script = "echo before; until [ -e /tmp/go ]; do sleep 0.2; done; echo after; exit 5"
	h := w.node.Host
	pods := map[string]cluster.Pod{}
	vms := map[string]string{}
	names := []string{"going-on", "ending", "deleted", "cut-off"}
	for _, name := range names {
		pods[name] = w.Create(w.spec(name, script))
	}
	for _, name := range names {
		vms[name] = cluster.VM(pods[name].Await("ready", cluster.Ready))
		w.awaitLog(name, "before")
	}
	// The operator's clone of a pod's VM looks like one, and is not the node's.
	h.OK("vm", "clone", vms["deleted"], "--name", "deleted-00000000")
	runner := func(name string) (found []harness.Process) {
		return slices.DeleteFunc(h.Processes(), func(p harness.Process) bool {
			return !slices.Contains(p.Args, "follow-command") || !slices.Contains(p.Args, vms[name])
		})
	}

	w.node.Kill(syscall.SIGTERM)
	w.node.Up()
	w.node.Kill(os.Kill)
	w.Kubectl("delete", "pod", "deleted", "--force")
	h.Shell(vms["ending"], "touch /tmp/go")
	w.Eventually("the command to end", func() bool { return len(runner("ending")) == 0 })
	harness.Kill(w.t, runner("cut-off")[0].ID, syscall.SIGKILL)
	harness.Kill(w.t, h.Supervisor(vms["going-on"]), syscall.SIGKILL)
	w.node.Up()

	equal(w.t, "whether the deleted pod has a VM", slices.Contains(h.Files("machines"), vms["deleted"]), false)
	equal(w.t, "the reason", cluster.Container(pods["cut-off"].AwaitExit(137)).State.Terminated.Reason, "ContainerStatusUnknown")
	w.Eventually("a new supervisor", func() bool {
		return slices.ContainsFunc(h.Processes(), func(p harness.Process) bool {
			return p.Args[1] == "supervise" && slices.Contains(p.Args, vms["going-on"])
		})
	})
	w.Kubectl("exec", "going-on", "--", "touch", "/tmp/go")
	for _, name := range []string{"going-on", "ending"} {
		pods[name].AwaitExit(5)
		equal(w.t, "the log of "+name, w.Kubectl("logs", name), "before\nafter")
	}
	equal(w.t, "the VMs", strings.Join(h.Files("machines"), " "), "deleted-00000000 golden")
	h.OK("vm", "rm", "deleted-00000000")
}
