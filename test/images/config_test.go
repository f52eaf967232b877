package images

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"cocoon-macos/internal/image"
	"cocoon-macos/internal/vm/spec"
	"cocoon-macos/test/harness"
	"cocoon-macos/test/remote"
)

func inspectImage(h *harness.Host, args ...string) image.View {
	h.TB.Helper()
	return harness.JSON[image.View](h, append([]string{"image", "inspect"}, args...)...)
}

func storedPassword(h *harness.Host, name string) string {
	h.TB.Helper()
	var secrets spec.Secrets
	harness.Check(h.TB, json.Unmarshal(harness.Must[[]byte](h.TB)(os.ReadFile(filepath.Join(h.Dir, "machines", name, "secrets"))), &secrets))
	return secrets.Password
}

func TestAnImageBringsItsSettingsToAnotherHost(t *testing.T) {
	t.Parallel()
	registry := remote.Distribution(t, remote.Options{})
	ref := registry.Ref("golden")
	author := harness.New(t)
	author.OK(harness.Small("create", "mac", remote.Qcow2(t, 1, 1<<20),
		"--ssd", "--model", "MacPro7,1", "--ssh-user", "ci", "--ssh-password", "hunter2", "--label", "team=ios", "--label", "tier=1",
		"--default-env", "CI=1", "--default-workdir", "src", "--publish", "auto:80", "--ssh-port", "auto", "--allow", "host")...)
	author.Says(0, "its VMs need --ssh-password; --with-password would store it", "vm", "commit", "mac", "plain")
	said := author.Says(0, "for anyone who can pull it", "vm", "commit", "mac", ref, "--with-password", "--keep-identity")
	if serial := author.Inspect("mac").SMBIOS.Serial; !strings.Contains(said.Stderr, "has the serial number "+serial) {
		t.Errorf("no warning of the shared identity in %q", said.Stderr)
	}
	id := strings.TrimSpace(said.Stdout)
	if plain := inspectImage(author, "plain"); plain.ID.String() == id || plain.Layers[0] != inspectImage(author, ref).Layers[0] {
		t.Errorf("an image with the same disk and another config is %+v, beside %s", plain, id)
	}
	author.Prints(id, "vm", "commit", "mac", ref, "--with-password", "--keep-identity")
	manifest := author.OK("image", "push", ref)
	if got := inspectImage(author, ref).Source.String(); got != manifest {
		t.Errorf("after the push the registry's digest is shown as %q, not %s", got, manifest)
	}

	h := harness.New(t)
	far := inspectImage(h, "--remote", ref)
	if far.ID.String() != id || far.Source.String() != manifest || far.Config.Defaults.CPUs != 2 || !far.HasPassword || far.VirtualSize == 0 {
		t.Errorf("the remote image is %+v", far)
	}
	if _, err := os.Stat(h.Dir); err == nil {
		t.Error("a remote inspect has stored something")
	}
	author.OK("image", "tag", ref, registry.Ref("second"))
	author.OK("image", "push", registry.Ref("second"))
	h.Prints("golden\nsecond", "image", "tags", strings.TrimSuffix(ref, ":golden"))

	h.OK("vm", "create", "--name", "a", ref)
	a := h.Inspect("a")
	if a.CPUs != 2 || a.Memory != "512" || !a.SSD || a.SSHUser != "ci" || a.DefaultEnv["CI"] != "1" || a.DefaultWorkdir != "src" ||
		a.SMBIOS != author.Inspect("mac").SMBIOS || a.ImageDigest != id || storedPassword(h, "a") != "hunter2" {
		t.Errorf("a VM from the image is %+v", a)
	}
	if len(a.Publish)+len(a.Allow) > 0 || a.SSHListen != "" || a.Egress != "open" {
		t.Errorf("the image has brought ports or rules: %+v", a)
	}
	if shown := h.OK("image", "inspect", ref) + h.OK("image", "ls", "-o", "json"); strings.Contains(shown, "hunter2") {
		t.Errorf("the password is printed:\n%s", shown)
	}

	h.OK("vm", "create", "--name", "b", ref, "--cpus", "4", "--ssd=false", "--model", "iMac20,1", "--label", "tier=2", "--default-env", "CI=", "--ssh-password", "other")
	b := h.Inspect("b")
	if b.CPUs != 4 || b.Memory != "512" || b.SSD || b.SMBIOS.Model != "iMac20,1" || len(b.DefaultEnv) > 0 ||
		!maps.Equal(b.Labels, spec.LabelSet{"team": "ios", "tier": "2"}) || storedPassword(h, "b") != "other" {
		t.Errorf("with flags over its image, a VM is %+v", b)
	}
}

