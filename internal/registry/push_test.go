package registry

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/opencontainers/go-digest"

	"cocoon-macos/internal/event"
	"cocoon-macos/internal/size"
	"cocoon-macos/test/remote"
)

// captureWarnings returns a context whose warnings go to the buffer, a line each.
func captureWarnings(t *testing.T) (context.Context, *bytes.Buffer) {
	var warnings bytes.Buffer
	ctx := event.With(t.Context(), func(e event.Event) {
		if e.Kind == event.Warning {
			warnings.WriteString(e.Message + "\n")
		}
	})
	return ctx, &warnings
}

func TestOnlySlowFailuresHalveTheUploads(t *testing.T) {
	broken := errors.New("broken")
	for name, test := range map[string]struct {
		failures int // of 8 uploads that end together
		after    time.Duration
		want     int
	}{
		"none fails":     {0, time.Hour, 8},
		"all fail early": {8, time.Second, 8},
		"one fails late": {1, time.Hour, 4},
		"all fail late":  {8, time.Hour, 1},
	} {
		synctest.Test(t, func(t *testing.T) {
			throttle := newThrottle(8, time.Minute)
			var uploads sync.WaitGroup
			for i := range 8 {
				uploads.Go(func() {
					_ = throttle.run(t.Context(), func() error {
						if i < test.failures {
							<-time.After(test.after) // the bubble's clock, not the real one
							return broken
						}
						<-time.After(2 * test.after)
						return nil
					})
				})
			}
			uploads.Wait()
			if throttle.limit != test.want {
				t.Errorf("%s: the limit is %d, want %d", name, throttle.limit, test.want)
			}
		})
	}
}

// The registry plays a slow link: the first uploads share it, and time out together.
func TestAPushOnASlowLinkGoesOnePartAtATime(t *testing.T) {
	const parts = 4
	content := remote.Bytes(1, parts*minPart)
	file := File{Path: filepath.Join(t.TempDir(), "layer"), Digest: digest.FromBytes(content)}
	if err := os.WriteFile(file.Path, content, 0o600); err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	defer cancel()
	var arrived, active, overlaps atomic.Int32
	together := make(chan struct{})
	s := remote.Distribution(t, remote.Options{})
	isPart := func(r *http.Request) bool { return r.Method == http.MethodPut && r.ContentLength == minPart }
	s.Misbehave(remote.When(isPart, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		nth := arrived.Add(1)
		if nth == parts {
			close(together)
		}
		if nth <= parts {
			select {
			case <-together:
			case <-ctx.Done():
			}
			w.WriteHeader(http.StatusGatewayTimeout)
			return
		}
		if active.Add(1) > 1 {
			overlaps.Add(1)
		}
		answer := httptest.NewRecorder() // so that the upload is over here before the client hears of it
		next.ServeHTTP(answer, r)
		active.Add(-1)
		maps.Copy(w.Header(), answer.Header())
		w.WriteHeader(answer.Code)
	}))
	repo := open(t, s.Ref("1"), anonymous())
	repo.slowUpload = 0
	if _, err := repo.Push(ctx, Content{Layers: []File{file}}, PushOptions{}); err != nil {
		t.Fatal(err)
	}
	if arrived.Load() != 2*parts || overlaps.Load() > 0 {
		t.Errorf("%d uploads, and %d of the later ones beside another; want %d and none", arrived.Load(), overlaps.Load(), 2*parts)
	}
}

func TestALargeFlatPushWarnsBeforeItUploads(t *testing.T) {
	s := remote.Distribution(t, remote.Options{})
	isUpload := func(r *http.Request) bool { return r.Method == http.MethodPost }
	s.Misbehave(remote.When(isUpload, remote.Status(http.StatusForbidden, "")))
	for length, want := range map[int64]bool{size.GiB: false, 15 * size.GiB: true} {
		ctx, warnings := captureWarnings(t)
		file := File{Path: filepath.Join(t.TempDir(), "sparse"), Digest: digest.FromString("never read")}
		if err := errors.Join(os.WriteFile(file.Path, nil, 0o600), os.Truncate(file.Path, length)); err != nil {
			t.Fatal(err)
		}
		_, err := open(t, s.Ref("1"), anonymous()).PushFlat(ctx, file, nil)
		if !errors.Is(err, ErrDenied) || strings.Contains(warnings.String(), "one blob of "+size.Format(length)) != want {
			t.Errorf("%s gave %v and warned %q", size.Format(length), err, warnings)
		}
	}
}
