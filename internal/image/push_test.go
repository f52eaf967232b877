package image

import (
	"context"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/layer"
	"cocoon-macos/internal/process"
	"cocoon-macos/internal/progress"
	"cocoon-macos/internal/size"
	"cocoon-macos/test/remote"
)

const baseSize, changeSize = 10 * size.MiB, size.MiB

// change stores base, with noise written over its start, as a new image.
func (h host) change(base Image, seed byte, name string) Image {
	h.t.Helper()
	w, err := h.layers.Begin()
	must(h.t, err)
	defer w.End(context.Background())
	top, err := w.Overlay(base.Layers.Top(), base.VirtualSize)
	must(h.t, err)
	_, err = process.QEMUImg.Run(h.t.Context(), "", "convert", "-n", "-f", "raw", "-O", "qcow2", remote.RawDisk(h.t, seed, changeSize), h.layers.Path(top))
	must(h.t, err)
	stack, err := w.Commit(h.t.Context(), base.Layers.With(top), base.VirtualSize)
	must(h.t, err)
	img, err := h.Put(context.Background(), name, stack, PutOptions{})
	must(h.t, err)
	return img
}

func (h host) tryPush(ref string) error {
	_, err := h.Push(h.t.Context(), ref, PushOptions{Credentials: h.login})
	return err
}

// push returns how many bytes the server received.
func (h host) push(s *remote.Server, ref string) int64 {
	h.t.Helper()
	before := s.Received()
	must(h.t, h.tryPush(ref))
	return s.Received() - before
}

func wantAbout(t *testing.T, what string, got, want int64) {
	t.Helper()
	if got < want || got > want+size.MiB/2 {
		t.Errorf("%s moved %d bytes, want about %d", what, got, want)
	}
}

func TestOnlyWhatChangedMoves(t *testing.T) {
	t.Parallel()
	s := remote.Distribution(t, remote.Options{})
	author := newHost(t)
	reader := newHost(t)
	base := author.add(remote.Qcow2(t, 1, baseSize), s.Ref("1"))
	wantAbout(t, "the first push", author.push(s, base.Name), baseSize)
	requests := s.Requests("PUT")
	if last := requests[len(requests)-1]; len(requests) != 3+2 || !strings.Contains(last.Path, "/manifests/") {
		t.Errorf("want three parts, the config and then the manifest, got %v", requests)
	}
	wantAbout(t, "the same push", author.push(s, base.Name), 0)
	first := reader.mustPull(base.Name, PullOptions{})

	changed := author.change(base, 2, s.Ref("2"))
	wantAbout(t, "pushing a change", author.push(s, changed.Name), changeSize)
	sent := s.Sent()
	pulled := reader.mustPull(changed.Name, PullOptions{Connections: 1})
	wantAbout(t, "pulling a change", s.Sent()-sent, changeSize)
	reader.wantSame(pulled, author.layers.Path(changed.Layers.Top()), qcow2)

	elsewhere, err := author.Tag(t.Context(), changed.Name, s.Host+"/other/repository:1")
	must(t, err)
	wantAbout(t, "a push to another repository", author.push(s, elsewhere.Name), 0)
	if got := newHost(t).mustPull(elsewhere.Name, PullOptions{}); got.Digest() != changed.Digest() || got.Source != pulled.Source {
		t.Errorf("the mounted image is %+v, want %+v", got, pulled)
	}
	if d, err := reader.Push(t.Context(), base.Name, PushOptions{Credentials: reader.login}); d.Manifest != first.Source {
		t.Errorf("another host pushes the same image as %+v, %v; want %s", d, err, first.Source)
	}
	must(t, reader.Remove(t.Context(), base.Name))
	reader.want(2, changed.Name)
}

func TestExportThenPushOnTheFlatBase(t *testing.T) {
	t.Parallel()
	s := remote.Distribution(t, remote.Options{})
	author := newHost(t)
	reader := newHost(t)
	img := author.change(author.add(remote.Qcow2(t, 1, baseSize), "base"), 2, "changed")
	opts := PushOptions{Credentials: author.login}
	d, err := author.Export(t.Context(), author.work(), img.Layers, s.Ref("flat"), "copy", opts)
	must(t, err)
	author.want(3, "base:latest", "changed:latest", "copy:latest")
	flat := reader.mustPull(s.Ref("flat"), PullOptions{})
	if local, _ := author.Get("copy"); len(flat.Layers) != 1 || flat.Source != d.Manifest || local.Digest() != flat.Digest() {
		t.Errorf("exported %+v, kept %+v and pulled %+v", d, local, flat)
	}
	reader.wantSame(flat, author.layers.Path(img.Layers.Top()), qcow2)

	golden := reader.change(flat, 3, s.Host+"/team/golden:1")
	wantAbout(t, "a push on a flat base", reader.push(s, golden.Name), changeSize)
	newHost(t).mustPull(golden.Name, PullOptions{})

	_, err = author.Export(t.Context(), author.work(), img.Layers, "local:1", "", opts)
	wantFault(t, err, fault.Invalid, "names no registry")
}

func isUpload(r *http.Request) bool { return r.Method == http.MethodPut && r.ContentLength > size.MiB }

