package remote

import (
	"encoding/json"
	"io"
	"os"
	"path/filepath"

	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"
)

// Mirror serves an image that was pushed to a Distribution, from that one's files. It returns its reference and its manifest.
func (s *Server) Mirror(from *Server, tag string) (ref string, manifest v1.Manifest) {
	link, err := os.ReadFile(from.registryFile("repositories", repository, "_manifests", "tags", tag, "current", "link"))
	s.must(err)
	data := from.ReadBlob(digest.Digest(link))
	s.must(json.Unmarshal(data, &manifest))
	for _, blob := range append(manifest.Layers, manifest.Config) {
		s.store(blobs+blob.Digest.String(), from.openBlob(blob.Digest), blob.Size, blob.Digest)
	}
	s.Manifest(tag, v1.MediaTypeImageManifest, data)
	return s.Ref(tag), manifest
}

// ReadBlob returns a blob that was pushed to a Distribution.
func (s *Server) ReadBlob(d digest.Digest) []byte {
	data, err := io.ReadAll(s.openBlob(d))
	s.must(err)
	return data
}

func (s *Server) openBlob(d digest.Digest) *os.File {
	file, err := os.Open(s.registryFile("blobs", "sha256", d.Encoded()[:2], d.Encoded(), "data"))
	s.must(err)
	s.tb.Cleanup(func() { _ = file.Close() })
	return file
}

func (s *Server) registryFile(path ...string) string {
	return filepath.Join(s.folder, "data", "docker", "registry", "v2", filepath.Join(path...))
}
