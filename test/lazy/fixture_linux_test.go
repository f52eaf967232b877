package lazy

import (
	"net/http"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"cocoon-macos/internal/image"
	"cocoon-macos/internal/layer"
	"cocoon-macos/internal/size"
	"cocoon-macos/test/harness"
	"cocoon-macos/test/remote"
)

const (
	tag = "1"
	// diskSize gives a layer of four parts.
	diskSize = 12 * size.MiB
)

// published is a disk of noise that has been pushed with an index to a stock registry.
type published struct {
	stock *remote.Server
	disk  string
}

func publish(t *testing.T, seed byte) published {
	t.Helper()
	p := published{stock: remote.Distribution(t, remote.Options{}), disk: remote.Qcow2(t, seed, diskSize)}
	author := harness.New(t).Plain()
	author.OK("image", "import", p.disk, p.stock.Ref(tag))
	author.OK("image", "push", "--index", p.stock.Ref(tag))
	return p
}

// site is a registry with one image, and a host that has nothing yet.
type site struct {
	*harness.Host
	registry *remote.Server
	ref      string
	manifest v1.Manifest
}

func newSite(h *harness.Host, stock *remote.Server, options remote.Options) site {
	s := site{Host: h, registry: remote.New(h.TB, options)}
	s.ref, s.manifest = s.registry.Mirror(stock, tag)
	return s
}

func (p published) site(t *testing.T) site {
	return newSite(harness.New(t).WithHaltingFirmware(), p.stock, remote.Options{})
}

// holdBack has the registry keep silent about some of the image's blobs, until release is called.
func (s site) holdBack(parts ...v1.Descriptor) (release func()) {
	open := make(chan struct{})
	s.registry.Misbehave(remote.When(isFor(parts), remote.Until(open)))
	return sync.OnceFunc(func() { close(open) })
}

// holdBackTail leaves a fetcher only the first part, which has the header.
func (s site) holdBackTail() (release func()) { return s.holdBack(s.manifest.Layers[1:]...) }

func isFor(parts []v1.Descriptor) func(*http.Request) bool {
	return func(r *http.Request) bool {
		for _, part := range parts {
			if strings.HasSuffix(r.URL.Path, part.Digest.String()) {
				return true
			}
		}
		return false
	}
}

func (s site) image() image.View {
	s.TB.Helper()
	return harness.JSON[image.View](s.Host, "image", "inspect", s.ref)
}

// awaitFirstPart returns once the download has all that holdBackTail lets it have.
func (s site) awaitFirstPart() {
	s.TB.Helper()
	harness.Eventually(s.TB, "the first part", func() bool { return s.image().Download.Done >= s.manifest.Layers[0].Size })
}

// awaitOrdinary returns once the image is like one that was pulled, and nothing is left of its download.
func (s site) awaitOrdinary() {
	s.TB.Helper()
	harness.Eventually(s.TB, "the fetchers to end", func() bool { return len(s.Fetchers()) == 0 })
	if download := s.image().Download; download != nil {
		s.TB.Fatalf("the fetchers have ended, and the download is %+v", download)
	}
	for _, folder := range []string{"downloads", "partial"} {
		if left := s.Files(folder); len(left) > 0 {
			s.TB.Errorf("%s still holds %q", folder, left)
		}
	}
	s.OK("verify")
}

func (s site) wantDisk(disk string) {
	s.TB.Helper()
	top := layer.ImageName(s.image().Layers[0])
	remote.QEMUImg(s.TB, "compare", filepath.Join(s.Dir, "layers", string(top)), disk)
}

// wantFetchedOnce fails if the registry has sent much more than the image.
func (s site) wantFetchedOnce() {
	s.TB.Helper()
	if sent := s.registry.Sent(); sent > diskSize+diskSize/4 {
		s.TB.Errorf("the registry has sent %s for a disk of %s", size.Format(sent), size.Format(diskSize))
	}
}
