package download

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/opencontainers/go-digest"

	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/progress"
	"cocoon-macos/internal/size"
	"cocoon-macos/internal/state"
	"cocoon-macos/test/remote"
)

const (
	fileSize = 8 * size.MiB
	// brief is the patience of a download that is meant to give up.
	brief = 400 * time.Millisecond
)

// site is a server with one file, and a state directory to fetch it into.
type site struct {
	*remote.Server
	t    *testing.T
	dir  state.Dir
	url  string
	data []byte
}

func newSite(t *testing.T, opts remote.Options) *site {
	t.Helper()
	t.Parallel()
	dir, err := state.Open(filepath.Join(t.TempDir(), "state, with a comma"))
	if err != nil {
		t.Fatal(err)
	}
	s := &site{Server: remote.New(t, opts), t: t, dir: dir}
	s.publish(remote.Bytes(1, fileSize))
	return s
}

func (s *site) publish(data []byte) { s.data, s.url = data, s.File("disk", data) }

func (s *site) digest() digest.Digest { return digest.FromBytes(s.data) }

// fetch downloads the file, checks it, and returns how many bytes the server sent meanwhile.
func (s *site) fetch(opts Options) int64 {
	s.t.Helper()
	before := s.Sent()
	result, err := File(s.t.Context(), s.dir, s.url, opts)
	s.check(result, err)
	return s.Sent() - before
}

func (s *site) check(result *Result, err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
	got, err := os.ReadFile(result.Path)
	if err != nil || !bytes.Equal(got, s.data) || result.Digest != s.digest() || result.Size != int64(len(s.data)) {
		s.t.Fatalf("got %d bytes as %+v (%v), want %d with the digest %s", len(got), result, err, len(s.data), s.digest())
	}
	result.Close()
	s.wantStaged(0)
}

func (s *site) fail(opts Options, message string) error {
	s.t.Helper()
	_, err := File(s.t.Context(), s.dir, s.url, opts)
	if err == nil || !strings.Contains(err.Error(), message) {
		s.t.Fatalf("got the error %v, want one with %q", err, message)
	}
	return err
}

func (s *site) wantStaged(n int) []string {
	s.t.Helper()
	folders, _ := filepath.Glob(filepath.Join(s.dir.Partial(), "*"))
	if len(folders) != n {
		s.t.Fatalf("staged: %q, want %d", folders, n)
	}
	return folders
}

// interrupt cancels a download half way, and returns its staging folder.
func (s *site) interrupt(opts Options, also ...remote.Fault) string {
	s.t.Helper()
	hang := remote.HangAfter(fileSize/2 + 1)
	for _, fault := range also {
		hang = remote.Both(fault, hang)
	}
	s.Misbehave(hang)
	defer s.Misbehave(nil)
	ctx, cancel := context.WithCancel(s.t.Context())
	defer cancel()
	opts.Connections = 1 // so that no bytes are held back in a connection that hangs
	opts.Progress = func(u progress.Update) {
		if u.Done >= fileSize/2-bufferSize {
			cancel()
		}
	}
	if _, err := File(ctx, s.dir, s.url, opts); !errors.Is(err, context.Canceled) {
		s.t.Fatalf("got %v, want a cancellation", err)
	}
	return s.wantStaged(1)[0]
}

func TestPiecesComeOverSeparateConnectionsAtOnce(t *testing.T) {
	s := newSite(t, remote.Options{})
	var peers sync.Map
	var count atomic.Int32
	together := make(chan struct{})
	s.Misbehave(remote.After(2, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if _, seen := peers.LoadOrStore(r.RemoteAddr, true); !seen && count.Add(1) == DefaultConnections {
			close(together)
		}
		select {
		case <-together:
			next.ServeHTTP(w, r)
		case <-r.Context().Done():
			count.Add(-1)
		}
	}))
	var last progress.Update
	s.fetch(Options{Progress: func(u progress.Update) { last = u }})
	if want := (progress.Update{Label: "downloading disk", Done: fileSize, Total: fileSize}); last != want {
		t.Errorf("the last progress was %+v, want %+v", last, want)
	}
}

