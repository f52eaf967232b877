package lazy

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"cocoon-macos/internal/download"
	"cocoon-macos/internal/lazy"
	"cocoon-macos/internal/size"
	"cocoon-macos/internal/vm/spec"
	"cocoon-macos/test/harness"
	"cocoon-macos/test/remote"
)

const payloadSize = 24 * size.MiB

// publishGuest pushes a warm stand-in whose top layer has a large file, which no boot reads. It returns that file's digest.
func publishGuest(t *testing.T, stock *remote.Server) digest.Digest {
	payload := remote.Bytes(7, payloadSize)
	path := filepath.Join(t.TempDir(), "payload")
	harness.Check(t, os.WriteFile(path, payload, 0o600))
	author := harness.New(t).Plain()
	author.Boot("mac", "--suspendable")
	author.OK("vm", "cp", path, "mac:payload")
	author.OK("vm", "exec", "--sudo", "mac", "--", "sh", "-c", "sync; sync; echo 1 >/proc/sys/vm/drop_caches")
	author.OK("vm", "suspend", "mac")
	author.OK("vm", "commit", "--warm", "mac", stock.Ref(tag))
	author.OK("image", "push", stock.Ref(tag))
	return digest.FromBytes(payload)
}

// payloadPart returns a blob that holds nothing but some of the large file.
func (s site) payloadPart() v1.Descriptor {
	disk := slices.DeleteFunc(slices.Clone(s.manifest.Layers), func(part v1.Descriptor) bool { return strings.Contains(part.MediaType, "warm") })
	return disk[len(disk)-4]
}

func TestGuestOnALazyImage(t *testing.T) {
	stock := remote.Distribution(t, remote.Options{})
	want := publishGuest(t, stock).Encoded() + "  payload"
	newGuestSite := func(t *testing.T) site {
		return newSite(harness.New(t).Plain(), stock, remote.Options{})
	}

	t.Run("the commit has recorded the boot", func(t *testing.T) {
		var config struct {
			Index []struct {
				download.Index
				Boot []download.Run `json:"boot"`
			} `json:"index"`
		}
		harness.Check(t, json.Unmarshal(stock.ReadBlob(newGuestSite(t).manifest.Config.Digest), &config))
		var listed [2]int64
		for i, layer := range config.Index {
			for _, run := range layer.Boot {
				listed[i] += int64(run.Count()) * layer.ChunkSize
			}
		}
		if listed[0] < size.MiB || listed[0] > config.Index[0].Size*3/4 || listed[1] > payloadSize/4 {
			t.Errorf("the boot's lists have %d of %d and %d of %d bytes", listed[0], config.Index[0].Size, listed[1], config.Index[1].Size)
		}
	})

	t.Run("a job boots and ends before the download", func(t *testing.T) {
		t.Parallel()
		s := newGuestSite(t)
		s.Host = s.WithDirectBoot()
		release := s.holdBack(s.payloadPart())
		s.Prints("booted", "vm", "run", "--rm", "--lazy", s.ref, "--", "echo", "booted")
		if download := s.image().Download; download == nil || download.State == lazy.Interrupted {
			t.Errorf("after the job the download is %+v", download)
		}
		release()
		s.awaitOrdinary()
	})

	t.Run("a resumed guest outlasts the registry and the fetcher", func(t *testing.T) {
		t.Parallel()
		s := newGuestSite(t)
		release := s.holdBack(s.payloadPart())
		var readers []*harness.Running
		for _, name := range []string{"mac", "stopped", "removed"} {
			if result := s.Run("vm", "run", "--name", name, "--lazy", "--warm", "--wait", s.ref); result.Code != 0 || strings.Contains(result.Stderr, "boots cold") {
				t.Fatalf("the warm start: %+v", result)
			}
		}
		s.Shell("mac", "echo kept >note")
		s.OK("vm", "snapshot", "mac")
		for _, name := range []string{"mac", "stopped", "removed"} {
			readers = append(readers, s.Start(s.Command("vm", "exec", name, "--", "sha256sum", "payload")))
		}
		for _, name := range []string{"mac", "stopped", "removed"} {
			harness.Eventually(t, name+" to pause", func() bool { return s.Inspect(name).State == spec.Paused })
		}
		if download := s.Inspect("mac").Download; download.State != lazy.Waiting || download.Problem == "" || download.Done >= download.Total {
			t.Errorf("the paused VM's download is %+v", download)
		}
		s.OK("vm", "stop", "--force", "stopped")
		s.OK("vm", "rm", "removed")

		killed := s.Fetchers()
		for _, fetcher := range killed {
			harness.Kill(t, fetcher, syscall.SIGKILL)
		}
		harness.Eventually(t, "a new fetcher", func() bool { return len(s.Fetchers()) > 0 })
		release()
		if result := readers[0].Result(); strings.TrimSpace(result.Stdout) != want {
			t.Errorf("the read that was paused gave %+v, want %s", result, want)
		}
		for _, reader := range readers[1:] {
			reader.Result()
		}

		s.awaitOrdinary()
		const again = "echo 1 >/proc/sys/vm/drop_caches; sha256sum payload; cat note; dmesg | grep -c 'I/O error' || true"
		s.Prints(want+"\nkept\n0", "vm", "exec", "--sudo", "mac", "--", "sh", "-c", again)
		s.OK("vm", "snapshot", "mac", "--tag", "local")
	})
}
