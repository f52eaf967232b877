package mockgithub

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
)

type release struct {
	version string
	archive []byte
}

// ReleaseURL describes the latest release of the runner.
func (s *Server) ReleaseURL() string { return s.URL + "/releases/latest" }

// Publish makes a release the latest, and returns its archive. That holds RunScript, and the version in a file of that name.
func (s *Server) Publish(version string) []byte {
	var packed bytes.Buffer
	compressed := gzip.NewWriter(&packed)
	archive := tar.NewWriter(compressed)
	add := func(name, content string) error {
		if err := archive.WriteHeader(&tar.Header{Name: name, Mode: 0o755, Size: int64(len(content))}); err != nil {
			return err
		}
		_, err := archive.Write([]byte(content))
		return err
	}
	if err := errors.Join(add("./version", version), add("./run.sh", s.RunScript()), archive.Close(), compressed.Close()); err != nil {
		s.tb.Fatal(err)
	}
	s.change(func() { s.release = release{version, packed.Bytes()} })
	return packed.Bytes()
}

func (s *Server) latestRelease(r *http.Request) answer {
	if r.Header.Get("Authorization") != "" {
		s.tb.Error("credentials were sent for a public release")
	}
	type asset struct {
		Name   string `json:"name"`
		URL    string `json:"browser_download_url"`
		Digest string `json:"digest"`
	}
	var assets []asset
	for _, platform := range []string{"linux-x64", "osx-arm64", "osx-x64"} {
		assets = append(assets, asset{
			Name:   fmt.Sprintf("actions-runner-%s-%s.tar.gz", platform, s.release.version),
			URL:    s.URL + "/releases/download?platform=" + platform,
			Digest: fmt.Sprintf("sha256:%x", sha256.Sum256(s.release.archive)),
		})
	}
	return answer{http.StatusOK, map[string][]asset{"assets": assets}}
}

func (s *Server) download(r *http.Request) answer {
	if r.FormValue("platform") != "osx-x64" {
		return answer{status: http.StatusNotFound}
	}
	return answer{http.StatusOK, s.release.archive}
}
