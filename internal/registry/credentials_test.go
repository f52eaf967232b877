package registry

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	v1 "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/registry/remote/auth"

	"cocoon-macos/internal/vocab"
	"cocoon-macos/test/remote"
)

const validIdentityToken = "fresh"

// tokenRegistry has the repositories "public" and "private". Its token service serves anyone, but
// refuses every password, and every identity token but one.
func tokenRegistry(t *testing.T) (host string) {
	t.Helper()
	manifest := marshal(t, v1.MediaTypeImageManifest, "", []v1.Descriptor{orasFile("disk.qcow2", 1)}, nil)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		sent := r.Header.Get("Authorization")
		switch {
		case r.Method == http.MethodPost && r.FormValue("refresh_token") == validIdentityToken:
			fmt.Fprint(w, `{"access_token":"member"}`)
		case r.Method == http.MethodPost:
			http.Error(w, `{"error":"invalid_grant"}`, http.StatusBadRequest)
		case r.URL.Path == "/token" && sent != "":
			w.WriteHeader(http.StatusForbidden)
		case r.URL.Path == "/token":
			fmt.Fprint(w, `{"token":"anyone"}`)
		case sent == "Bearer member", sent == "Bearer anyone" && strings.Contains(r.URL.Path, "/public/"):
			_, _ = w.Write(manifest)
		default:
			w.Header().Set("WWW-Authenticate", `Bearer realm="http://`+r.Host+`/token",service="test"`)
			w.WriteHeader(http.StatusUnauthorized)
		}
	}))
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

func TestAStaleLoginDoesNotBlockAPublicImage(t *testing.T) {
	host := tokenRegistry(t)
	tokenFor := func(field, token string) string { return fmt.Sprintf(`{"auths":{%q:{%q:%q}}}`, host, field, token) }
	for _, config := range []string{authsFor(host, "me:expired"), tokenFor("identitytoken", "expired"), tokenFor("registrytoken", "expired")} {
		useConfig(t, config)
		ctx, warnings := captureWarnings(t)
		_, err := open(t, host+"/public", Options{}).Resolve(ctx)
		if err != nil || !strings.Contains(warnings.String(), vocab.Logout.On(host).String()) {
			t.Errorf("%s: the public image gave %v, and the warnings %q", config, err, warnings)
		}
		_, err = open(t, host+"/private", Options{}).Resolve(t.Context())
		if !errors.Is(err, ErrDenied) || !strings.Contains(err.Error(), "to the stored login") {
			t.Errorf("%s: the private image gave %v", config, err)
		}
	}

	useConfig(t, tokenFor("identitytoken", validIdentityToken))
	if _, err := open(t, host+"/private", Options{}).Resolve(t.Context()); err != nil {
		t.Errorf("a valid identity token gave %v", err)
	}
	given := Options{Credentials: auth.StaticCredential(host, auth.Credential{Username: "me", Password: "wrong"})}
	if _, err := open(t, host+"/public", given).Resolve(t.Context()); !errors.Is(err, ErrDenied) {
		t.Errorf("a wrong login that the caller gave was passed over: %v", err)
	}
}

func TestAnIdentityTokenIsNoPassword(t *testing.T) {
	s := privateServer(t, false)
	useConfig(t, fmt.Sprintf(`{"auths":{%q:{"identitytoken":"a"}}}`, s.Host))
	wantAccess(t, s, Options{}, false)
}

func TestABrokenHelperIsNamed(t *testing.T) {
	s := remote.New(t, remote.Options{Tokens: true})
	s.Artifact("1", s.Blob(flatType, []byte("disk")))
	for _, c := range []struct {
		script, want string
		timeout      time.Duration
	}{
		{"", "docker-credential-test is not installed", 0},
		{"echo the keyring is locked; exit 1", `docker-credential-test failed: "the keyring is locked"`, 0},
		{"exit 3", `docker-credential-test failed: "exit status 3"`, 0},
		{"exec sleep 600", "did not answer in 200ms", 200 * time.Millisecond},
		// Its child holds its output open until the test's folder is gone.
		{`(while [ -d "$DOCKER_CONFIG" ]; do sleep 0.1; done) 2>/dev/null & wait`, "did not answer in 200ms", 200 * time.Millisecond},
	} {
		folder := filepath.Dir(useConfig(t, `{"credsStore":"test"}`))
		if c.script != "" {
			if err := os.WriteFile(filepath.Join(folder, "docker-credential-test"), []byte("#!/bin/sh\n"+c.script), 0o700); err != nil {
				t.Fatal(err)
			}
			t.Setenv("PATH", folder+":"+os.Getenv("PATH"))
		}
		opts := Options{HelperTimeout: c.timeout}
		ctx, warnings := captureWarnings(t)
		if _, err := open(t, s.Ref("1"), opts).Resolve(ctx); err != nil || !strings.Contains(warnings.String(), c.want) {
			t.Errorf("%q: a public pull gave %v, and the warnings %q", c.script, err, warnings)
		}
		if err := Login(t.Context(), s.Host, user, password, opts); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%q: a login gave %v", c.script, err)
		}
	}
}

func TestADamagedConfigIsNamedAndKept(t *testing.T) {
	s := privateServer(t, true)
	for _, config := range []string{`{"auths":{`, `{"auths":[]}`, `[]`} {
		path := useConfig(t, config)
		for _, err := range []error{Login(t.Context(), s.Host, user, password, Options{}), Logout(t.Context(), s.Host)} {
			if err == nil || !strings.Contains(err.Error(), path) {
				t.Errorf("%s: got %v, want an error that names the file", config, err)
			}
		}
		if now, _ := os.ReadFile(path); string(now) != config {
			t.Errorf("%s has become %s", config, now)
		}
	}
}
