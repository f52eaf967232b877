package images

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"cocoon-macos/internal/image"
	"cocoon-macos/internal/size"
	"cocoon-macos/test/harness"
	"cocoon-macos/test/remote"
)

// changedVM makes the VM "mac" with a change on its image, and returns the path of its disk.
func changedVM(t *testing.T, h *harness.Host) string {
	t.Helper()
	h.OK(harness.Small("create", "mac", remote.Qcow2(t, 1, 10*size.MiB))...)
	remote.QEMUImg(t, "convert", "-n", "-f", "raw", "-O", "qcow2", remote.RawDisk(t, 2, size.MiB), h.Inspect("mac").Disk)
	flat := filepath.Join(t.TempDir(), "expected.qcow2")
	remote.QEMUImg(t, "convert", "-f", "qcow2", "-O", "qcow2", h.Inspect("mac").Disk, flat)
	return flat
}

func TestSkopeoCarriesBothFormsBetweenRegistries(t *testing.T) {
	t.Parallel()
	from, to := remote.Distribution(t, remote.Options{TLS: true}), remote.Distribution(t, remote.Options{TLS: true})
	author, reader := harness.New(t).With("SSL_CERT_FILE="+from.CertFile), harness.New(t).With("SSL_CERT_FILE="+to.CertFile)
	want := changedVM(t, author)
	id := author.OK("vm", "commit", "mac", from.Ref("layered"))
	for tag, manifest := range map[string]string{
		"layered": author.OK("image", "push", from.Ref("layered")),
		"flat":    author.OK("vm", "export", "mac", from.Ref("flat")),
	} {
		from.Peer(t.TempDir(), "skopeo", "copy", "docker://"+from.Ref(tag), "docker://"+to.Ref(tag))
		byDigest := to.Ref(tag + "@" + manifest)
		reader.OK("image", "pull", byDigest)
		wantDisk(reader, byDigest, want)
	}
	if got := harness.JSON[image.View](reader, "image", "inspect", id); len(got.Layers) != 2 {
		t.Errorf("the layered image arrived as %+v", got)
	}
}

func TestOrasReadsAnExportAndWeReadItsPush(t *testing.T) {
	t.Parallel()
	s := remote.Distribution(t, remote.Options{TLS: true})
	h, folder := harness.New(t).With("SSL_CERT_FILE="+s.CertFile), t.TempDir()
	want := changedVM(t, h)
	h.OK("vm", "export", "mac", s.Ref("ours"), "--local-name", "kept")
	wantDisk(h, "kept", want)
	s.Peer(folder, "oras", "pull", s.Ref("ours"))
	remote.QEMUImg(t, "compare", "-f", "qcow2", "-F", "qcow2", filepath.Join(folder, "disk.qcow2"), want)

	s.Peer(filepath.Dir(want), "oras", "push", s.Ref("theirs"), filepath.Base(want))
	h.OK("image", "pull", s.Ref("theirs"))
	wantDisk(h, s.Ref("theirs"), want)
}

func login(h *harness.Host, host, stdin string) harness.Result {
	cmd := h.With("COCOON_MACOS_LOG_LEVEL=debug").Command("login", "--username", "me", "--password-stdin", host)
	cmd.Stdin = strings.NewReader(stdin)
	return h.Start(cmd).Result()
}

func TestRegistryWithAPassword(t *testing.T) {
	t.Parallel()
	const password = " hunter2: ä"
	s := remote.Distribution(t, remote.Options{User: "me", Password: password})
	disk := remote.Qcow2(t, 1, 5*size.MiB)
	config := t.TempDir()
	h := harness.New(t).With("DOCKER_CONFIG=" + config)
	ref := s.Ref("1")
	remedy := "cocoon-macos login " + s.Host
	h.OK("image", "import", disk, ref)
	h.Says(1, remedy, "image", "push", ref)
	if result := login(h, s.Host, "hunter3\n"); result.Code != 1 || !strings.Contains(result.Stderr, "refused") || strings.Contains(result.Stderr, "hunter") {
		t.Errorf("a wrong password gave %+v", result)
	}
	if result := login(h, s.URL, "\ufeff"+password+"\r\n"); result != (harness.Result{Stdout: s.Host + "\n"}) {
		t.Errorf("the password as Notepad saves it gave %+v", result)
	}
	if info, err := os.Stat(filepath.Join(config, "config.json")); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the config file is %v, %v", info, err)
	}
	h.OK("image", "push", ref)
	h.OK("image", "rm", ref)
	h.OK("image", "pull", ref)
	wantDisk(h, ref, disk)
	h.Prints(s.Host, "logout", s.Host)
	h.Says(1, remedy, "image", "pull", "--force", ref)
	wantDisk(h, ref, disk)
}

func TestATransferThatMovesNothingSaysSo(t *testing.T) {
	t.Parallel()
	author, reader := harness.New(t), harness.New(t)
	ref := remote.Distribution(t, remote.Options{}).Ref("1")
	disk := harness.BlankDisk(t)
	author.OK("image", "import", "--no-clobber", disk, ref)
	author.Says(4, "exists already", "image", "import", "--no-clobber", disk, ref)
	first := author.Says(0, "", "image", "push", ref).Stderr + reader.Says(0, "", "image", "pull", ref).Stderr
	if strings.Contains(first, "nothing was") {
		t.Errorf("the first push and pull said %q", first)
	}
	author.Says(0, "nothing was uploaded", "image", "push", ref)
	reader.Says(0, "is stored already; --force asks", "image", "pull", ref)
	reader.Says(0, "nothing was downloaded: every layer", "image", "pull", "--force", ref)
}
