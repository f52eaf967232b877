package image

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/layer"
	"cocoon-macos/internal/lazy"
	"cocoon-macos/internal/registry"
	"cocoon-macos/internal/size"
	"cocoon-macos/internal/state"
	"cocoon-macos/internal/vocab"
	"cocoon-macos/test/remote"
)

// host is a state directory with nothing but images in it.
type host struct {
	*Store
	t     *testing.T
	login registry.Credentials // none, whatever the user's Docker config holds
}

func newHost(t *testing.T) host {
	t.Helper()
	dir, err := state.Open(filepath.Join(t.TempDir(), "state, with a comma"))
	must(t, err)
	layers := layer.NewStore(dir, func() ([]layer.Name, error) { return Roots(dir) })
	return host{NewStore(dir, layers, lazy.NewStore(dir, layers, "")), t, registry.Anonymous}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantFault(t *testing.T, err error, kind fault.Kind, message string) {
	t.Helper()
	if fault.KindOf(err) != kind || !strings.Contains(err.Error(), message) {
		t.Errorf("got %v (%s), want an error of the kind %s with %q", err, fault.KindOf(err), kind, message)
	}
}

func (h host) work() *layer.Work {
	h.t.Helper()
	w, err := h.layers.Begin()
	must(h.t, err)
	h.t.Cleanup(func() { w.End(context.Background()) })
	return w
}

func (h host) add(path, name string) Image {
	h.t.Helper()
	img, err := h.Import(h.t.Context(), path, name, ImportOptions{})
	must(h.t, err)
	return img
}

// want checks the stored names and the number of layer files.
func (h host) want(layers int, names ...string) {
	h.t.Helper()
	images, err := h.List(context.Background())
	must(h.t, err)
	var got []string
	for _, img := range images {
		got = append(got, img.Name)
	}
	files, err := h.layers.List()
	must(h.t, err)
	slices.Sort(names)
	if !slices.Equal(got, names) || len(files) != layers {
		h.t.Fatalf("the store has %q in %d layers, want %q in %d", got, len(files), names, layers)
	}
}

// wantSame checks that an image shows the same disk as a file.
func (h host) wantSame(img Image, path string, as format) {
	h.t.Helper()
	remote.QEMUImg(h.t, "compare", "-f", "qcow2", "-F", string(as), h.layers.Path(img.Layers.Top()), path)
}

func TestNames(t *testing.T) {
	t.Parallel()
	h := newHost(t)
	h.want(0)
	must(t, h.Remove(t.Context(), "nothing"))
	if h.dir.Exists() {
		t.Error("listing and removing made the state directory")
	}
	img := h.add(remote.RawDisk(t, 1, size.MiB), "base")
	hex := img.Digest().Encoded()
	for _, ref := range []string{"base", " base:latest\n", hex, "sha256:" + hex, registry.Short(img.Digest()), strings.ToUpper(hex[:12]), "base@sha256:" + hex} {
		if got, err := h.Get(ref); err != nil || got.Name != "base:latest" || got.VirtualSize != size.MiB || got.Size < size.MiB {
			t.Errorf("Get(%q) = %+v, %v", ref, got, err)
		}
	}
	for _, ref := range []string{"base:1", hex[:3], "other@sha256:" + hex} {
		_, err := h.Get(ref)
		wantFault(t, err, fault.NotFound, fmt.Sprintf("image %q not found", ref))
	}
	for _, name := range []string{hex, "sha256:" + hex, "a@sha256:" + hex, "Base", "../x", "", "https://example.test/disk"} {
		if fault.KindOf(CheckName(name)) != fault.Invalid {
			t.Errorf("the name %q is allowed", name)
		}
	}

	long := "registry.test/" + strings.Repeat("long/", 90) + "name:1"
	_, err := h.Tag(t.Context(), hex[:12], long)
	must(t, err)
	h.want(1, "base:latest", long)
	wantFault(t, h.Remove(t.Context(), hex), fault.Conflict, "remove it by name")
	h.add(remote.RawDisk(t, 2, size.MiB), "base")
	h.want(2, "base:latest", long)
	must(t, h.Remove(t.Context(), hex))
	h.add(remote.RawDisk(t, 3, size.MiB), "base")
	h.want(1, "base:latest")
}

func TestAmbiguousDigestIsRefused(t *testing.T) {
	t.Parallel()
	h := newHost(t)
	must(t, h.dir.Init())
	for _, digit := range []string{"1", "2"} {
		must(t, h.write(context.Background(), Image{Name: "a:" + digit, Layers: layer.Stack{layer.Name("sha256-" + strings.Repeat("0", 63) + digit + ".qcow2")}}))
	}
	wantFault(t, h.Remove(t.Context(), "000000"), fault.Invalid, "give more of the digest")
}

func TestDamagedRecordHidesNothingAndCanBeRemoved(t *testing.T) {
	t.Parallel()
	h := newHost(t)
	disk := remote.RawDisk(t, 1, size.MiB)
	h.add(disk, "good")
	for _, name := range []string{"bad:1", strings.Repeat("long", 100) + ":1"} {
		for _, content := range []string{"", "{", fmt.Sprintf(`{"version":1,"name":%q,"layers":["../../etc/passwd"]}`, name)} {
			k := keyOf(name)
			must(t, os.WriteFile(k.path(h.dir), []byte(content), 0o600))
			h.want(1, "good:latest")
			_, err := Roots(h.dir)
			wantFault(t, err, fault.Failed, vocab.RemoveImage.On(k.removalName()).String())
			_, err = h.Get(name)
			wantFault(t, err, fault.Failed, "damaged")
			must(t, h.Remove(t.Context(), k.removalName()))
			_, err = Roots(h.dir)
			must(t, err)
		}
	}
}

func TestNewerRecordIsListedButLeftAlone(t *testing.T) {
	t.Parallel()
	h := newHost(t)
	disk := remote.RawDisk(t, 1, size.MiB)
	img := h.add(disk, "a")
	must(t, os.WriteFile(keyOf(img.Name).path(h.dir), fmt.Appendf(nil, `{"version":2,"name":"a:latest","layers":[%q]}`, img.Layers.Top()), 0o600))
	_, byName := h.Get("a")
	_, byDigest := h.Get(img.Digest().String())
	_, replaced := h.Put(t.Context(), "a", img.Layers, PutOptions{})
	_, roots := Roots(h.dir)
	for i, err := range []error{byName, byDigest, replaced, roots, h.Remove(t.Context(), "a")} {
		if !errors.Is(err, state.ErrNewer) {
			t.Errorf("use %d gave %v", i, err)
		}
	}
	h.want(1, "a:latest")
}

func TestResolve(t *testing.T) {
	t.Parallel()
	h := newHost(t)
	disk := remote.RawDisk(t, 1, size.MiB)
	h.add(disk, "base")
	w := h.work()
	img, err := h.Resolve(t.Context(), w, "base", ResolveOptions{})
	must(t, err)
	must(t, h.Remove(t.Context(), "base"))
	h.want(1) // the Work keeps it

	_, err = h.Resolve(t.Context(), w, disk, ResolveOptions{})
	wantFault(t, err, fault.Invalid, "not an image name")
	if got, err := h.Resolve(t.Context(), w, disk, ResolveOptions{AllowFiles: true}); err != nil || got.Name != disk || got.Digest() != img.Digest() {
		t.Errorf("the file resolves to %+v, %v", got, err)
	}
	for _, missing := range []string{"base", disk + "x"} {
		_, err = h.Resolve(t.Context(), w, missing, ResolveOptions{AllowFiles: true})
		wantFault(t, err, fault.NotFound, "no such file")
	}
	h.add(disk, "base")
	must(t, os.Remove(h.layers.Path(img.Layers.Top())))
	_, err = h.Resolve(t.Context(), w, "base", ResolveOptions{})
	wantFault(t, err, fault.Failed, "lost its layer")
}

// Whoever resolves a name while it is replaced and removed gets layers that exist, or "not found".
func TestResolveRacesWithChanges(t *testing.T) {
	t.Parallel()
	h := newHost(t)
	var changers sync.WaitGroup
	for seed := range byte(2) {
		disk := remote.Qcow2(t, seed, 64*size.KiB)
		changers.Go(func() {
			for range 5 {
				_, err := h.Import(t.Context(), disk, "a", ImportOptions{})
				if err := errors.Join(err, h.Remove(t.Context(), "a")); err != nil {
					t.Error(err)
				}
			}
		})
	}
	done := make(chan struct{})
	go func() {
		changers.Wait()
		close(done)
	}()
	for {
		w, err := h.layers.Begin()
		must(t, err)
		if img, err := h.Resolve(t.Context(), w, "a", ResolveOptions{}); fault.KindOf(err) != fault.NotFound && (err != nil || !h.layers.Has(img.Layers.Top())) {
			t.Errorf("got %+v, %v", img, err)
		}
		w.End(t.Context())
		select {
		case <-done:
			return
		default:
		}
	}
}

func FuzzCanonical(f *testing.F) {
	for _, text := range []string{"a", "HTTPS://me:secret@Example.Test/a%2Fb c?key=secret#top", "http://h/#query-1", "http://", "macOS:Tahoe+recovery"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		name, err := canonical(text)
		if err != nil {
			return
		}
		if again, err := canonical(name); again != name || strings.Contains(name, "?") || strings.ContainsAny(string(keyOf(name)), "/\x00") {
			t.Errorf("%q is stored as %q, which reads as %q, %v", text, name, again, err)
		}
	})
}
