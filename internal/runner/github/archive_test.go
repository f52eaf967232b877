package github

import (
	"bytes"
	"context"
	"net/http"
	"os"
	"strings"
	"testing"

	"cocoon-macos/internal/env"
	"cocoon-macos/internal/event"
	"cocoon-macos/test/mockgithub"
)

func TestTheLatestRunnerIsFetchedOnceAndKeptThroughFailures(t *testing.T) {
	server := mockgithub.New(t)
	t.Setenv(string(env.GitHubReleaseURL), server.ReleaseURL())
	cache := t.TempDir()
	opens := func(ctx context.Context, want []byte) {
		t.Helper()
		opened, err := openArchive(ctx, Latest, cache)
		if err != nil {
			t.Fatal(err)
		}
		got, _ := os.ReadFile(opened.path)
		files, _ := os.ReadDir(cache)
		if !bytes.Equal(got, want) || len(files) != 1 {
			t.Errorf("the cache has %v, or another release", files)
		}
	}
	first := server.Publish("2.400.0")
	server.Spoil(mockgithub.LatestRelease, mockgithub.Fault{Status: http.StatusForbidden})
	if _, err := openArchive(t.Context(), Latest, cache); err == nil || !strings.Contains(err.Error(), "403") {
		t.Errorf("with no release and nothing kept, it gave %v", err)
	}
	opens(t.Context(), first)
	opens(t.Context(), first)
	if downloads := server.Calls(mockgithub.Download); downloads != 1 {
		t.Errorf("one release was downloaded %d times", downloads)
	}

	second := server.Publish("2.401.0")
	server.Spoil(mockgithub.Download, mockgithub.Fault{Status: http.StatusOK, Body: string(first)})
	var last event.Event
	opens(event.With(t.Context(), func(e event.Event) { last = e }), first)
	if last.Kind != event.Warning || !strings.Contains(last.Message, "checksum") {
		t.Errorf("a wrong download gave %+v", last)
	}
	opens(t.Context(), second)
}