func TestPushRetriesOnlyThePart(t *testing.T) {
	t.Parallel()
	s := remote.Distribution(t, remote.Options{})
	for i, misbehave := range []remote.Fault{
		remote.Status(http.StatusBadGateway, ""), remote.Status(http.StatusTooManyRequests, "0"), remote.Status(http.StatusUnauthorized, ""),
		func(_ http.ResponseWriter, r *http.Request, _ http.Handler) {
			_, _ = io.CopyN(io.Discard, r.Body, size.MiB)
			panic(http.ErrAbortHandler)
		},
		func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			_, _ = io.CopyN(io.Discard, r.Body, 6)
			r.Body = io.NopCloser(io.MultiReader(strings.NewReader("damage"), r.Body))
			next.ServeHTTP(w, r)
		},
	} {
		h := newHost(t)
		img := h.add(remote.Qcow2(t, byte(i), baseSize), s.Ref("1"))
		var uploads atomic.Int32
		s.Misbehave(remote.When(func(r *http.Request) bool { return isUpload(r) && uploads.Add(1) == 2 }, misbehave))
		var last progress.Update
		_, err := h.Push(t.Context(), img.Name, PushOptions{Credentials: h.login, Progress: func(u progress.Update) { last = u }})
		if err != nil || uploads.Load() != 3+1 || last.Done != img.Size || last.Total != img.Size {
			t.Errorf("fault %d: %v after %d uploads of 3 parts, with the last progress %+v", i, err, uploads.Load(), last)
		}
	}
}

func TestPartsGoAtOnce(t *testing.T) {
	t.Parallel()
	s := remote.Distribution(t, remote.Options{})
	h := newHost(t)
	var arrived atomic.Int32
	together := make(chan struct{})
	s.Misbehave(remote.When(isUpload, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if arrived.Add(1) == 3 {
			close(together)
		}
		<-together
		next.ServeHTTP(w, r)
	}))
	h.push(s, h.add(remote.Qcow2(t, 1, baseSize), s.Ref("1")).Name)
}

func TestFailedPushMovesNoTag(t *testing.T) {
	t.Parallel()
	s := remote.Distribution(t, remote.Options{})
	h := newHost(t)
	disk := remote.Qcow2(t, 1, baseSize)
	img := h.add(disk, s.Ref("1"))
	s.Misbehave(remote.When(isUpload, remote.After(2, remote.Both(
		func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			_, _ = io.Copy(io.Discard, r.Body)
			next.ServeHTTP(w, r)
		}, remote.Status(http.StatusForbidden, ""),
	))))
	wantFault(t, h.tryPush(img.Name), fault.Failed, "denied access")
	s.Misbehave(nil)
	h.damage(img)
	wantFault(t, h.tryPush(img.Name), fault.Failed, "damaged on this host")
	wantFault(t, h.tryPush(s.Ref("missing")), fault.NotFound, "not found")
	if manifests := s.Requests("PUT", "/manifests/"); len(manifests) > 0 {
		t.Errorf("wrote %v", manifests)
	}

	// Once its parts are known, damage shows when one has to be sent.
	h.push(s, h.add(disk, img.Name).Name)
	h.damage(img)
	other, err := h.Tag(t.Context(), img.Name, remote.Distribution(t, remote.Options{}).Ref("1"))
	must(t, err)
	wantFault(t, h.tryPush(other.Name), fault.Failed, "damaged on this host")
}

func TestLayerMustLieOnTheOneBeneathIt(t *testing.T) {
	t.Parallel()
	s := remote.Distribution(t, remote.Options{})
	author := newHost(t)
	changed := author.change(author.add(remote.Qcow2(t, 1, 2*size.MiB), "base"), 2, "changed")
	other := author.add(remote.Qcow2(t, 3, 2*size.MiB), "other")
	_, err := author.Put(t.Context(), s.Ref("1"), layer.Stack{other.Layers.Top(), changed.Layers.Top()}, PutOptions{})
	must(t, err)
	author.push(s, s.Ref("1"))
	for _, h := range []host{newHost(t), author} { // the author has both layers already
		_, err = h.tryPull(s.Ref("1"), PullOptions{Force: true})
		wantFault(t, err, fault.Invalid, "not the layer beneath it")
	}
}

func TestSave(t *testing.T) {
	t.Parallel()
	h := newHost(t)
	img := h.change(h.add(remote.Qcow2(t, 1, 2*size.MiB), "base"), 2, "changed")
	folder := t.TempDir()
	path := filepath.Join(folder, "my disk, 1:2.qcow2")
	must(t, os.WriteFile(path, []byte("precious"), 0o600))
	wantFault(t, h.Save(t.Context(), "missing", path), fault.NotFound, "not found")
	wantFault(t, h.Save(t.Context(), "changed", folder), fault.Invalid, "not a regular file")
	wantFault(t, h.Save(t.Context(), "changed", filepath.Join(folder, "no", "file")), fault.NotFound, "no folder")
	wantFault(t, h.Save(t.Context(), "changed", h.layers.Path(img.Layers[0])), fault.Invalid, "state directory")
	if string(read(t, path)) != "precious" {
		t.Error("a failed save changed the file")
	}
	must(t, h.Save(t.Context(), "changed", path))
	h.wantSame(img, path, qcow2)
	if files, _ := os.ReadDir(folder); len(files) != 1 || !standsAlone(path) {
		t.Errorf("saved %v", files)
	}
}
