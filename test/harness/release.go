package harness

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync"
	"testing"
)

// FirstRelease is the commit of the first release.
const FirstRelease = "1ba7035112f0a020ac6a3ab45e1c544069b1afff"

// buildingRelease keeps parallel tests from building the same release twice.
var buildingRelease sync.Mutex

// ReleaseBinary returns the path of a released commit's cocoon-macos, which is built on first use and
// kept in the user's cache folder.
func ReleaseBinary(tb testing.TB, commit string) string {
	tb.Helper()
	buildingRelease.Lock()
	defer buildingRelease.Unlock()
	cache := Must[string](tb)(os.UserCacheDir())
	path := filepath.Join(cache, "cocoon-macos", "releases", commit+"-"+runtime.Version(), "cocoon-macos")
	if _, err := os.Stat(path); err != nil {
		requireHistory(tb, commit)
		buildRelease(tb, commit, path)
	}
	return path
}

// Released returns a Host that runs the first release on the same state directory.
func (h *Host) Released() *Host {
	h.TB.Helper()
	released := *h
	released.Binary = ReleaseBinary(h.TB, FirstRelease)
	return &released
}

// requireHistory skips the test if git cannot find the commit. Under CI it fails instead.
func requireHistory(tb testing.TB, commit string) {
	tb.Helper()
	output, err := exec.Command("git", "-C", Root(tb), "cat-file", "-e", commit+"^{commit}").CombinedOutput()
	if err == nil {
		return
	}
	const message = "git cannot find the released commit %.7s, as in a shallow clone or a source archive; use a full clone: %v\n%s"
	if os.Getenv("CI") == "true" {
		tb.Fatalf(message, commit, err, output)
	}
	tb.Skipf(message, commit, err, output)
}

func buildRelease(tb testing.TB, commit, path string) {
	tb.Helper()
	source := tb.TempDir()
	archive := filepath.Join(tb.TempDir(), "source.tar")
	Tool(tb, "git", "-C", Root(tb), "archive", "--output", archive, commit)
	Tool(tb, "tar", "-x", "-f", archive, "-C", source)

	// The binary is renamed into place, so another run of the tests never finds half of it.
	Check(tb, os.MkdirAll(filepath.Dir(path), 0o755))
	staging := Must[string](tb)(os.MkdirTemp(filepath.Dir(path), "build-"))
	defer func() { _ = os.RemoveAll(staging) }()
	built := filepath.Join(staging, "cocoon-macos")

	cmd := exec.Command("go", "build", "-race=false", "-trimpath", "-buildvcs=false", "-ldflags=-s -w", "-o", built, "./cmd/cocoon-macos")
	cmd.Dir = source
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0", "GOWORK=off")
	if output, err := cmd.CombinedOutput(); err != nil {
		tb.Fatalf("cannot build release %.7s: %v\n%s", commit, err, output)
	}
	Check(tb, os.Rename(built, path))
}
