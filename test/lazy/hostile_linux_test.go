package lazy

import (
	"bytes"
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"cocoon-macos/internal/download"
	"cocoon-macos/internal/lazy"
	"cocoon-macos/internal/size"
	"cocoon-macos/internal/vm/spec"
	"cocoon-macos/test/harness"
	"cocoon-macos/test/remote"
)

// forgedConfig is what docs/formats.md requires of a config with an index.
type forgedConfig struct {
	Disk  digest.Digest `json:"disk"`
	Index []forgedIndex `json:"index"`
}

type forgedIndex struct {
	Layer digest.Digest `json:"layer"`
	download.Index
}

// forge serves content as the layer with the claimed digest, with an index of indexed. It returns the reference and the last part.
func (s site) forge(claimed digest.Digest, content, indexed []byte) (ref string, tail v1.Descriptor) {
	const head = 4 * size.MiB
	index := harness.Must[download.Index](s.TB)(download.NewIndex(s.TB.Context(), bytes.NewReader(indexed), int64(len(indexed)), size.MiB))
	config := harness.Must[[]byte](s.TB)(json.Marshal(forgedConfig{claimed, []forgedIndex{{claimed, index}}}))
	manifest := s.manifest
	manifest.Config = s.registry.Blob(manifest.Config.MediaType, config)
	manifest.Layers = nil
	for i, data := range [][]byte{content[:head], content[head:]} {
		part := s.registry.Blob(s.manifest.Layers[i].MediaType, data)
		part.Annotations = maps.Clone(s.manifest.Layers[i].Annotations)
		part.Annotations["vnd.cocoon.macos.layer.digest"] = claimed.String()
		manifest.Layers = append(manifest.Layers, part)
	}
	s.registry.Manifest("forged", v1.MediaTypeImageManifest, harness.Must[[]byte](s.TB)(json.Marshal(manifest)))
	return s.registry.Ref("forged"), manifest.Layers[1]
}

// wantStopped waits for a VM to be stopped for its image, and checks that all who ask are told why.
func (s site) wantStopped(name, why string) {
	s.TB.Helper()
	harness.Eventually(s.TB, "the VM to be stopped", func() bool { return s.Inspect(name).State == spec.Stopped })
	vm := s.Inspect(name)
	if !strings.Contains(vm.LastExit.Detail, why) || vm.Download == nil || vm.Download.State != lazy.Failed || !strings.Contains(vm.Download.Problem, why) {
		s.TB.Errorf("the VM has ended with %+v, and its download is %+v; want %q", vm.LastExit, vm.Download, why)
	}
	if result := s.Run("verify"); result.Code == 0 || !strings.Contains(result.Stdout+result.Stderr, why) {
		s.TB.Errorf("verify: %+v", result)
	}
}

