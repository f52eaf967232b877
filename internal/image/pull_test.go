package image

import (
	"net/http"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/opencontainers/go-digest"
	"oras.land/oras-go/v2/registry/remote/auth"

	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/progress"
	"cocoon-macos/internal/size"
	"cocoon-macos/internal/state"
	"cocoon-macos/test/remote"
)

const diskSize = 6 * size.MiB

func (h host) tryPull(source string, opts PullOptions) (Image, error) {
	opts.Credentials = h.login
	pulled, err := h.Pull(h.t.Context(), source, opts)
	return pulled.Image, err
}

func (h host) mustPull(source string, opts PullOptions) Image {
	h.t.Helper()
	img, err := h.tryPull(source, opts)
	must(h.t, err)
	for _, name := range img.Layers {
		if !(&puller{Store: h.Store, opts: PullOptions{Force: true}}).intact(h.t.Context(), name) {
			h.t.Fatalf("the layer %s is not intact", name)
		}
	}
	h.wantNothingStaged()
	return img
}

func (h host) wantNothingStaged() {
	h.t.Helper()
	if staged, _ := state.Names(h.dir.Partial()); len(staged) > 0 {
		h.t.Fatalf("left in staging: %q", staged)
	}
}

func (h host) damage(img Image) {
	h.t.Helper()
	path := h.layers.Path(img.Layers.Top())
	data := read(h.t, path)
	data[len(data)-70000]++
	must(h.t, os.Remove(path))
	must(h.t, os.WriteFile(path, data, 0o400))
}

func TestPullAsFromGHCR(t *testing.T) {
	t.Parallel()
	h := newHost(t)
	s := remote.New(t, remote.Options{Tokens: true, Redirect: true})
	ref, d := s.Disk("26", remote.Qcow2(t, 1, diskSize))
	img := h.mustPull(ref, PullOptions{})
	if img.Name != ref || img.Digest() != d || img.VirtualSize != diskSize {
		t.Errorf("got %+v", img)
	}
	if tokens, redirects := len(s.Requests("/token")), len(s.Requests("/v2/", "/blobs/")); tokens != 1 || redirects > 8 {
		t.Errorf("asked for %d tokens and %d redirects", tokens, redirects)
	}

	asked := len(s.Requests())
	h.mustPull(ref, PullOptions{SHA256: d.Encoded()})
	h.mustPull(s.Ref("x@"+img.Source.String()), PullOptions{})
	_, err := h.Resolve(t.Context(), h.work(), ref, ResolveOptions{})
	must(t, err)
	if more := s.Requests()[asked:]; len(more) > 0 {
		t.Errorf("a stored name cost %v", more)
	}

	sent := s.Sent()
	h.mustPull(ref, PullOptions{Force: true})
	if len(s.Requests()) == asked || s.Sent()-sent > 10*size.KiB {
		t.Errorf("Force on a sound image moved %d bytes", s.Sent()-sent)
	}
	h.damage(img)
	h.mustPull(ref, PullOptions{Force: true})
	must(t, os.Remove(h.layers.Path(img.Layers.Top())))
	h.mustPull(ref, PullOptions{})
	_, err = h.tryPull(ref, PullOptions{SHA256: digest.FromString("").String()})
	wantFault(t, err, fault.Failed, digest.FromString("").String())
}

func TestForceFollowsAMovedTag(t *testing.T) {
	t.Parallel()
	h := newHost(t)
	s := remote.New(t, remote.Options{})
	ref, _ := s.Disk("26", remote.Qcow2(t, 1, size.MiB))
	h.mustPull(ref, PullOptions{})
	_, d := s.Disk("26", remote.Qcow2(t, 2, size.MiB))
	if h.mustPull(ref, PullOptions{Force: true}).Digest() != d {
		t.Error("the name still has the old disk")
	}
	h.want(1, ref)
}

func TestTokensAndSignedURLsAreRenewed(t *testing.T) {
	t.Parallel()
	h := newHost(t)
	s := remote.New(t, remote.Options{Tokens: true, Redirect: true, User: "me", Password: "hunter2"})
	h.login = auth.StaticCredential(s.Host, auth.Credential{Username: "me", Password: "hunter2"})
	ref, _ := s.Disk("26", remote.Qcow2(t, 1, diskSize))
	var served atomic.Int32
	s.Misbehave(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if served.Add(1)%3 == 1 {
			s.Expire()
		}
		next.ServeHTTP(w, r)
	})
	h.mustPull(ref, PullOptions{})
	if tokens := len(s.Requests("/token")); tokens < 2 {
		t.Errorf("asked for %d tokens", tokens)
	}
	for _, r := range s.Requests() {
		if r.Storage && r.Header.Get("Authorization") != "" {
			t.Fatal("credentials followed the redirect")
		}
	}
}

func TestRegistryFaults(t *testing.T) {
	t.Parallel()
	s := remote.New(t, remote.Options{Tokens: true})
	ref, _ := s.Disk("26", remote.Qcow2(t, 1, diskSize))
	for _, misbehave := range []remote.Fault{
		remote.WithRange(""), remote.WithRange("bytes=7-99999"), remote.Both(remote.NoLength, remote.WithRange("")),
		remote.ResetAfter(200 * size.KiB), remote.Times(2, remote.Status(http.StatusServiceUnavailable, "")),
	} {
		s.Misbehave(remote.When(func(r *http.Request) bool { return r.Header.Get("Range") != "" }, misbehave))
		newHost(t).mustPull(ref, PullOptions{})
	}
}