func TestSizes(t *testing.T) {
	s := newSite(t, remote.Options{})
	for _, n := range []int64{0, 1, HeadSize, minPiece, minPiece + 1, 3*size.MiB - 1} {
		s.publish(remote.Bytes(2, n))
		s.fetch(Options{})
		s.fetch(Options{Digest: s.digest(), Connections: MaxConnections, MaxSize: n})
	}
}

func TestSurvives(t *testing.T) {
	for name, fault := range remote.Survivable() {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, remote.Options{})
			s.Misbehave(fault)
			// No digest, which would hide wrong bytes by fetching them again.
			s.fetch(Options{Patience: time.Minute})
		})
	}
}

func TestSilentConnectionIsTakenOverNotTimedOut(t *testing.T) {
	s := newSite(t, remote.Options{})
	s.Misbehave(remote.After(3, remote.Times(1, remote.HangAfter(1000))))
	s.fetch(Options{Patience: 24 * time.Hour})
	s.Misbehave(remote.After(1, remote.Times(1, func(_ http.ResponseWriter, r *http.Request, _ http.Handler) { <-r.Context().Done() })))
	s.fetch(Options{Patience: 24 * time.Hour})
}

func TestLoneSilentConnectionTimesOut(t *testing.T) {
	s := newSite(t, remote.Options{})
	s.Misbehave(remote.After(2, remote.Times(1, remote.HangAfter(1000))))
	s.fetch(Options{Connections: 1, Patience: 3 * time.Second})
}

func TestRetryAfterIsHonoured(t *testing.T) {
	s := newSite(t, remote.Options{})
	var refused, retried atomic.Pointer[time.Time]
	s.Misbehave(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if refused.CompareAndSwap(nil, new(time.Now())) {
			remote.Status(http.StatusTooManyRequests, "1")(w, r, next)
			return
		}
		retried.CompareAndSwap(nil, new(time.Now()))
		next.ServeHTTP(w, r)
	})
	s.fetch(Options{})
	if waited := retried.Load().Sub(*refused.Load()); waited < time.Second {
		t.Errorf("asked again after %s, want at least 1s", waited)
	}
	s.Misbehave(remote.Status(http.StatusServiceUnavailable, "7200"))
	_ = s.fail(Options{}, "asks for a wait of 2h")
}

func TestRetriesEndWithoutProgress(t *testing.T) {
	for name, fault := range map[string]remote.Fault{
		"503":     remote.Status(http.StatusServiceUnavailable, ""),
		"resets":  remote.ResetAfter(0),
		"silence": remote.HangAfter(0),
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, remote.Options{})
			s.Misbehave(remote.After(4, fault))
			_ = s.fail(Options{Patience: brief}, "without progress")
			s.Misbehave(nil)
			s.fetch(Options{})
		})
	}
}

func TestCancelledDownloadResumes(t *testing.T) {
	s := newSite(t, remote.Options{})
	for _, opts := range []Options{{Connections: 1}, {Connections: 1, Digest: s.digest()}} {
		s.interrupt(opts)
		if sent := s.fetch(opts); sent > fileSize*6/10 {
			t.Errorf("resuming at half way moved %d bytes of %d", sent, fileSize)
		}
	}
}

func TestResumedBytesAreVerified(t *testing.T) {
	s := newSite(t, remote.Options{})
	opts := Options{Digest: s.digest()}
	overwrite(t, filepath.Join(s.interrupt(opts), dataFile), 1000)
	s.fetch(opts)
}

func overwrite(t *testing.T, path string, offset int64) {
	t.Helper()
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err == nil {
		_, err = file.WriteAt([]byte("damage"), offset)
	}
	if err = errors.Join(err, file.Close()); err != nil {
		t.Fatal(err)
	}
}

