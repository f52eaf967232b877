package images

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"cocoon-macos/internal/size"
	"cocoon-macos/test/harness"
	"cocoon-macos/test/remote"
)

const diskSize = 16 * size.MiB

// published is a disk on a server that behaves as ghcr.io does, and a host that trusts it.
type published struct {
	*remote.Server
	h         *harness.Host
	ref, disk string
}

func publish(t *testing.T) published {
	t.Helper()
	t.Parallel()
	p := published{Server: remote.New(t, remote.Options{TLS: true, Tokens: true, Redirect: true}), disk: remote.Qcow2(t, 1, diskSize)}
	p.h = harness.New(t).With("SSL_CERT_FILE=" + p.CertFile)
	p.ref, _ = p.Disk("26", p.disk)
	return p
}

func (p published) pull() *harness.Running {
	run := p.h.Start(p.h.Command("image", "pull", "--connections", "1", p.ref))
	p.h.TB.Cleanup(func() { _ = run.Process.Kill() })
	return run
}

// pullHalf starts a pull, and returns once that has noted half the disk. The server holds back the rest until resume.
func (p published) pullHalf() (run *harness.Running, resume func()) {
	p.h.TB.Helper()
	resumed := make(chan struct{})
	var heldAt atomic.Int64
	p.Misbehave(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		var start int64
		if _, err := fmt.Sscanf(r.Header.Get("Range"), "bytes=%d-", &start); err == nil && start >= diskSize/2 {
			heldAt.Store(start)
			select {
			case <-resumed:
			case <-r.Context().Done():
				return
			}
		}
		next.ServeHTTP(w, r)
	})
	run = p.pull()
	harness.Eventually(p.h.TB, "half the disk", func() bool {
		staged := p.h.Files("partial")
		if len(staged) == 0 {
			return false
		}
		journal, _ := os.ReadFile(filepath.Join(p.h.Dir, "partial", staged[0], "journal"))
		return strings.Contains(string(journal), fmt.Sprintf(`"written":[{"start":0,"end":%d}]`, heldAt.Load()))
	})
	return run, func() { close(resumed) }
}

// finish pulls again, and checks that all the pulls together moved little more than the disk.
func (p published) finish(atMost int64) {
	p.h.TB.Helper()
	if result := p.pull().Result(); result.Code != 0 || !strings.Contains(result.Stderr, "(100%)") {
		p.h.TB.Fatalf("the pull ended with %+v", result)
	}
	wantDisk(p.h, p.ref, p.disk)
	if staged := p.h.Files("partial"); p.Sent() > atMost || len(staged) > 0 {
		p.h.TB.Errorf("%d bytes were sent for a disk of %d, and %q is still staged", p.Sent(), diskSize, staged)
	}
}

func TestInterruptedPullContinues(t *testing.T) {
	t.Parallel()
	for signal, code := range map[syscall.Signal]int{syscall.SIGINT: 130, syscall.SIGKILL: -1} {
		t.Run(signal.String(), func(t *testing.T) {
			p := publish(t)
			run, resume := p.pullHalf()
			p.h.OK("gc") // must spare a download in progress
			harness.Check(t, run.Process.Signal(signal))
			if result := run.Result(); result.Code != code || len(stored(p.h)) > 0 {
				t.Errorf("it ended with %+v, and %v is listed", result, stored(p.h))
			}
			if garbage := p.h.OK("gc", "--dry-run"); !strings.Contains(garbage, "partial/") {
				t.Errorf("gc does not see the paused download: %s", garbage)
			}
			resume()
			p.finish(diskSize * 11 / 10)
		})
	}
}

func TestTwoProcessesShareOneDownload(t *testing.T) {
	p := publish(t)
	first, resume := p.pullHalf()
	cmd := p.h.Command("image", "pull", p.ref)
	stderr := harness.Must[io.ReadCloser](t)(cmd.StderrPipe())
	second := p.h.Start(cmd)
	line, err := bufio.NewReader(stderr).ReadString('\n')
	if !regexp.MustCompile(`^pulling sha256:\w{12}: .* \([4-9]\d%\)`).MatchString(line) {
		t.Errorf("while the first pull waits, the second shows %q, %v", line, err)
	}
	resume()
	if one, other := first.Result(), second.Result(); one.Code != 0 || other.Code != 0 || one.Stdout != other.Stdout || p.Sent() > diskSize*11/10 {
		t.Errorf("they ended with %+v and %+v after %d bytes", one, other, p.Sent())
	}
}

func TestFullDisk(t *testing.T) {
	p := publish(t)
	p.h.Dir = harness.SmallDisk(t, diskSize*3/2)
	filler := filepath.Join(p.h.Dir, "filler")
	fill := func() { harness.Check(t, os.WriteFile(filler, make([]byte, diskSize*6/10), 0o600)) }

	fill()
	p.h.Says(1, "is free; make room", "image", "pull", p.ref)
	if asked := p.Requests("/blobs/"); len(asked) > 0 {
		t.Errorf("asked for %v with no room for it", asked)
	}
	harness.Check(t, os.Remove(filler))

	run, resume := p.pullHalf()
	fill()
	resume()
	if result := run.Result(); result.Code != 1 || !strings.Contains(result.Stderr, "no space left on device; make room and pull again") {
		t.Errorf("it ended with %+v", result)
	}
	harness.Check(t, os.Remove(filler))
	p.finish(diskSize * 12 / 10)
}

func TestCreatePullsAndTrustNeedsTheCertificate(t *testing.T) {
	p := publish(t)
	p.h.With("SSL_CERT_FILE=").Says(1, "SSL_CERT_FILE", "image", "pull", p.ref)
	p.h.Says(3, "check the name and the tag", "image", "pull", p.Ref("missing"))
	p.h.OK(harness.Small("create", "mac", p.ref)...)
	wantDisk(p.h, p.ref, p.disk)
}

func TestProxyAndPlainHTTP(t *testing.T) {
	t.Parallel()
	s, disk := remote.New(t, remote.Options{}), remote.Qcow2(t, 1, size.MiB)
	s.Disk("26", disk)
	const ref = "registry.invalid/macos/disk:26" // only the proxies know where that is
	tunnel := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		client, _, hijackErr := http.NewResponseController(w).Hijack()
		server, err := net.Dial("tcp", s.Host)
		if err := errors.Join(hijackErr, err); err != nil {
			t.Error(err)
			return
		}
		defer client.Close()
		defer server.Close()
		_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
		go func() { _, _ = io.Copy(server, client) }()
		_, _ = io.Copy(client, server)
	}))
	defer tunnel.Close()
	h := harness.New(t).With("HTTPS_PROXY="+tunnel.URL, "HTTP_PROXY="+s.URL)
	h.Says(1, "pass --plain-http", "image", "pull", ref)
	h.OK("image", "pull", "--plain-http", ref)
	wantDisk(h, ref, disk)
}
