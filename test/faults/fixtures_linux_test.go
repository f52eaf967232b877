package faults

import (
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"cocoon-macos/internal/layer"
	"cocoon-macos/internal/state"
	"cocoon-macos/internal/vm/spec"
	"cocoon-macos/test/harness"
	"cocoon-macos/test/remote"
)

// The fixtures stand for what users have, so those of a released format never change.
var writeFixtures = flag.Bool("write-fixtures", false, "make the fixtures of the present format, which must not exist yet")

func fixture(kind string, format int) string {
	return filepath.Join("testdata", fmt.Sprintf("%s-format-%d.tar.xz", kind, format))
}

func pack(t *testing.T, folder, archive string) {
	t.Helper()
	if _, err := os.Stat(archive); err == nil {
		t.Fatalf("%s exists", archive)
	}
	harness.Tool(t, "bsdtar", "-cJf", archive, "--uid", "0", "--gid", "0", "--numeric-owner", "--no-xattrs", "-C", folder, ".")
}

func unpack(t *testing.T, archive, folder string) {
	t.Helper()
	harness.Check(t, os.MkdirAll(folder, 0o700))
	harness.Tool(t, "bsdtar", "-xf", archive, "--no-same-owner", "-C", folder)
}

func TestWriteFixtures(t *testing.T) {
	if !*writeFixtures {
		t.Skip("it runs only with -write-fixtures")
	}
	l := newPopulatedLab(t)
	l.do("vm commit a work:v1", "firmware install --from {kit}/loader")
	l.With("COCOON_MACOS_OPENCORE=").OK(l.args("vm run --name c --ssh-password kept --ssh-port auto --storage 32M --boot-args=-v --ssd" + tiny + "work:v1")...)
	l.write("c", 4, system)
	l.do("vm snapshot c --tag live", "vm stop --force c")
	l.do("vm clone b --name s --start")
	l.stamp("s")
	l.do("vm suspend s", "vm clone s --name w --warm")
	pack(t, l.Dir, fixture("state", state.Format))

	// The bottom layer is large enough to be cut into parts.
	registry, pushed := remote.Distribution(t, remote.Options{}), t.TempDir()
	harness.Tool(t, "qemu-io", "-c", "write -P 7 8M 5M", l.kit.path("other.qcow2"))
	l.do("vm create --name layered" + tiny + "{kit}/other.qcow2")
	l.write("layered", 1, system)
	l.do("vm commit layered "+registry.Host+"/layered:v1", "image push "+registry.Host+"/layered:v1")
	save := func(path, name string) []byte {
		request := harness.Must[*http.Request](t)(http.NewRequest(http.MethodGet, registry.URL+"/v2/layered/"+path, nil))
		request.Header.Set("Accept", v1.MediaTypeImageManifest)
		response := harness.Must[*http.Response](t)(http.DefaultClient.Do(request))
		defer response.Body.Close()
		data := harness.Must[[]byte](t)(io.ReadAll(response.Body))
		harness.Check(t, os.WriteFile(filepath.Join(pushed, name), data, 0o600))
		return data
	}
	for _, blob := range blobsOf(t, save("manifests/v1", "manifest.json")) {
		save("blobs/"+blob.Digest.String(), blob.Digest.Encoded())
	}
	pack(t, pushed, fixture("image", state.Format))
}

func blobsOf(t *testing.T, manifest []byte) []v1.Descriptor {
	t.Helper()
	var parsed v1.Manifest
	harness.Check(t, json.Unmarshal(manifest, &parsed))
	return append(parsed.Layers, parsed.Config)
}