// With no digest, only starting afresh can give the right bytes in each of these.
func TestStartsAfresh(t *testing.T) {
	for name, change := range map[string]func(s *site){
		"another ETag": func(s *site) {
			s.interrupt(Options{})
			s.publish(remote.Bytes(2, fileSize))
		},
		"another length with the same date": func(s *site) {
			sameTag := func(w http.ResponseWriter, r *http.Request, next http.Handler) {
				w.Header().Set("Last-Modified", "Mon, 02 Jan 2006 15:04:05 GMT")
				remote.NoETag(w, r, next)
			}
			s.interrupt(Options{}, sameTag)
			s.publish(remote.Bytes(2, fileSize+1))
			s.Misbehave(sameTag)
		},
		"nothing to tell a change by": func(s *site) {
			s.interrupt(Options{}, remote.NoETag)
			s.publish(remote.Bytes(2, fileSize))
			s.Misbehave(remote.NoETag)
		},
		"a change in mid-download": func(s *site) {
			s.data = remote.Bytes(2, fileSize)
			s.Misbehave(remote.After(5, remote.Times(1, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
				s.File("disk", s.data)
				next.ServeHTTP(w, r)
			})))
		},
		"a damaged journal": func(s *site) { overwrite(s.t, filepath.Join(s.interrupt(Options{}), journalFile), 20) },
		"a shortened data file": func(s *site) {
			if err := os.Truncate(filepath.Join(s.interrupt(Options{}), dataFile), 10); err != nil {
				s.t.Fatal(err)
			}
		},
		"a reboot that lost what was not synced": func(s *site) {
			folder := s.interrupt(Options{})
			overwrite(s.t, filepath.Join(folder, dataFile), 1000)
			j, _ := readJournal(folder)
			j.Boot = "an earlier one"
			line, _ := j.encode()
			if err := os.WriteFile(filepath.Join(folder, journalFile), line, 0o600); err != nil {
				s.t.Fatal(err)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, remote.Options{})
			change(s)
			s.fetch(Options{})
		})
	}
}

func TestWrongBytes(t *testing.T) {
	s := newSite(t, remote.Options{})
	s.Misbehave(remote.After(3, remote.Times(1, remote.Corrupt)))
	s.fetch(Options{Digest: s.digest()})

	s.Misbehave(remote.Corrupt)
	before := s.Sent()
	_ = s.fail(Options{Digest: s.digest(), Connections: 1}, s.digest().String())
	if sent := s.Sent() - before; sent > maxAttempts*fileSize+size.MiB {
		t.Errorf("moved %d bytes before giving up on a file of %d", sent, fileSize)
	}
	s.wantStaged(0)
}

func TestOnlyTheWrongPartIsFetchedAgain(t *testing.T) {
	s := newSite(t, remote.Options{})
	client := NewClient(0)
	defer client.Close()
	source := Source{Do: client.HTTP.Do}
	for i, part := range [][]byte{s.data[:3], s.data[3 : fileSize-size.MiB], s.data[fileSize-size.MiB:]} {
		source.Parts = append(source.Parts, Part{s.File(fmt.Sprint("part", i), part), int64(len(part)), digest.FromBytes(part)})
	}
	s.Misbehave(remote.When(func(r *http.Request) bool { return r.URL.Path == "/part2" }, remote.Times(1, remote.Corrupt)))
	s.check(client.Parts(t.Context(), s.dir, source, Options{Digest: s.digest(), Connections: 1}))
	if again := s.Sent() - fileSize; again < size.MiB || again > 2*size.MiB {
		t.Errorf("%d bytes were fetched twice, want one part of %d", again, size.MiB)
	}
}

func TestSecretsStayWithTheirHost(t *testing.T) {
	s := newSite(t, remote.Options{Redirect: true, User: "me", Password: "hunter2"})
	s.url = strings.Replace(s.url, "://", "://me:hunter2@", 1) + "?key=hunter2"
	s.Misbehave(remote.After(5, remote.Times(3, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		s.Expire()
		next.ServeHTTP(w, r)
	})))
	s.fetch(Options{})
	for _, r := range s.Requests() {
		if r.Storage && r.Header.Get("Authorization")+r.Header.Get("Referer") != "" {
			t.Fatalf("the second host was sent %v", r.Header)
		}
	}
	s.Misbehave(func(http.ResponseWriter, *http.Request, http.Handler) { panic(http.ErrAbortHandler) })
	if err := s.fail(Options{Patience: brief}, "gave up"); strings.Contains(err.Error(), "hunter2") || strings.Contains(err.Error(), "secret-") {
		t.Errorf("the error quotes a secret: %v", err)
	}
}

