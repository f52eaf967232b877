//go:build linux

package node

import (
	"errors"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/yaml"

	"cocoon-macos/internal/size"
)

// podOf reads a pod whose spec and only container have these further fields.
func podOf(t *testing.T, annotations, spec, container string) *corev1.Pod {
	t.Helper()
	if !strings.Contains(container, "image:") {
		container = "image: tahoe:26, " + container
	}
	var pod corev1.Pod
	text := "metadata: {name: pod, labels: {app: mac}, annotations: {" + annotations + "}}\nspec: {containers: [{name: mac, " + container + "}], " + spec + "}"
	if err := yaml.UnmarshalStrict([]byte(text), &pod); err != nil {
		t.Fatal(err)
	}
	return &pod
}

func offering() *config {
	return &config{networks: []offeredNetwork{{name: userNetwork}, {name: "cni:farm"}}, warmSources: []string{"golden"}}
}

func TestARefusalNamesItsField(t *testing.T) {
	for _, test := range []struct{ field, annotations, spec, container string }{
		{field: "spec.initContainers", spec: "initContainers: [{name: first}]"},
		{field: "spec.volumes", spec: "volumes: [{name: kube-api-access-x, hostPath: {path: /data}}]"},
		{field: "spec.volumes", spec: "volumes: [{name: mine, projected: {}}]"},
		{field: "spec.hostNetwork", spec: "hostNetwork: true"},
		{field: "spec.hostPID", spec: "hostPID: true"},
		{field: "spec.hostIPC", spec: "hostIPC: true"},
		{field: "spec.resourceClaims", spec: "resourceClaims: [{name: gpu}]"},
		{field: "spec.hostAliases", spec: "hostAliases: [{ip: 192.0.2.1}]"},
		{field: "spec.dnsConfig", spec: "dnsConfig: {}"},
		{field: "spec.readinessGates", spec: "readinessGates: [{conditionType: x}]"},
		{field: "spec.resources", spec: "resources: {}"},
		{field: "spec.securityContext.runAsUser", spec: "securityContext: {runAsUser: 501}"},
		{field: "spec.securityContext.sysctls", spec: "securityContext: {sysctls: [{name: a, value: b}]}"},
		{field: ".securityContext.runAsNonRoot", spec: "securityContext: {runAsNonRoot: true}", container: "securityContext: {runAsUser: 0}"},
		{field: ".securityContext.privileged", container: "securityContext: {privileged: true}"},
		{field: ".securityContext.capabilities.add", container: "securityContext: {capabilities: {add: [NET_ADMIN]}}"},
		{field: ".livenessProbe", container: "livenessProbe: {}"},
		{field: ".readinessProbe", container: "readinessProbe: {}"},
		{field: ".startupProbe", container: "startupProbe: {}"},
		{field: ".lifecycle", container: "lifecycle: {}"},
		{field: ".stdin", container: "stdin: true"},
		{field: ".ports[].hostPort", container: "ports: [{containerPort: 22, hostPort: 2222}]"},
		{field: ".resources[example.com/gpu]", container: "resources: {requests: {example.com/gpu: 1}}"},
		{field: ".env[1].name", container: "env: [{name: A}, {name: my.name}]"},
		{field: ".image", container: "image: /var/disk.qcow2"},
		{field: ".image", container: "image: ../disk.qcow2"},
		{field: ".image", container: "image: 'file:///disk.qcow2'"},
		{field: ".image", container: "image: 'http://127.0.0.1:1/disk.qcow2'"},
		{field: "[cocoon-macos/disk-size]", annotations: "cocoon-macos/disk-size: large"},
		{field: "[cocoon-macos/network]", annotations: "cocoon-macos/network: cni"},
		{field: "[cocoon-macos/lazy]", annotations: "cocoon-macos/lazy: soon"},
		{field: "[cocoon-macos/warm-source]", annotations: "cocoon-macos/warm-source: other"},
		{field: "[cocoon-macos/warm-source]", annotations: "cocoon-macos/warm-source: ''"},
		{field: "[cocoon-macos/egress]", annotations: "cocoon-macos/egress: some"},
		{field: "[cocoon-macos/deny]", annotations: "cocoon-macos/deny: 'a.test, *'"},
		{field: "[cocoon-macos/opencore]", annotations: "cocoon-macos/opencore: /loader"},
	} {
		_, err := offering().requestOf(podOf(t, test.annotations, test.spec, test.container))
		if refusal, ok := errors.AsType[unsupportedError](err); !ok || !strings.HasSuffix(refusal.field, test.field) {
			t.Errorf("%+v gave %v", test, err)
		}
	}
}

func TestWhatKubernetesAddsIsAccepted(t *testing.T) {
	pod := podOf(t, "other.io/note: x, cocoon-macos/network: ' cni:farm ', cocoon-macos/disk-size: 100Gi",
		"volumes: [{name: kube-api-access-abcde, projected: {}}], securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}",
		"ports: [{containerPort: 22}], securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}")
	if w, err := offering().requestOf(pod); err != nil || w.network.name != "cni:farm" || w.diskSize != 100*size.GiB {
		t.Errorf("the request is %+v, with %v", w, err)
	}
}

func TestResourcesBecomeHardware(t *testing.T) {
	for resources, want := range map[string][2]int64{
		"":                                  {0, 0},
		"requests: {cpu: 100m, memory: 8G}": {2, 7630},
		"requests: {cpu: 3}":                {4, 0},
		"requests: {cpu: 1}, limits: {cpu: 6, memory: 4Gi}": {6, 4096},
		"limits: {cpu: 1e30, memory: 1e30}":                 {2 << 30, 1 << 30},
	} {
		w, err := offering().requestOf(podOf(t, "", "", "resources: {"+resources+"}"))
		if got := [2]int64{int64(w.cpus), w.memoryMiB}; err != nil || got != want {
			t.Errorf("%q gave %v and %v, want %v", resources, got, err, want)
		}
	}
}
