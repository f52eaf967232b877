package recovery_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"

	"cocoon-macos/internal/gc"
	"cocoon-macos/internal/layer"
	"cocoon-macos/test/harness"
	"cocoon-macos/test/remote"
)

func (s *site) storedLayer() string {
	return filepath.Join(s.Dir, "layers", string(layer.ImageName(s.images()[0].ID)))
}

func TestTheImageIsKeptForTheNextVM(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.OK(create("first", "macos:15")...)
	s.OK("vm", "rm", "first")
	s.Prints("freed 0B", "gc")
	if images := s.images(); len(images) != 1 || images[0].Name != stored || images[0].Source != digest.FromBytes(remote.Chunklist(s.dmg)) {
		t.Fatalf("the images are %+v", images)
	}
	if use := harness.JSON[gc.Usage](s.Host, "df", "-o", "json").Items[0]; use.Name != stored || use.Frees < diskSize {
		t.Errorf("df gives %+v", use)
	}

	offline := s.With("COCOON_MACOS_RECOVERY_URL=http://127.0.0.1:1")
	offline.Says(1, "cannot reach 127.0.0.1:1", create("other", "macos:14")...)
	offline.OK(create("second", "macos:sequoia")...)
	offline.OK("vm", "create", "--name", "plain", harness.BlankDisk(t))
	offline.OK("vm", "clone", "plain", "--name", "clone", "--installer", "macos:15")
	offline.OK("vm", "set", "plain", "--installer", "macos:15")
	s.OK("image", "rm", "macOS:Sequoia+Recovery")
	s.OK("gc")
	for _, name := range []string{"second", "plain", "clone"} {
		s.wantMedia(name)
		s.OK("vm", "rm", name)
	}
	s.wantNothingStored()
}

func TestAForcedPullRefreshesAndMends(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.Says(1, "its chunklist should have the digest", "image", "pull", "--sha256", strings.Repeat("0", 64), stored)
	id := s.OK("image", "pull", stored)
	asked := len(s.apple.Requests(remote.RecoveryImage))
	s.Prints(id, "image", "pull", "--force", stored)
	if len(s.apple.Requests(remote.RecoveryImage)) != asked {
		t.Error("an unchanged image was fetched again")
	}

	harness.Check(t, os.Chmod(s.storedLayer(), 0o600))
	harness.Tool(t, "qemu-io", "-f", "qcow2", "-c", "write -P 7 1M 4k", s.storedLayer())
	if result := s.Run("verify"); result.Code == 0 || !strings.Contains(result.Stdout+result.Stderr, stored) {
		t.Errorf("verify gives %+v", result)
	}
	s.Prints(id, "image", "pull", "--force", stored)
	s.OK("verify")

	harness.Check(t, os.Remove(s.storedLayer()))
	s.OK(create("old", "macos:15")...)
	s.wantMedia("old")
	s.OK("vm", "rm", "old")

	s.offerNewDisk(2)
	s.Prints(id, "image", "pull", stored)
	s.OK("image", "pull", "--force", stored)
	if layers := s.Layers(); len(layers) != 1 {
		t.Errorf("the layers are %q", layers)
	}
	s.OK(create("new", "macos:15")...)
	s.wantMedia("new")
}

func TestNothingElsePassesForARecoveryImage(t *testing.T) {
	t.Parallel()
	s, blank := newSite(t), harness.BlankDisk(t)
	own := s.OK("image", "import", blank, "macos:15")
	s.Says(2, "not an image name", "image", "import", blank, stored)
	s.Says(2, "not an image name", "image", "tag", "macos:15", stored)
	s.OK(create("a", "macos:15")...)
	s.wantMedia("a")
	s.Says(2, "not an image name", "vm", "commit", "a", stored)
	if images := s.images(); len(images) != 2 || images[0].ID.String() != own {
		t.Errorf("the images are %+v", images)
	}
}