func TestRefusals(t *testing.T) {
	s := newSite(t, remote.Options{})
	_ = s.fail(Options{MaxSize: size.MiB}, "limit of 1MiB")
	_ = s.fail(Options{Connections: MaxConnections + 1}, "from 1 to 64")
	_ = s.fail(Options{Digest: "sha256:../../x"}, "not a SHA-256 digest")
	s.Misbehave(remote.Both(remote.NoLength, remote.WithRange("")))
	_ = s.fail(Options{MaxSize: size.MiB}, "limit of 1MiB")
	s.Misbehave(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		w.Header().Set("Content-Range", "bytes 0-0/900000000000000000")
		w.WriteHeader(http.StatusPartialContent)
	})
	_ = s.fail(Options{}, "is free; make room")
	s.Misbehave(remote.Status(http.StatusForbidden, ""))
	_ = s.fail(Options{}, "403 Forbidden")
	s.Misbehave(func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		http.Redirect(w, r, s.url, http.StatusFound)
	})
	_ = s.fail(Options{}, "redirected more than")
	s.Misbehave(nil)
	s.url += "-missing"
	if err := s.fail(Options{}, "404"); fault.KindOf(err) != fault.NotFound {
		t.Errorf("a 404 is of the kind %s", fault.KindOf(err))
	}
	s.url = remote.New(t, remote.Options{TLS: true}).URL
	_ = s.fail(Options{}, "SSL_CERT_FILE")
	s.url = "ftp://" + s.Host + "/disk"
	_ = s.fail(Options{}, "not a valid URL")
	s.wantStaged(0)
}

func TestUnreachableServerFailsAtOnce(t *testing.T) {
	client := NewClient(24 * time.Hour)
	client.transport.DialContext = func(context.Context, string, string) (net.Conn, error) {
		return nil, &net.OpError{Op: "dial", Err: syscall.ECONNREFUSED}
	}
	err := client.Retry(t.Context(), func() error {
		resp, err := get(t.Context(), client.HTTP.Do, "http://127.0.0.1/", "")
		if err == nil {
			_ = resp.Body.Close()
		}
		return err
	})
	if err == nil || !strings.Contains(err.Error(), "cannot reach") {
		t.Errorf("got %v", err)
	}
}

func TestSecondDownloadWatchesTheFirst(t *testing.T) {
	s := newSite(t, remote.Options{})
	watching := make(chan struct{})
	s.Misbehave(remote.After(4, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		<-watching
		next.ServeHTTP(w, r)
	}))
	var stored atomic.Bool
	second := make(chan error)
	seen := sync.OnceFunc(func() { close(watching) })
	startSecond := sync.OnceFunc(func() {
		if swept, err := SweepPartial(s.dir, noneNeeded, false); len(swept) > 0 || err != nil {
			t.Errorf("swept %v, %v during a download", swept, err)
		}
		go func() {
			_, err := File(t.Context(), s.dir, s.url, Options{Have: stored.Load, Progress: func(u progress.Update) {
				if u.Done > 0 && u.Total == fileSize {
					seen()
				}
			}})
			second <- err
		}()
	})
	result, err := File(t.Context(), s.dir, s.url, Options{Connections: 1, Progress: func(progress.Update) { startSecond() }})
	stored.Store(true)
	s.check(result, err)
	if err := <-second; !errors.Is(err, ErrNotNeeded) || s.Sent() > fileSize*11/10 {
		t.Errorf("the second download gave %v, and %d bytes were sent", err, s.Sent())
	}
}

func noneNeeded(string) bool { return false }

func TestSweepPartial(t *testing.T) {
	s := newSite(t, remote.Options{})
	s.interrupt(Options{})
	for i, dryRun := range []bool{true, false} {
		if swept, err := SweepPartial(s.dir, noneNeeded, dryRun); err != nil || len(swept) != 1 || swept[0].Size == 0 {
			t.Errorf("swept %v, %v", swept, err)
		}
		s.wantStaged(1 - i)
	}
}

func TestParseSHA256(t *testing.T) {
	want := digest.FromString("")
	for _, text := range []string{want.String(), want.Encoded(), strings.ToUpper(want.String()), " " + want.Encoded() + "  disk.qcow2\r\n"} {
		if got, err := ParseSHA256(text); got != want || err != nil {
			t.Errorf("ParseSHA256(%q) = %q, %v", text, got, err)
		}
	}
	for _, text := range []string{" ", "abc", "sha512:" + want.Encoded(), want.Encoded() + "0"} {
		if _, err := ParseSHA256(text); fault.KindOf(err) != fault.Invalid {
			t.Errorf("ParseSHA256(%q) gave %v", text, err)
		}
	}
}
