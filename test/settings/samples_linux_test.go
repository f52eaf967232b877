package settings

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"cocoon-macos/internal/host"
	"cocoon-macos/internal/vm/spec"
	"cocoon-macos/test/harness"
	"cocoon-macos/test/lab"
)

// sample is a value of one setting, other than its default, and how inspect shows it.
type sample struct {
	flag string // the flag's value
	json string // the field's value; empty for a path on the host, which no request may name
	// field of inspect holds shows, as compact JSON. The field is the setting's name unless given.
	field, shows string

	needs     string // the JSON fields, with a comma after each, that the setting needs beside it
	needFlags []string
	needsLab  bool // it needs a network of the host
}

// files are what samples name on the host.
type files struct {
	loader, installer, code, vars, keyFile, key, cniConf, cniBin, shared string
}

func makeFiles(t *testing.T) files {
	t.Helper()
	f := files{loader: harness.MockLoader(t, "mock"), installer: harness.BlankDisk(t), keyFile: filepath.Join(t.TempDir(), "key"), cniBin: "/usr/lib/cni"}
	f.shared = t.TempDir()
	var err error
	f.code, f.vars, err = host.OVMF()
	harness.Check(t, err)
	harness.Tool(t, "ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", f.keyFile)
	f.key = string(harness.Must[[]byte](t)(os.ReadFile(f.keyFile)))
	cniFlags := lab.CNI(t, lab.BridgePlugin)
	f.cniConf = cniFlags[len(cniFlags)-1]
	return f
}

// labSetup makes the devices that samples name.
const labSetup = "ip link add br0 up type bridge; ip tuntap add tap0 mode tap; ip tuntap add tap1 mode tap"

func samples(f files) map[spec.Setting]sample {
	on := sample{flag: "true", json: "true", shows: "true"}
	text := func(value string) sample {
		quoted := fmt.Sprintf("%q", value)
		return sample{flag: value, json: quoted, shows: quoted}
	}
	secret := func(name, flag, value string) sample {
		return sample{flag: flag, json: fmt.Sprintf("%q", value), field: "secrets", shows: `"` + name + `"`}
	}
	inNetwork := func(s sample, mode string, more ...string) sample {
		s.needs = `"net": "` + mode + `",`
		s.needFlags = append([]string{"--net", mode}, more...)
		s.needsLab = true
		return s
	}
	const stored = `/layers/` // a file that was copied into the state directory
	smcKey := strings.Repeat("k", 64)
	bridge := sample{flag: "br0", json: `"br0"`, field: "bridge_dev", shows: `"br0"`}
	return map[spec.Setting]sample{
		spec.Labels:         {flag: "team=a=b", json: `{"team": "a=b"}`, shows: `{"team":"a=b"}`},
		spec.DefaultEnv:     {flag: "CI=a=b", json: `{"CI": "a=b"}`, shows: `{"CI":"a=b"}`},
		spec.DefaultWorkdir: text("/tmp/a b"),
		spec.CPUs:           {flag: "6", json: "6", shows: "6"},
		spec.Memory:         {flag: "1G", json: `"1G"`, shows: `"1024"`},
		spec.Hugepages:      on,
		spec.Suspendable:    on,
		spec.Resolution:     text("800x600"),
		spec.Accelerator:    text("kvm"),
		spec.Model:          {flag: "macpro7,1", json: `"macpro7,1"`, shows: `"MacPro7,1"`},
		spec.SMCKey:         secret("osk", smcKey, smcKey),
		spec.Storage:        {flag: "1G", json: "1073741824", shows: "1073741824"},
		spec.DataDisks:      {flag: "size=16M", json: `["size=16M"]`, shows: stored},
		spec.SSD:            on,
		spec.Installer:      {flag: f.installer, shows: stored},
		spec.Mounts:         {flag: f.shared + ":~/src:ro", json: `["work:src:ro"]`, shows: `["` + f.shared + `:src:ro"]`},
		spec.ShowPicker:     on,
		spec.BootArgs:       text("-v debug=1"),
		spec.ExitOnReboot:   on,
		spec.OpenCore:       text("none"),
		spec.OVMFCode:       {flag: f.code, shows: stored},
		spec.OVMFVars:       {flag: f.vars, shows: stored},
		spec.SSHPort:        {flag: "2222", json: "2222", shows: "2222"},
		spec.Publish:        {flag: "8080:80", json: `["8080:80"]`, shows: `["127.0.0.1:8080:80"]`},
		spec.Offline:        on,
		spec.Egress:         text("public"),
		spec.Allow:          {flag: "*.Example.com:443", json: `["*.Example.com:443"]`, shows: `["*.example.com:443"]`},
		spec.Deny:           {flag: "10.0.0.0/8", json: `["10.0.0.0/8"]`, shows: `["10.0.0.0/8"]`},
		spec.SSHUser:        text("admin"),
		spec.SSHPassword:    secret("ssh_password", "hunter2", "hunter2"),
		spec.SSHKey:         secret("ssh_key", f.keyFile, f.key),
		spec.Net: {
			flag: "bridge", json: `"bridge"`, field: "net_mode", shows: `"bridge"`,
			needs: `"bridge": "br0",`, needFlags: []string{"--bridge", "br0"}, needsLab: true,
		},
		spec.Tap:        inNetwork(text("tap0"), "tap"),
		spec.Bridge:     inNetwork(bridge, "bridge"),
		spec.CNINetwork: inNetwork(text("farm"), "cni", "--cni-conf-dir", f.cniConf),
		spec.CNIConfDir: inNetwork(sample{flag: f.cniConf, shows: f.cniConf}, "cni"),
		spec.CNIBinDir:  inNetwork(sample{flag: f.cniBin, shows: `"` + f.cniBin + `"`}, "cni", "--cni-conf-dir", f.cniConf),
	}
}