func TestHostileImages(t *testing.T) {
	p := publish(t, 1)
	honest := harness.Must[[]byte](t)(os.ReadFile(p.disk))
	evil := harness.Must[[]byte](t)(os.ReadFile(remote.Qcow2(t, 9, diskSize)))

	t.Run("another image's layer with an index of its own", func(t *testing.T) {
		s := p.site(t)
		forged, tail := s.forge(digest.FromBytes(honest), evil, evil)
		openForged, openHonest := make(chan struct{}), make(chan struct{})
		s.registry.Misbehave(remote.Both(
			remote.When(isFor([]v1.Descriptor{tail}), remote.Until(openForged)), remote.When(isFor(s.manifest.Layers[1:]), remote.Until(openHonest)),
		))
		s.OK(harness.Small("run", "forged", forged, "--lazy")...)
		s.OK(harness.Small("run", "honest", s.ref, "--lazy")...)
		if count := len(s.Fetchers()); count != 2 {
			t.Errorf("there are %d fetchers for two indexes", count)
		}
		close(openForged)
		s.wantStopped("forged", "should have the digest "+digest.FromBytes(honest).String())
		close(openHonest)
		harness.Eventually(t, "the honest download to end", func() bool { return s.image().Download == nil })
		s.wantDisk(p.disk)
		if state := s.Inspect("honest").State; state != spec.Running {
			t.Errorf("the honest VM is %s", state)
		}
		s.OK("vm", "rm", "forged")
		s.OK("image", "rm", forged)
		s.OK("gc")
		s.awaitOrdinary()
	})

	t.Run("the same index from a registry with other bytes", func(t *testing.T) {
		s := p.site(t)
		release := s.holdBackTail()
		s.OK(harness.Small("run", "honest", s.ref, "--lazy")...)
		hostile := newSite(s.Host, p.stock, remote.Options{})
		hostile.registry.Misbehave(remote.When(isFor(s.manifest.Layers), remote.Corrupt))
		s.OK(harness.Small("create", "other", hostile.ref, "--lazy")...)
		log := filepath.Join(s.Dir, "downloads", s.Files("downloads")[0], "fetcher.log")
		harness.Eventually(t, "both registries to have failed", func() bool {
			return len(hostile.registry.Requests(s.manifest.Layers[1].Digest.String())) > 0 && len(harness.Must[[]byte](t)(os.ReadFile(log))) > 0
		})
		release()
		s.awaitOrdinary()
		s.wantDisk(p.disk)
		if state := s.Inspect("honest").State; state != spec.Running {
			t.Errorf("the honest VM is %s", state)
		}
	})

	t.Run("the real layer arrives by a pull without an index", func(t *testing.T) {
		s := p.site(t)
		forged, tail := s.forge(digest.FromBytes(honest), evil, evil)
		defer s.holdBack(append(s.manifest.Layers[1:], tail)...)()
		s.OK(harness.Small("run", "forged", forged, "--lazy")...)
		s.OK(harness.Small("run", "honest", s.ref, "--lazy")...)
		flat, _ := s.registry.Disk("flat", p.disk)
		s.OK("image", "pull", flat)
		harness.Eventually(t, "the fetchers to end", func() bool { return len(s.Fetchers()) == 0 && s.Inspect("forged").State == spec.Stopped })
		if exit, state := s.Inspect("forged").LastExit, s.Inspect("honest").State; !strings.Contains(exit.Detail, "does not match") || state != spec.Running {
			t.Errorf("the forged VM has ended with %+v, and the honest one is %s", exit, state)
		}
	})

	t.Run("bytes that do not match the index", func(t *testing.T) {
		s := p.site(t)
		content := bytes.Clone(honest)
		content[len(content)-100]++
		forged, tail := s.forge(digest.FromBytes(honest), content, honest)
		release := s.holdBack(tail)
		s.OK(harness.Small("run", "mac", forged, "--lazy")...)
		release()
		s.wantStopped("mac", "does not match the image's index")
		s.Says(1, "does not match the image's index", "image", "pull", forged)
	})

	t.Run("a header that names a host file", func(t *testing.T) {
		s := p.site(t)
		pointing := filepath.Join(t.TempDir(), "pointing.qcow2")
		harness.Check(t, os.WriteFile(pointing, honest, 0o600))
		remote.QEMUImg(t, "rebase", "-u", "-F", "qcow2", "-b", p.disk, pointing)
		content := harness.Must[[]byte](t)(os.ReadFile(pointing))
		forged, tail := s.forge(digest.FromBytes(content), content, content)
		defer s.holdBack(tail)()
		s.Says(1, "points at the host file", harness.Small("run", "mac", forged, "--lazy")...)
		s.NoVMLeft()
	})

	t.Run("an index of another length", func(t *testing.T) {
		s := p.site(t)
		forged, _ := s.forge(digest.FromBytes(honest), honest, honest[:5*size.MiB])
		s.Says(2, "its index gives the layer", harness.Small("run", "mac", forged, "--lazy")...)
	})
}
