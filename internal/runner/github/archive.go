package github

import (
	"archive/tar"
	"cmp"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"cocoon-macos/internal/env"
	"cocoon-macos/internal/event"
	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/guest"
	"cocoon-macos/internal/wait"
)

// Latest stands for the newest release of the runner, in place of a file.
const Latest = "latest"

const (
	latestReleaseURL = "https://api.github.com/repos/actions/runner/releases/latest"
	releaseInterval  = 6 * time.Hour
)

// archive is the release of the runner that each guest gets. Its file is opened anew for each, so it can be replaced at any time.
type archive struct {
	path       string
	releaseURL string // set if we keep the file current
}

// openArchive returns nil if there is nothing to copy.
func openArchive(ctx context.Context, source, cacheFolder string) (*archive, error) {
	if source == "" {
		return nil, nil
	}
	if source != Latest {
		return &archive{path: source}, checkArchive(source)
	}
	a := &archive{path: filepath.Join(cacheFolder, "actions-runner.tar.gz"), releaseURL: cmp.Or(env.GitHubReleaseURL.Get(), latestReleaseURL)}
	err := fetchRelease(ctx, a.releaseURL, a.path)
	if err == nil {
		return a, nil
	}
	if checkArchive(a.path) != nil || ctx.Err() != nil {
		return nil, fmt.Errorf("cannot fetch the latest runner: %w", err)
	}
	warnOfOldRelease(ctx, err)
	return a, nil
}

// checkArchive refuses a file that is no release of the runner.
func checkArchive(path string) error {
	const expected = "give the runner's release as it is published, actions-runner-osx-x64-VERSION.tar.gz, or " + Latest
	info, err := os.Stat(path)
	if err != nil {
		return fault.Invalid.Errorf("--copy-runner: %w; %s", err, expected)
	}
	if !info.Mode().IsRegular() {
		return fault.Invalid.Errorf("--copy-runner: %s is not a file; %s", path, expected)
	}
	if err := findRunScript(path); err != nil {
		return fault.Invalid.Errorf("--copy-runner: %s: %w; %s", path, err, expected)
	}
	return nil
}

func findRunScript(file string) error {
	compressed, err := os.Open(file)
	if err != nil {
		return err
	}
	defer compressed.Close()
	content, err := gzip.NewReader(compressed)
	if err != nil {
		return errors.New("it is not compressed with gzip")
	}
	entries := tar.NewReader(content)
	for {
		entry, err := entries.Next()
		switch {
		case errors.Is(err, io.EOF):
			return errors.New("it has no run.sh at its top")
		case err != nil:
			return fmt.Errorf("it is damaged (%w)", err)
		case filepath.Clean(entry.Name) == "run.sh":
			return nil
		}
	}
}

// keepCurrent looks for a new release from time to time, until ctx ends.
func (a *archive) keepCurrent(ctx context.Context) {
	if a == nil || a.releaseURL == "" {
		return
	}
	for wait.Sleep(ctx, releaseInterval) == nil {
		if err := fetchRelease(ctx, a.releaseURL, a.path); err != nil && ctx.Err() == nil {
			warnOfOldRelease(ctx, err)
		}
	}
}

func warnOfOldRelease(ctx context.Context, err error) {
	event.Warnf(ctx, "jobs get the runner that was fetched earlier, since the latest cannot be had: %v", err)
}

func (a *archive) copyTo(ctx context.Context, client *guest.Client, dir string) error {
	file, err := os.Open(a.path)
	if err != nil {
		return err
	}
	defer file.Close()
	return client.UploadArchive(ctx, file, dir)
}
