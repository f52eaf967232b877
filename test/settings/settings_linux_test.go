package settings

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"cocoon-macos/internal/cmdline"
	"cocoon-macos/internal/vm/spec"
	"cocoon-macos/test/harness"
	"cocoon-macos/test/lab"
)

// trial is one setting on a host of its own, which has the image "blank".
type trial struct {
	*harness.Host
	spec.Description
	sample
	shared  string       // the folder that the server offers as "work"
	machine *lab.Machine // nil unless the sample needs one
}

func newTrial(t *testing.T, f files, setting spec.Setting, s sample) trial {
	t.Helper()
	tr := trial{Description: setting.Describe(), sample: s, shared: f.shared}
	if tr.field == "" {
		tr.field = string(tr.Name)
	}
	if s.needsLab {
		tr.machine = lab.New(t)
		tr.machine.Shell(labSetup)
		tr.Host = tr.machine.Host()
	} else {
		tr.Host = harness.New(t)
	}
	tr.Host = tr.With("COCOON_MACOS_OPENCORE=" + f.loader)
	tr.OK("image", "import", f.installer, "blank")
	return tr
}

func (tr trial) flags() []string {
	return append([]string{"--" + cmdline.Flag(tr.Name) + "=" + tr.flag}, tr.needFlags...)
}

func (tr trial) shown(vm string) string {
	tr.TB.Helper()
	var value bytes.Buffer
	harness.Check(tr.TB, json.Compact(&value, harness.JSON[spec.Object](tr.Host, "vm", "inspect", vm)[tr.field]))
	return value.String()
}

// has checks that the VM has the sample's value. A secret's is looked for where it is kept, and must be nowhere else.
func (tr trial) has(vm string) {
	tr.TB.Helper()
	if got := tr.shown(vm); !strings.Contains(got, tr.shows) {
		tr.TB.Errorf("inspect shows %s of vm %s as %s, want %s", tr.field, vm, got, tr.shows)
	}
	if !tr.Secret {
		return
	}
	kept := harness.Must[[]byte](tr.TB)(os.ReadFile(filepath.Join(tr.Dir, "machines", vm, "secrets")))
	if !bytes.Contains(kept, []byte(tr.json)) || strings.Contains(tr.OK("vm", "inspect", vm), tr.json) {
		tr.TB.Errorf("the secret of vm %s is not kept, or is shown", vm)
	}
}

func TestEverySettingThroughEveryFront(t *testing.T) {
	f := makeFiles(t)
	all := samples(f)
	for _, setting := range spec.Settings() {
		t.Run(string(setting.Describe().Name), func(t *testing.T) {
			t.Parallel()
			s, found := all[setting]
			if !found {
				t.Fatal("the setting has no sample; add one to samples")
			}
			tr := newTrial(t, f, setting, s)
			tr.OK(append([]string{"vm", "create", "--name", "made", "blank"}, tr.flags()...)...)
			tr.has("made")
			tr.clone()
			tr.set()
			tr.throughAPI()
		})
	}
}

func (tr trial) clone() {
	switch tr.Clone {
	case spec.Inherited:
		tr.OK("vm", "clone", "made", "--name", "clone")
		tr.has("clone")
	case spec.AutomaticPorts:
		tr.OK("vm", "clone", "made", "--name", "clone")
		if got := tr.shown("clone"); got != "0" && got != "[]" {
			tr.TB.Errorf("the clone has its source's fixed port: %s", got)
		}
	case spec.Exclusive:
		if tr.Name == spec.Tap.Name { // in tap mode a VM cannot go without one
			tr.Says(2, "to itself", "vm", "clone", "made", "--name", "clone")
			return
		}
		tr.OK("vm", "clone", "made", "--name", "clone")
		if got := tr.shown("clone"); got != "[]" {
			tr.TB.Errorf("the clone has inherited %s", got)
		}
	default:
		tr.TB.Errorf("the clone rule %q is unknown", tr.Clone)
	}
}

func (tr trial) set() {
	line := append([]string{"vm", "set", "changed"}, tr.flags()...)
	if tr.When == spec.Never {
		tr.Says(2, "unknown flag", line...)
		return
	}
	tr.OK("vm", "create", "--name", "changed", "blank")
	if before := tr.shown("changed"); !tr.Secret && strings.Contains(before, tr.shows) {
		tr.TB.Fatalf("the sample is the default: %s", before)
	}
	tr.OK(line...)
	tr.has("changed")
}