func TestHistoryOutlivesTheImagesName(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	h.OK("image", "import", remote.Qcow2(t, 1, 1<<20), "v0")
	for i := range 2 {
		from, name := fmt.Sprint("v", i), fmt.Sprint("mac", i)
		h.OK("vm", "create", "--name", "source", from)
		h.OK("vm", "clone", "source", "--name", name)
		h.OK("vm", "rm", "source")
		h.OK("image", "rm", from)
		harness.Tool(t, "qemu-io", "-f", "qcow2", "-c", fmt.Sprintf("write -P %d 0 4k", i+1), h.Inspect(name).Disk)
		h.OK("vm", "commit", name, fmt.Sprint("v", i+1))
	}
	steps := harness.JSON[[]image.Step](h, "image", "history", "v2", "-o", "json")
	layers := inspectImage(h, "v2").Layers
	if len(steps) != len(layers) {
		t.Fatalf("the history of %v is %+v", layers, steps)
	}
	for i, by := range []string{"(not recorded)", "commit", "commit"} {
		if step := steps[i]; step.By != by || step.Layer != layers[i] || step.Size == 0 || step.At.IsZero() != (i == 0) {
			t.Errorf("step %d is %+v, want %s of %s", i, step, by, layers[i])
		}
	}
}

func TestPullPolicies(t *testing.T) {
	t.Parallel()
	registry := remote.New(t, remote.Options{})
	ref, first := registry.Disk("moving", remote.Qcow2(t, 1, 1<<20))
	h := harness.New(t)
	digestWith := func(policy string) string {
		return h.Inspect(h.OK("vm", "create", "--pull", policy, ref)).ImageDigest
	}
	h.Says(3, "--pull never rules out a pull", "vm", "create", "--pull", "never", ref)
	h.Says(2, `--pull must be always, missing or never, not "yes"`, "vm", "create", "--pull", "yes", ref)
	if asked := registry.Requests(); len(asked) > 0 {
		t.Errorf("the registry was asked: %v", asked)
	}
	digestWith("missing")
	_, second := registry.Disk("moving", remote.Qcow2(t, 2, 1<<20))
	for _, step := range []struct {
		policy string
		want   digest.Digest
	}{{"missing", first}, {"never", first}, {"always", second}} {
		if got := digestWith(step.policy); got != step.want.String() {
			t.Errorf("--pull %s gave %s, want %s", step.policy, got, step.want)
		}
	}
	fetched := len(registry.Requests("blobs"))
	digestWith("always")
	if again := len(registry.Requests("blobs")); again != fetched {
		t.Errorf("a tag that has not moved cost %d requests for blobs", again-fetched)
	}
	h.OK("image", "tag", ref, "local")
	h.Says(2, "names no registry", "vm", "create", "--pull", "always", "local")
}

