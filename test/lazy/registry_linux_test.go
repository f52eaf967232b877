package lazy

import (
	"strings"
	"testing"

	"cocoon-macos/internal/image"
	"cocoon-macos/test/harness"
	"cocoon-macos/test/remote"
)

func TestImageWithoutIndexIsPulledFirstAndGainsOneByAPush(t *testing.T) {
	stock, copied := remote.Distribution(t, remote.Options{}), remote.Distribution(t, remote.Options{})
	disk := remote.Qcow2(t, 2, diskSize)
	ref := stock.Ref(tag)
	author := harness.New(t)
	id := author.OK("image", "import", disk, ref)
	plain := author.OK("image", "push", ref)

	early := harness.New(t)
	early.Says(0, "has no index, so it is pulled first in spite of --lazy; a push with --index", harness.Small("create", "mac", ref, "--lazy")...)
	if view := harness.JSON[image.View](early, "image", "inspect", ref); view.Download != nil || view.Indexed || view.ID.String() != id {
		t.Errorf("the pulled image is %+v", view)
	}
	author.Prints(plain, "image", "push", ref)

	indexed := author.OK("image", "push", "--index", ref)
	if indexed == plain {
		t.Error("the index has not changed the manifest")
	}
	author.Prints(indexed, "image", "push", ref)
	author.Prints(indexed, "image", "push", "--index", ref)
	stock.Peer(t.TempDir(), "skopeo", "copy", "--src-tls-verify=false", "--dest-tls-verify=false", "docker://"+ref, "docker://"+copied.Ref(tag))

	s := site{Host: harness.New(t).WithHaltingFirmware(), registry: copied, ref: copied.Ref(tag)}
	_, s.manifest = remote.New(t, remote.Options{}).Mirror(copied, tag)
	release := s.holdBackTail()
	s.OK(harness.Small("run", "mac", s.ref, "--lazy")...)
	if view := s.image(); view.Download == nil || !view.Indexed || view.VirtualSize != diskSize {
		t.Errorf("the copied image is %+v", view)
	}
	release()
	s.awaitOrdinary()
	s.wantDisk(disk)
	s.Prints(indexed, "image", "push", s.ref)
}

func TestRegistryWithoutRangeIsPulledFirst(t *testing.T) {
	p := publish(t, 1)
	s := p.site(t)
	s.registry.Misbehave(remote.WithRange(""))
	s.Says(0, "does not honour Range, so "+s.ref+" is pulled first", harness.Small("create", "mac", s.ref, "--lazy")...)
	s.wantDisk(p.disk)
	s.awaitOrdinary()
}

func TestTokensAreRenewed(t *testing.T) {
	p := publish(t, 1)
	s := newSite(harness.New(t), p.stock, remote.Options{Tokens: true, Redirect: true, User: "ci", Password: "hunter2"})
	login := s.Command("login", "--username", "ci", "--password-stdin", s.registry.Host)
	login.Stdin = strings.NewReader("hunter2")
	if result := s.Start(login).Result(); result.Code != 0 {
		t.Fatalf("login: %+v", result)
	}
	open := make(chan struct{})
	s.registry.Misbehave(remote.When(isFor(s.manifest.Layers[1:]), remote.Both(remote.Until(open), remote.ResetAfter(diskSize/16))))
	s.OK(harness.Small("create", "mac", s.ref, "--lazy")...)
	before := len(s.registry.Requests("/token"))
	s.registry.Expire()
	close(open)
	s.awaitOrdinary()
	s.wantDisk(p.disk)
	if len(s.registry.Requests("/token")) == before {
		t.Error("no new token was asked for")
	}
}
