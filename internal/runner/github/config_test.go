package github

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"cocoon-macos/internal/env"
	"cocoon-macos/internal/fault"
	"cocoon-macos/test/mockgithub"
)

func TestURLsAsPeoplePasteThem(t *testing.T) {
	for text, want := range map[string]string{
		"https://git.example/acme/app":         "https://git.example/acme/app",
		"https://Git.Example/acme/app.git/\r":  "https://git.example/acme/app",
		"git@git.example:acme/app.git":         "https://git.example/acme/app",
		"git.example/acme?tab=repositories":    "https://git.example/acme",
		"https://git.example/orgs/acme":        "https://git.example/acme",
		"https://git.example/enterprises/acme": "https://git.example/enterprises/acme",
		"http://127.0.0.1:8080/acme":           "http://127.0.0.1:8080/acme",
	} {
		if got, err := parseURL(text); got != want || err != nil {
			t.Errorf("%q gave %q and %v", text, got, err)
		}
	}
	for _, text := range []string{"", "acme/app", "https://git.example", "https://git.example/acme/app/actions", "http://git.example/acme", "https://secret@git.example/acme", "secret"} {
		if _, err := parseURL(text); fault.KindOf(err) != fault.Invalid || strings.Contains(err.Error(), "secret") {
			t.Errorf("%q gave %v", text, err)
		}
	}
}

func TestBadCredentialsAreRefusedAndNotRepeated(t *testing.T) {
	t.Setenv(string(env.GitHubToken), "")
	t.Setenv(string(env.GitHubAppKey), "")
	file := func(content string) string {
		path := filepath.Join(t.TempDir(), "file")
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		return path
	}
	key := file(string(mockgithub.AppKey()))
	for want, source := range map[string]CredentialSource{
		"give --token-file":      {},
		"is empty":               {TokenFile: file("\n")},
		"give the token alone":   {TokenFile: file("TOKEN=ghp_hidden")},
		"--app-key-file":         {TokenFile: key},
		"not the secret itself":  {TokenFile: "ghp_hidden"},
		"not both":               {TokenFile: file("ghp_hidden"), AppKeyFile: key},
		"--app-installation-id":  {AppClientID: "a", AppKeyFile: key},
		"not an RSA private key": {AppClientID: "a", AppInstallationID: 1, AppKeyFile: file("ghp_hidden")},
		string(env.GitHubAppKey): {AppClientID: "a", AppInstallationID: 1},
	} {
		_, err := source.read(t.Context())
		if fault.KindOf(err) != fault.Invalid || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hidden") {
			t.Errorf("%+v gave %v, not %q", source, err, want)
		}
	}
	got, err := CredentialSource{AppClientID: "a", AppInstallationID: 1, AppKeyFile: key}.read(t.Context())
	if err != nil || got.app.Validate() != nil {
		t.Errorf("an App's key file gave %v", err)
	}
}
