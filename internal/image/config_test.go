package image_test

import (
	"encoding/json"
	"path/filepath"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"

	"cocoon-macos/internal/image"
	"cocoon-macos/internal/layer"
	"cocoon-macos/internal/opencore"
	"cocoon-macos/internal/vm/spec"
)

func FuzzConfig(f *testing.F) {
	disk := digest.FromString("disk")
	identity, err := opencore.NewIdentity(opencore.DefaultModel)
	if err != nil {
		f.Fatal(err)
	}
	file := image.File{Digest: digest.FromString("file"), Size: 1}
	good, _ := json.Marshal(image.Config{
		Disk:     disk,
		Defaults: image.Defaults{CPUs: 2, MemoryMiB: 512, User: "ci", BootArgs: "-v", Env: map[string]string{"CI": "1"}},
		Labels:   map[string]string{"team": "ios"},
		Identity: &identity,
		History:  []image.Step{{By: "commit", Layer: disk}},
		Warm:     &image.Warm{Identity: identity, RAM: file, Devices: file, NVRAM: file, Firmware: file},
	})
	layers := layer.Stack{layer.ImageName(disk)}
	if _, err := image.ParseConfig(good, layers); err != nil {
		f.Fatal(err)
	}
	f.Add(good)
	for _, change := range [][2]string{
		{`"cpus":2`, `"cpus":-3`},
		{`"ci"`, `"-oProxyCommand=id"`},
		{`"ci"`, `"${TOKEN}"`},
		{`"ci"`, `"ci;id"`},
		{`00:00Z"`, `00:00+24:00"`},
		{`"created_by"`, `"created_at":"2026-01-01T00:00:00-24:00","created_by"`},
		{file.Digest.String(), "sha256:../../secrets"},
		{file.Digest.String(), "bare"},
		{`"ssh_user"`, `"publish":["80:80"],"mounts":["/:/host"],"opencore":"/etc","ssh_user"`},
	} {
		f.Add([]byte(strings.Replace(string(good), change[0], change[1], 1)))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		config, err := image.ParseConfig(data, layers)
		if err != nil {
			return
		}
		if _, err := json.Marshal(config); err != nil {
			t.Errorf("no list of images could be printed: %v", err)
		}
		for _, name := range (image.Image{Config: config}).WarmFiles() {
			if !name.Valid() || filepath.Base(string(name)) != string(name) {
				t.Errorf("the file %q is outside the store", name)
			}
		}
		const hasLoader = true
		if vm, err := spec.FromImage(config, hasLoader); err == nil {
			checkHarmless(t, vm)
		}
	})
}

// checkHarmless fails if a VM has got from its image what could reach the host.
func checkHarmless(t *testing.T, vm spec.Spec) {
	t.Helper()
	for _, setting := range spec.Default().ChangeTo(vm).Given() {
		if about := setting.Describe(); about.HostFile || about.Group == spec.GroupNetwork {
			t.Errorf("the image has set %s to %q", about.Name, setting.Format(vm))
		}
	}
	if user := vm.Secrets.User; strings.HasPrefix(user, "-") || strings.ContainsAny(user, " $%;&|<>()`'\"\\") {
		t.Errorf("a shell or OpenSSH would act on the user %q", user)
	}
}
