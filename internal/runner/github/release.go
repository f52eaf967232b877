package github

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"time"

	"github.com/opencontainers/go-digest"

	"cocoon-macos/internal/event"
	"cocoon-macos/internal/size"
)

const (
	fetchTimeout   = 30 * time.Minute
	maxDescription = 4 * size.MiB
	maxArchive     = 2 * size.GiB
)

// asset is one file of a release, as GitHub's API describes it.
type asset struct {
	Name   string        `json:"name"`
	URL    string        `json:"browser_download_url"`
	Digest digest.Digest `json:"digest"`
}

// fetchRelease makes the file at path the release's archive for macOS on x86. It sends no credentials.
func fetchRelease(ctx context.Context, releaseURL, path string) error {
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	wanted, err := findAsset(ctx, releaseURL)
	if err != nil {
		return err
	}
	if hasDigest(path, wanted.Digest) {
		return nil
	}
	event.Noticef(ctx, "fetching %s", wanted.Name)
	partial := path + ".partial"
	defer os.Remove(partial) //nolint:errcheck // after the rename there is none
	if err := download(ctx, wanted.URL, partial); err != nil {
		return err
	}
	if !hasDigest(partial, wanted.Digest) {
		return fmt.Errorf("%s does not have the checksum that its release states", wanted.Name)
	}
	return os.Rename(partial, path)
}

func findAsset(ctx context.Context, releaseURL string) (asset, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	body, err := get(ctx, releaseURL)
	if err != nil {
		return asset{}, err
	}
	defer body.Close()
	var release struct {
		Assets []asset `json:"assets"`
	}
	if err := json.NewDecoder(io.LimitReader(body, maxDescription)).Decode(&release); err != nil {
		return asset{}, fmt.Errorf("%s does not describe a release: %w", releaseURL, err)
	}
	assetPattern := regexp.MustCompile(`^actions-runner-osx-x64-[0-9.]+\.tar\.gz$`)
	for _, file := range release.Assets {
		if !assetPattern.MatchString(file.Name) {
			continue
		}
		if file.Digest.Validate() != nil {
			return asset{}, fmt.Errorf("the release states no checksum for %s", file.Name)
		}
		return file, nil
	}
	return asset{}, errors.New("the release has no runner for macOS on x86")
}

func download(ctx context.Context, url, path string) error {
	body, err := get(ctx, url)
	if err != nil {
		return err
	}
	defer body.Close()
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, io.LimitReader(body, maxArchive))
	return errors.Join(err, file.Sync(), file.Close())
}

func get(ctx context.Context, url string) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode != http.StatusOK {
		_ = response.Body.Close()
		return nil, fmt.Errorf("%s answered %s", url, response.Status)
	}
	return response.Body, nil
}

func hasDigest(path string, want digest.Digest) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	got, err := want.Algorithm().FromReader(file)
	return err == nil && got == want
}
