package lazy

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"cocoon-macos/internal/engine"
	"cocoon-macos/internal/image"
	"cocoon-macos/internal/registry"
	"cocoon-macos/test/harness"
	"cocoon-macos/test/remote"
)

// A pod or a CI job brings a login that the host does not have.
func TestCallersLoginOutlivesTheFetcherAndReachesNoFile(t *testing.T) {
	const password = "only-in-memory"
	p := publish(t, 1)
	s := newSite(harness.New(t).WithHaltingFirmware(), p.stock, remote.Options{Tokens: true, User: "job", Password: password})
	for _, variable := range []string{"DOCKER_CONFIG", "HOME"} {
		t.Setenv(variable, t.TempDir())
	}
	release := s.holdBackTail()
	e := harness.Must[*engine.Engine](t)(engine.Open(engine.Config{StateDir: s.Dir, Executable: s.Binary}))
	login := registry.Fixed(registry.Credential{Username: "job", Password: password})
	harness.Must[image.Pulled](t)(e.PullImage(t.Context(), s.ref, image.PullOptions{Lazy: true, Credentials: login}))
	s.OK(harness.Small("run", "mac", s.ref, "--lazy")...)
	s.awaitFirstPart()

	var places []string
	for _, process := range s.Processes() {
		places = append(places, fmt.Sprintf("/proc/%d/cmdline", process.PID), fmt.Sprintf("/proc/%d/environ", process.PID))
	}
	harness.Check(t, filepath.WalkDir(s.Dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			places = append(places, path)
		}
		return nil
	}))
	for _, place := range places {
		content, _ := os.ReadFile(place) // it may be gone by now
		for _, secret := range []string{password, base64.StdEncoding.EncodeToString([]byte("job:" + password)), "secret-0"} {
			if bytes.Contains(content, []byte(secret)) {
				t.Errorf("%s holds %q", place, secret)
			}
		}
	}

	harness.Kill(t, s.Fetchers()[0], syscall.SIGKILL)
	release()
	harness.Eventually(t, "the download to end", func() bool { return s.image().Download == nil })
	s.awaitOrdinary()
}
