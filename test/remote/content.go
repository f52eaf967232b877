package remote

import (
	"bytes"
	_ "crypto/sha256" // registers the algorithm with package digest
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path"
	"strconv"
	"strings"
	"time"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"
)

const (
	blobs      = "/blobs/"
	repository = "macos/disk" // of Ref
)

type content struct {
	data io.ReaderAt
	size int64
	etag string
}

type manifest struct {
	mediaType string
	data      []byte
}

func (s *Server) store(path string, data io.ReaderAt, size int64, d digest.Digest) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.content[path] = content{data, size, strconv.Quote(d.Encoded())}
}

// File serves data under a name, with an ETag, and returns its URL. It replaces any file of that name.
func (s *Server) File(name string, data []byte) string {
	s.store("/"+name, bytes.NewReader(data), int64(len(data)), digest.FromBytes(data))
	return s.URL + "/" + name
}

// Blob serves data in every repository.
func (s *Server) Blob(mediaType string, data []byte) v1.Descriptor {
	desc := v1.Descriptor{MediaType: mediaType, Digest: digest.FromBytes(data), Size: int64(len(data))}
	s.store(blobs+desc.Digest.String(), bytes.NewReader(data), desc.Size, desc.Digest)
	return desc
}

// Manifest serves a manifest or an index in every repository, by its digest and by tag.
func (s *Server) Manifest(tag, mediaType string, data []byte) v1.Descriptor {
	desc := v1.Descriptor{MediaType: mediaType, Digest: digest.FromBytes(data), Size: int64(len(data))}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.manifests[tag], s.manifests[desc.Digest.String()] = manifest{mediaType, data}, manifest{mediaType, data}
	return desc
}

// Artifact serves an OCI manifest of these layers, as cocoonstack/cocoon-macos publishes its images.
func (s *Server) Artifact(tag string, layers ...v1.Descriptor) v1.Descriptor {
	data, err := json.Marshal(v1.Manifest{
		Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: v1.MediaTypeImageManifest, ArtifactType: "application/vnd.cocoon.macos.disk",
		Config: s.Blob(v1.MediaTypeEmptyJSON, []byte("{}")), Layers: layers,
	})
	s.must(err)
	return s.Manifest(tag, v1.MediaTypeImageManifest, data)
}

// Disk serves the file at path as the one layer of an artifact, and returns its reference and the file's digest.
func (s *Server) Disk(tag, path string) (ref string, d digest.Digest) {
	return s.LongDisk(tag, path, 1)
}

// LongDisk is Disk for the file written several times in a row. As a qcow2 it is as valid, and it takes no more room.
func (s *Server) LongDisk(tag, path string, times int64) (ref string, d digest.Digest) {
	file, err := os.Open(path)
	s.must(err)
	s.tb.Cleanup(func() { _ = file.Close() })
	info, err := file.Stat()
	s.must(err)
	data, size := loop{file, info.Size()}, times*info.Size()
	d, err = digest.FromReader(io.NewSectionReader(data, 0, size))
	s.must(err)
	s.store(blobs+d.String(), data, size, d)
	s.Artifact(tag, v1.Descriptor{
		MediaType: "application/octet-stream", Digest: d, Size: size, Annotations: map[string]string{v1.AnnotationTitle: "disk.qcow2"},
	})
	return s.Ref(tag), d
}

// loop is a file that begins again at its end.
type loop struct {
	file *os.File
	size int64
}

func (l loop) ReadAt(p []byte, offset int64) (n int, err error) {
	for n < len(p) && err == nil {
		var got int
		at := (offset + int64(n)) % l.size
		got, err = l.file.ReadAt(p[n:][:min(int64(len(p)-n), l.size-at)], at)
		n += got
	}
	return n, err
}

// Ref returns a reference to a tag.
func (s *Server) Ref(tag string) string { return s.Host + "/" + repository + ":" + tag }

// Expire ends every token and signed URL given out so far.
func (s *Server) Expire() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.epoch++
}

func (s *Server) secret() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return "secret-" + strconv.Itoa(s.epoch)
}

func (s *Server) route(w http.ResponseWriter, r *http.Request) {
	last := path.Base(r.URL.Path)
	switch {
	case r.URL.Path == "/token":
		if s.loggedIn(w, r) {
			_, _ = fmt.Fprintf(w, `{"token":%q}`, s.secret())
		}
	case !s.authorized(w, r):
	case r.URL.Path == "/v2/":
	case strings.Contains(r.URL.Path, "/manifests/"):
		s.serveManifest(w, last)
	case strings.Contains(r.URL.Path, blobs):
		s.serveOrRedirect(w, r, blobs+last)
	default:
		s.serveOrRedirect(w, r, r.URL.Path)
	}
}

func (s *Server) loggedIn(w http.ResponseWriter, r *http.Request) bool {
	if user, password, _ := r.BasicAuth(); s.opts.User == "" || user == s.opts.User && password == s.opts.Password {
		return true
	}
	w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
	w.WriteHeader(http.StatusUnauthorized)
	return false
}

func (s *Server) authorized(w http.ResponseWriter, r *http.Request) bool {
	if !s.opts.Tokens {
		return s.loggedIn(w, r)
	}
	if r.Header.Get("Authorization") == "Bearer "+s.secret() {
		return true
	}
	w.Header().Set("WWW-Authenticate", fmt.Sprintf(`Bearer realm="%s/token",service="test"`, s.URL))
	w.WriteHeader(http.StatusUnauthorized)
	return false
}

func (s *Server) serveManifest(w http.ResponseWriter, reference string) {
	s.mu.Lock()
	found, ok := s.manifests[reference]
	s.mu.Unlock()
	if !ok {
		w.WriteHeader(http.StatusNotFound)
		return
	}
	w.Header().Set("Content-Type", found.mediaType)
	w.Header().Set("Content-Length", strconv.Itoa(len(found.data)))
	w.Header().Set("Docker-Content-Digest", digest.FromBytes(found.data).String())
	_, _ = w.Write(found.data)
}

func (s *Server) serveOrRedirect(w http.ResponseWriter, r *http.Request, path string) {
	if s.opts.Redirect {
		http.Redirect(w, r, s.storage+path+"?signature="+s.secret(), http.StatusTemporaryRedirect)
		return
	}
	s.serveContent(w, r, path)
}

func (s *Server) serveSigned(w http.ResponseWriter, r *http.Request) {
	if r.URL.Query().Get("signature") != s.secret() {
		w.WriteHeader(http.StatusForbidden)
		return
	}
	s.serveContent(w, r, r.URL.Path)
}

func (s *Server) serveContent(w http.ResponseWriter, r *http.Request, path string) {
	s.withFault(w, r, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		found, ok := s.content[path]
		s.mu.Unlock()
		if !ok {
			w.WriteHeader(http.StatusNotFound)
			return
		}
		w.Header().Set("Content-Type", "application/octet-stream")
		w.Header().Set("ETag", found.etag)
		http.ServeContent(w, r, "", time.Time{}, io.NewSectionReader(found.data, 0, found.size))
	}))
}
