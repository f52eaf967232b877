package provision

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"cocoon-macos/internal/egress"
	"cocoon-macos/internal/layer"
	"cocoon-macos/internal/network"
	"cocoon-macos/internal/opencore"
	"cocoon-macos/internal/vm/spec"
	"cocoon-macos/internal/vm/store"
)

func TestWhichClonesAreRefused(t *testing.T) {
	warm, twin := Origin{VM: "a", Warm: true}, Origin{VM: "a", KeepIdentity: true}
	asItIs := func(*store.Record) {}
	onTap := func(r *store.Record) { r.Net = network.Config{Mode: network.Tap, Tap: "tap0"} }
	for _, test := range []struct {
		from     Origin
		adjust   func(source *store.Record)
		settings string
		refusal  string // empty if the clone is allowed
	}{
		{warm, asItIs, `{"cpus": 4, "offline": true, "ssh_port": 2222, "ssh_user": "me", "labels": {"a": "1"}}`, ""},
		{warm, asItIs, `{"cpus": 2}`, "to change cpus"},
		{warm, asItIs, `{"boot_args": "-v"}`, "to change boot_args"},
		{warm, asItIs, `{"data_disks": ["size=1G"]}`, "to change data_disks"},
		{warm, asItIs, `{"ovmf_vars": "/vars"}`, "to change ovmf_vars"},
		{warm, asItIs, `{"net": "bridge", "bridge": "br0"}`, "keeps its source's MAC"},
		{warm, func(r *store.Record) { r.Saved = nil }, `{}`, "is not suspended"},
		{warm, func(r *store.Record) { r.Hardware.Hugepages = true }, `{}`, "hugepages rules out"},
		{Origin{VM: "a", Warm: true, Tag: "old"}, asItIs, `{}`, "holds no RAM"},
		{twin, asItIs, `{"cpus": 2, "model": "imac19,1"}`, ""},
		{twin, asItIs, `{"model": "MacPro7,1"}`, "cannot have another model"},
		{twin, onTap, `{"net": "user"}`, "keeps its source's MAC"},
		{Origin{VM: "a"}, onTap, `{}`, "has the TAP tap0 to itself"},
		{Origin{VM: "a"}, onTap, `{"net": "tap", "tap": "tap1"}`, ""},
	} {
		inherited := spec.Default()
		source := store.Record{Name: "a", Config: inherited.Config, Saved: &store.Saved{}}
		test.adjust(&source)
		inherited.Config = source.Config
		inherited = inherited.ForClone()

		var change spec.Change
		if err := json.Unmarshal([]byte(test.settings), &change); err != nil {
			t.Fatal(err)
		}
		clone, err := change.Apply(inherited)
		if err != nil {
			t.Fatal(err)
		}
		err = checkClone(test.from, source, clone, change.Alters(inherited))
		if (err == nil) != (test.refusal == "") || err != nil && !strings.Contains(err.Error(), test.refusal) {
			t.Errorf("%+v with %s gave %v, want %q", test.from, test.settings, err, test.refusal)
		}
	}
}

func TestEachPlanOfACloneConfinesItByItsSourceAsItThenIs(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	s, err := store.Open(t.TempDir())
	must(err)
	must(s.Dir.Init())
	source, err := s.Lock(t.Context(), "a")
	must(err)
	defer source.Unlock()
	must(os.Mkdir(string(source.Folder), 0o700))
	must(source.WriteSecrets(spec.Default().Secrets))
	record := store.Record{Name: "a", VMID: "0123456789abcdef", Config: spec.Default().Config, Disks: store.NewDisks()}
	record.Disks[store.NVRAMIndex].Layers = layer.Stack{"0000000000000001.qcow2"}
	record.Disks[store.SystemIndex].Layers = layer.Stack{"0000000000000002.qcow2"}
	record.Disks[store.NVRAMIndex].Size = 4096
	record.Disks[store.SystemIndex].Size = 1 << 30
	record.Hardware.Firmware = "0000000000000003.qcow2"
	record.Hardware.Identity, err = opencore.NewIdentity(opencore.DefaultModel)
	must(err)

	publicIfOpen := func(settings spec.Change, inherited egress.Policy) (spec.Change, error) {
		if inherited.Mode == egress.Open {
			spec.Egress.Set(&settings, egress.Public)
		}
		return settings, nil
	}
	d := &draft{request: Request{Clone: &Origin{VM: "a", Confine: publicIfOpen}}}
	for _, step := range []struct{ stored, want egress.Mode }{{"", egress.Public}, {egress.None, egress.None}} {
		record.Egress = step.stored
		must(source.Save(record))
		must(planClone(s, d))
		if got := d.Policy().Mode; got != step.want {
			t.Errorf("a source with egress %q gives %s, not %s", step.stored, got, step.want)
		}
	}
}