func (tr trial) throughAPI() {
	server := tr.Serve("--share", "work="+tr.shared)
	if tr.machine != nil {
		server.Client.Transport = &http.Transport{Dial: tr.machine.Dial}
	}
	expect := func(status int, line, fields string) string {
		tr.TB.Helper()
		body := fmt.Sprintf(`{%s %q: %s}`, fields, tr.Name, tr.json)
		response := harness.Must[*http.Response](tr.TB)(server.Do(tr.TB.Context(), line, strings.NewReader(body)))
		defer response.Body.Close()
		answer := string(harness.Must[[]byte](tr.TB)(io.ReadAll(response.Body)))
		if response.StatusCode != status {
			tr.TB.Fatalf("%s %s gave %d %s, want %d", line, body, response.StatusCode, answer, status)
		}
		return answer
	}
	create := `"name": "posted", "image": "blank",` + tr.needs
	switch {
	case tr.json == "":
		tr.json = fmt.Sprintf("%q", tr.flag)
		if answer := expect(400, "POST /v1/vms", create); !tr.HostFile || !strings.Contains(answer, string(tr.Name)) {
			tr.TB.Errorf("a path was refused with %s", answer)
		}
		return
	case slices.Contains(tr.needFlags, "--cni-conf-dir"):
		// A request finds its networks in the host's own folder, so the name can only be seen to arrive.
		if answer := expect(404, "POST /v1/vms", create); !strings.Contains(answer, "/etc/cni/net.d") {
			tr.TB.Errorf("the network was refused with %s", answer)
		}
		return
	case tr.Clone == spec.Exclusive:
		tr.OK("vm", "rm", "made")
	}
	expect(201, "POST /v1/vms", create)
	tr.has("posted")
	if tr.When == spec.Never {
		expect(400, "PATCH /v1/vms/posted", "")
		return
	}
	tr.OK("vm", "create", "--name", "patched", "blank")
	expect(200, "PATCH /v1/vms/patched", "")
	tr.has("patched")
}

func TestInspectTellsWhatIsInForce(t *testing.T) {
	t.Parallel()
	h := harness.New(t).WithHaltingFirmware()
	h.OK(harness.Small("run", "mac", harness.BlankDisk(t), "--ssh-port", "auto")...)
	expect := func(offline, exitOnReboot bool, pending string) spec.Status {
		t.Helper()
		vm := h.Inspect("mac")
		got := string(harness.Must[[]byte](t)(json.Marshal(vm.Pending)))
		if vm.Offline != offline || vm.ExitOnReboot != exitOnReboot || got != pending {
			t.Errorf("offline is %t, exit_on_reboot %t and pending %s; want %t, %t and %s", vm.Offline, vm.ExitOnReboot, got, offline, exitOnReboot, pending)
		}
		return vm
	}
	port := expect(false, false, `{}`).SSHPort

	h.Says(0, "from its next start", "vm", "set", "mac", "--offline", "--exit-on-reboot", "--ssh-port", "0", "--label", "a=1")
	if vm := expect(false, false, `{"exit_on_reboot":true,"offline":true}`); vm.SSHPort != 0 || port == 0 || vm.Labels["a"] != "1" {
		t.Errorf("the port was %d, and the VM is %+v", port, vm)
	}
	// A second change is measured against the start too, and one that goes back is pending no more.
	h.OK("vm", "set", "mac", "--exit-on-reboot=false")
	expect(false, false, `{"offline":true}`)
	h.OK("vm", "set", "mac", "--exit-on-reboot")
	expect(false, false, `{"exit_on_reboot":true,"offline":true}`)

	h.OK("vm", "clone", "mac", "--name", "clone")
	if clone := h.Inspect("clone"); !clone.Offline || !clone.Pending.IsZero() {
		t.Errorf("the clone is %+v", clone)
	}
	h.OK("vm", "stop", "--force", "mac")
	expect(true, true, `{}`)
	h.OK("vm", "start", "mac")
	expect(true, true, `{}`)
}