// format1World is what the state fixture of format 1 held when it was made.
func format1World() *world {
	s1 := disks{nvram: {1: 0x34}, system: {0xb0, 0x9b}, data: {1: 0x24}}
	s2 := s1
	a := s1
	b := s1
	s2[system] = content{0xb0, 0x9b, 0xb5}
	a[system], a[data] = content{0xb0, 0x9b, 0xb5, 0xc0}, content{1: 0x24, 3: 0x81}
	b[system][3] = pattern("b", system, 3)
	c := disks{system: a[system]}
	c[system][4] = pattern("c", system, 4)
	return &world{
		VMs: map[string]*machine{
			"a": {State: spec.Stopped, CPUs: 2, Storage: 16 << 20, Password: "cocoon", DataDisk: true, Disks: a, Snapshots: map[string]disks{"s1": s1, "s2": s2}},
			"b": {State: spec.Stopped, CPUs: 2, Storage: 16 << 20, Password: "cocoon", DataDisk: true, Disks: b},
			"c": {State: spec.Stopped, CPUs: 2, Storage: 32 << 20, Password: "kept", DataDisk: true, Disks: c, Snapshots: map[string]disks{"live": c}},
			"s": {State: spec.Suspended, CPUs: 2, Storage: 16 << 20, Password: "cocoon", DataDisk: true, Disks: b},
			"w": {State: spec.Suspended, CPUs: 2, Storage: 16 << 20, Password: "cocoon", DataDisk: true, Disks: b},
		},
		Images: map[string]content{"base:latest": baseContent, "work:v1": a[system]},
		Loader: "loader",
	}
}

func newFormat1Lab(t *testing.T) *lab {
	t.Helper()
	l := newLab(t, newKit(t))
	unpack(t, fixture("state", 1), l.Dir)
	return l
}

func TestAStateDirectoryOfFormat1OpensWhole(t *testing.T) {
	t.Parallel()
	l, model := newFormat1Lab(t), format1World()
	list := harness.JSON[[]spec.Status](l.Host, "vm", "list", "-o", "json")
	if len(list) != 5 || list[2].Error != "" || !list[2].SSD || list[2].Image != "work:v1" || list[2].LastExit == nil {
		t.Fatalf("vm list gives %+v", list)
	}
	l.do("verify", "df", "image list")
	l.Prints("freed 0B", "gc")
	l.expect("as it was unpacked", model)

	l.do("vm start s w") // QEMU 7.2 saved them, and a later one loads them too
	if l.stamp("s") != l.stamp("w") {
		t.Error("a warm clone and its source have not gone on from the same RAM")
	}
	l.do("vm stop --force s w")
	model.VMs["s"].State, model.VMs["w"].State = spec.Stopped, spec.Stopped

	l.do("vm start a b c", "vm clone a --name d --tag s2", "vm create --name e"+tiny+"work:v1")
	if info := l.Inspect("c"); info.SMBIOS != list[2].SMBIOS || info.SSHPort == 0 || l.stamp("c") == 0 {
		t.Errorf("vm c runs as %+v", info)
	}
	l.do("vm stop --force a b c", "vm restore a --tag s1", "vm snapshot a --delete --tag s2", "vm compact a", "verify")
	a := model.VMs["a"]
	model.VMs["d"] = &machine{State: spec.Stopped, CPUs: 2, Storage: a.Storage, Password: a.Password, DataDisk: true, Disks: a.Snapshots["s2"]}
	model.VMs["e"] = &machine{State: spec.Stopped, CPUs: 2, Storage: a.Storage, Password: a.Password, DataDisk: true, Disks: disks{system: a.Disks[system]}}
	a.Disks = a.Snapshots["s1"]
	deleteSnapshot(model)
	l.expect("after some use", model)

	l.do("vm rm a b c d e s w", "image rm base work:v1")
	l.NoVMLeft()
	if len(l.Files("layers")) > 0 {
		t.Errorf("layers are left: %q", l.Files("layers"))
	}
}

// servePushed serves the image fixture of format 1, and returns its manifest.
func servePushed(t *testing.T) (*remote.Server, []byte) {
	t.Helper()
	server, folder := remote.New(t, remote.Options{}), t.TempDir()
	unpack(t, fixture("image", 1), folder)
	manifest := harness.Must[[]byte](t)(os.ReadFile(filepath.Join(folder, "manifest.json")))
	for _, blob := range blobsOf(t, manifest) {
		server.Blob(blob.MediaType, harness.Must[[]byte](t)(os.ReadFile(filepath.Join(folder, blob.Digest.Encoded()))))
	}
	server.Manifest("v1", v1.MediaTypeImageManifest, manifest)
	return server, manifest
}