func TestPullRefuses(t *testing.T) {
	t.Parallel()
	h := newHost(t)
	s := remote.New(t, remote.Options{})
	disk := remote.Qcow2(t, 1, size.MiB)
	for message, path := range map[string]string{
		"points at the host file": created(t, qcow2, "-F", "qcow2", "-b", disk),
		"truncated":               written(t, read(t, disk)[:size.MiB]),
		"not a ":                  written(t, remote.Bytes(1, size.MiB)),
	} {
		ref, _ := s.Disk("bad", path)
		for _, source := range []string{ref, s.File("bad", read(t, path))} {
			_, err := h.tryPull(source, PullOptions{})
			wantFault(t, err, fault.Invalid, message)
		}
	}
	ref, d := s.Disk("26", disk)
	s.Misbehave(remote.Corrupt)
	_, err := h.tryPull(ref, PullOptions{})
	wantFault(t, err, fault.Failed, d.String())
	_, err = h.tryPull(s.File("disk", read(t, disk)), PullOptions{SHA256: d.Encoded()})
	wantFault(t, err, fault.Failed, d.String())
	_, err = h.tryPull("tahoe:26", PullOptions{})
	wantFault(t, err, fault.Invalid, "no default")
	_, err = h.tryPull(s.Ref("missing"), PullOptions{})
	wantFault(t, err, fault.NotFound, s.Ref("missing"))
	h.want(0)
	h.wantNothingStaged()
}

func TestWhatIsNoQcow2IsRefusedFromItsFirstBytes(t *testing.T) {
	t.Parallel()
	s := remote.New(t, remote.Options{})
	ref, _ := s.Disk("raw", remote.RawDisk(t, 1, diskSize))
	s.Misbehave(remote.After(1, remote.HangAfter(0)))
	_, err := newHost(t).tryPull(ref, PullOptions{})
	wantFault(t, err, fault.Invalid, "not a qcow2")
}

func TestPullURL(t *testing.T) {
	t.Parallel()
	h := newHost(t)
	s := remote.New(t, remote.Options{})
	source := remote.RawDisk(t, 1, size.MiB)
	address := s.File("disk.vmdk", read(t, converted(t, source, vmdk)))
	secret := strings.Replace(address, "://", "://me:hunter2@", 1) + "?key=hunter2"
	img := h.mustPull(secret, PullOptions{})
	h.wantSame(img, source, raw)
	if !strings.HasPrefix(img.Name, address+"#query-") || strings.Contains(string(read(t, keyOf(img.Name).path(h.dir))), "hunter2") {
		t.Errorf("stored as %s", img.Name)
	}
	asked := len(s.Requests())
	h.mustPull(secret, PullOptions{})
	h.mustPull(img.Name, PullOptions{SHA256: img.Source.String()})
	_, err := h.tryPull(img.Name, PullOptions{Force: true})
	wantFault(t, err, fault.Invalid, "give the whole URL")
	if more := s.Requests()[asked:]; len(more) > 0 {
		t.Errorf("a stored URL cost %v", more)
	}

	data := read(t, remote.Qcow2(t, 2, size.MiB))
	s.File("disk.vmdk", data)
	if got := h.mustPull(secret, PullOptions{Force: true}); got.Digest() != digest.FromBytes(data) {
		t.Errorf("Force gave %+v", got)
	}
	mirror := s.File("mirror", data)
	h.mustPull(mirror, PullOptions{SHA256: digest.FromBytes(data).Encoded()})
	if len(s.Requests("/mirror")) > 0 {
		t.Error("content that was here was fetched again")
	}
	must(t, h.Remove(t.Context(), img.Name))
	h.want(1, mirror)
}

func TestConcurrentPullsShareOneDownload(t *testing.T) {
	t.Parallel()
	s := remote.New(t, remote.Options{})
	disk := remote.Qcow2(t, 1, diskSize)
	first, _ := s.Disk("1", disk)
	second, _ := s.Disk("2", disk)
	address := s.File("disk", read(t, disk))
	for _, sources := range [][]string{{first, second}, {address, address}} {
		h := newHost(t)
		before := s.Sent()
		var pulls, showing sync.WaitGroup
		showing.Add(len(sources))
		s.Misbehave(remote.After(3, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			showing.Wait()
			next.ServeHTTP(w, r)
		}))
		for _, source := range sources {
			shown := sync.OnceFunc(showing.Done)
			pulls.Go(func() {
				defer shown()
				_, err := h.tryPull(source, PullOptions{Connections: 1, Progress: func(u progress.Update) {
					if u.Done > 0 {
						shown()
					}
				}})
				if err != nil {
					t.Error(err)
				}
			})
		}
		pulls.Wait()
		if sent := s.Sent() - before; sent > diskSize*12/10 {
			t.Errorf("two pulls of %d bytes moved %d", diskSize, sent)
		}
	}
}