func TestAConfigIsUntrusted(t *testing.T) {
	t.Parallel()
	registry := remote.New(t, remote.Options{})
	disk := registry.Blob("application/octet-stream", harness.Must[[]byte](t)(os.ReadFile(remote.Qcow2(t, 1, 1<<20))))
	publish := func(config string) string {
		tag := digest.FromString(config).Encoded()[:8]
		registry.Manifest(tag, v1.MediaTypeImageManifest, harness.Must[[]byte](t)(json.Marshal(v1.Manifest{
			Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: v1.MediaTypeImageManifest,
			Config: registry.Blob("application/vnd.cocoon.macos.config.v1+json", []byte(config)), Layers: []v1.Descriptor{disk},
		})))
		return registry.Ref(tag)
	}
	with := func(fields string) string { return fmt.Sprintf(`{"disk": %q, %s}`, disk.Digest, fields) }
	h := harness.New(t)
	for config, words := range map[string]string{
		`[]`:                   "its config is not valid",
		`{"disk": "sha256:0"}`: "it describes the disk",
		with(`"x": "` + strings.Repeat("x", 4<<20) + `"`):                                                 "the limit is 4",
		with(`"defaults": {"cpus": 3}`):                                                                   "must be even",
		with(`"defaults": {"memory_mib": 9000000000000}`):                                                 "memory is impossible",
		with(`"defaults": {"env": {"A;reboot": "1"}}`):                                                    "not a valid name",
		with(`"defaults": {"model": "x,file=/etc/passwd"}`):                                               "is unknown",
		with(`"labels": {"\u001b[2J": "1"}`):                                                              "not a valid key",
		with(`"identity": {"model": "iMac19,1", "serial": "<x/>"}`):                                       "malformed serial number",
		with(`"history": [{"layer": "x"}]`):                                                               "where a SHA-256 digest belongs",
		with(`"defaults": {"cpus": 2, "memory_mib": 512}, "warm": {"ram": {"digest": "sha256:../../x"}}`): "where a SHA-256 digest belongs",
	} {
		h.Says(2, words, "vm", "create", publish(config))
	}
	h.NoVMLeft()

	const hostSettings = `"publish": ["0.0.0.0:80:80"], "mounts": ["/:/host"], "allow": ["host"], "ovmf_code": "/etc/passwd"`
	vm := h.Inspect(h.OK("vm", "create", "--egress", "public", publish(with(hostSettings+`, "defaults": {"cpus": 6, `+hostSettings+`}`))))
	if shown := string(harness.Must[[]byte](t)(json.Marshal(vm))); vm.CPUs != 6 || len(vm.Publish)+len(vm.Allow) > 0 || vm.OVMFCode == "/etc/passwd" || strings.Contains(shown, "/host") {
		t.Errorf("a config has set more than its defaults: %s", shown)
	}
}

func TestADamagedConfigIsNoticed(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	h.OK(harness.Small("create", "mac", remote.Qcow2(t, 1, 1<<20))...)
	h.OK("vm", "commit", "mac", "golden")
	path := filepath.Join(h.Dir, "images", h.Files("images")[0])
	record := string(harness.Must[[]byte](t)(os.ReadFile(path)))
	harness.Check(t, os.WriteFile(path, []byte(strings.Replace(record, `cpus\":2`, `cpus\":6`, 1)), 0o600))
	h.Says(1, "is damaged", "vm", "create", "golden")
	h.OK("image", "rm", "golden")
}

func TestTheHostsLimitsCountAnImagesMemory(t *testing.T) {
	t.Parallel()
	registry := remote.Distribution(t, remote.Options{})
	author := harness.New(t)
	for _, memory := range []string{"256", "2048"} {
		author.OK(harness.Small("create", memory, harness.BlankDisk(t), "--memory", memory)...)
		author.OK("vm", "commit", memory, registry.Ref(memory))
		author.OK("image", "push", registry.Ref(memory))
	}
	h := harness.New(t).WithHaltingFirmware()
	h.OK("limit", "--memory", "1G")
	h.Says(4, "2GiB", "vm", "run", registry.Ref("2048"))
	if layers := h.Layers(); len(layers) > 0 {
		t.Errorf("an image that can never start was pulled: %q", layers)
	}
	h.OK("vm", "run", registry.Ref("256"))
}