func TestAPushedImageOfFormat1OpensWhole(t *testing.T) {
	t.Parallel()
	server, manifest := servePushed(t)
	l, ref := newLab(t, newKit(t)), server.Ref("v1")
	l.do("vm run --name c"+tiny+ref, "vm stop --force c", "verify")
	model := &world{VMs: map[string]*machine{}, Images: map[string]content{ref: layeredContent()}}
	create(layeredContent())(model)
	l.expect("after the pull", model)
	l.qemuIO([]string{"open -r " + string(l.records()[0].Disks[system].Layers.Top()), "read -P 7 8M 5M"})
	if layers, blobs := l.images()[0].Layers, blobsOf(t, manifest); len(layers) != 2 || len(blobs) != 4 {
		t.Errorf("it has %d layers in %d blobs", len(layers), len(blobs))
	}
	// Today's build writes the same format: pushed again, it is the same manifest.
	again := remote.Distribution(t, remote.Options{}).Host + "/again:v1"
	l.do("image tag " + ref + " " + again)
	l.Prints(digest.FromBytes(manifest).String(), "image", "push", again)
}

// fingerprint changes with the name or the content of any file, apart from locks.
func (l *lab) fingerprint() string {
	l.TB.Helper()
	var all strings.Builder
	harness.Check(l.TB, filepath.WalkDir(l.Dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() && filepath.Dir(path) != l.store.Dir.Locks() {
			info := harness.Must[fs.FileInfo](l.TB)(entry.Info())
			fmt.Fprintln(&all, path, info.Size(), info.ModTime())
			if filepath.Ext(path) != string(layer.RAM) { // it is large, and mostly holes
				fmt.Fprintln(&all, digest.FromBytes(harness.Must[[]byte](l.TB)(os.ReadFile(path))))
			}
		}
		return err
	}))
	return all.String()
}

func TestANewerFormatIsRefusedUntouched(t *testing.T) {
	t.Parallel()
	server, manifest := servePushed(t)
	for tag, mediaType := range map[string]string{"image": "image.v1", "part": "part.v1"} {
		server.Manifest(tag, v1.MediaTypeImageManifest, []byte(strings.ReplaceAll(string(manifest), mediaType, tag+".v2")))
	}
	const version1, version2 = `"version": 1`, `"version": 2`
	onVM := []string{
		"vm start a", "vm snapshot a", "vm snapshot a --delete --tag s1", "vm restore a", "vm clone a", "vm set a --cpus 4",
		"vm compact a", "vm commit a new", "vm suspend a", "vm rm a", "gc",
	}
	for _, c := range []struct {
		name, file, old, new string
		refused              []string
	}{
		{"state", "format", "1", "2", append(onVM, "vm list", "verify", "image rm base", "vm create"+tiny+"base", "firmware install --from {kit}/loader2")},
		{"vm record", "machines/a/record.json", version1, version2, onVM},
		{"unknown field", "machines/a/record.json", version1, version1 + `, "gpu": true`, onVM},
		{"secrets", "machines/a/secrets", version1, version2, []string{"vm set a --ssh-password new", "vm clone a"}},
		{"image record", "images/base%3Alatest.json", version1, version2, []string{"image rm base", "image tag work:v1 base", "vm create" + tiny + "base", "gc"}},
		{"loader record", "loaders/installed.json", version1, version2, []string{"firmware install --from {kit}/loader2", "gc"}},
		{"registry", "format", "1", "1", []string{"image pull " + server.Ref("image"), "image pull " + server.Ref("part")}},
	} {
		t.Run(c.name, func(t *testing.T) {
			l := newFormat1Lab(t)
			path := filepath.Join(l.Dir, c.file)
			known := harness.Must[[]byte](t)(os.ReadFile(path))
			harness.Check(t, os.WriteFile(path, []byte(strings.Replace(string(known), c.old, c.new, 1)), 0o600))
			defer func() { harness.Check(t, os.WriteFile(path, known, 0o600)) }()
			before := l.fingerprint()
			for _, line := range c.refused {
				if result := l.Run(l.args(line)...); result.Code == 0 || !strings.Contains(result.Stderr, "upgrade") {
					t.Errorf("%s ended with %+v", line, result)
				}
				if l.fingerprint() != before {
					t.Fatalf("%s has changed the state directory", line)
				}
			}
		})
	}
}
