// Package images tests pulling, importing and sharing images with the real binary.
package images

import (
	"path/filepath"
	"testing"

	"cocoon-macos/internal/image"
	"cocoon-macos/internal/layer"
	"cocoon-macos/test/harness"
	"cocoon-macos/test/remote"
)

func TestMain(m *testing.M) { harness.Main(m) }

func stored(h *harness.Host) []image.View {
	h.TB.Helper()
	return harness.JSON[[]image.View](h, "image", "ls", "-o", "json")
}

// wantDisk checks that a stored image is sound, and shows the same disk as a qcow2.
func wantDisk(h *harness.Host, ref, disk string) {
	h.TB.Helper()
	h.OK("verify")
	layers := harness.JSON[image.View](h, "image", "inspect", ref).Layers
	top := layers[len(layers)-1]
	remote.QEMUImg(h.TB, "compare", "-f", "qcow2", "-F", "qcow2", filepath.Join(h.Dir, "layers", string(layer.ImageName(top))), disk)
}
