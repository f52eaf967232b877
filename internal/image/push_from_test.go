package image

import (
	"testing"

	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/size"
	"cocoon-macos/test/remote"
)

func TestAPushUnderAnotherNameLeavesTheStoreAsItWas(t *testing.T) {
	t.Parallel()
	s := remote.Distribution(t, remote.Options{})
	author := newHost(t)
	local := author.add(remote.Qcow2(t, 1, size.MiB), "local:1")
	options := PushOptions{Credentials: author.login}
	pushed, err := author.PushFrom(t.Context(), "local:1", s.Ref("1"), options)
	must(t, err)
	if got := newHost(t).mustPull(s.Ref("1"), PullOptions{}); got.Digest() != local.Digest() || got.Source != pushed.Manifest {
		t.Errorf("the registry has %+v, want %+v", got, local)
	}
	images, err := author.List(t.Context())
	must(t, err)
	if len(images) != 1 || images[0].Name != local.Name || images[0].Source != local.Source {
		t.Errorf("the store has %+v, want only %+v", images, local)
	}
	if _, err := author.PushFrom(t.Context(), "absent:1", s.Ref("1"), options); fault.KindOf(err) != fault.NotFound {
		t.Errorf("the push of a missing image gave %v", err)
	}
}
