package github

import (
	"context"
	"os"
	"strings"
	"unicode"

	"github.com/actions/scaleset"
	"github.com/golang-jwt/jwt/v4"

	"cocoon-macos/internal/env"
	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/plaintext"
	"cocoon-macos/internal/userfile"
)

// CredentialSource says where the token or the App's key is. The environment stands in for a file that is not named.
type CredentialSource struct {
	TokenFile string

	AppClientID       string
	AppInstallationID int64
	AppKeyFile        string
}

// credentials are a token or an App.
type credentials struct {
	token string
	app   scaleset.GitHubAppAuth
}

func (s CredentialSource) isApp() bool {
	return s.AppClientID != "" || s.AppInstallationID != 0 || s.AppKeyFile != ""
}

// canChange reports whether a second read makes sense. A pipe gives its content only once.
func (s CredentialSource) canChange() bool {
	info, err := os.Stat(s.TokenFile + s.AppKeyFile)
	return err == nil && info.Mode().IsRegular()
}

func (s CredentialSource) read(ctx context.Context) (credentials, error) {
	switch {
	case s.isApp() && s.TokenFile != "":
		return credentials{}, fault.Invalid.Errorf("give --token-file or the flags of an App, not both")
	case s.isApp():
		return s.readApp(ctx)
	}
	token, err := readSecret(ctx, "--token-file", s.TokenFile, env.GitHubToken)
	if err != nil {
		return credentials{}, err
	}
	if strings.ContainsFunc(token, isNoTokenCharacter) {
		return credentials{}, fault.Invalid.Errorf("the token has spaces, quotes or several lines; give the token alone, or an App's key with --app-key-file")
	}
	return credentials{token: token}, nil
}

func isNoTokenCharacter(r rune) bool {
	return r <= ' ' || r >= unicode.MaxASCII || strings.ContainsRune(`"'=`, r)
}

func (s CredentialSource) readApp(ctx context.Context) (credentials, error) {
	if s.AppClientID == "" || s.AppInstallationID <= 0 {
		return credentials{}, fault.Invalid.Errorf("an App needs both --app-client-id and --app-installation-id")
	}
	key, err := readSecret(ctx, "--app-key-file", s.AppKeyFile, env.GitHubAppKey)
	if err != nil {
		return credentials{}, err
	}
	key = strings.ReplaceAll(key, `\n`, "\n") // as a key is often kept on one line
	if _, err := jwt.ParseRSAPrivateKeyFromPEM([]byte(key)); err != nil {
		return credentials{}, fault.Invalid.Errorf("the App's key is not an RSA private key in PEM; give the .pem file that GitHub made")
	}
	return credentials{app: scaleset.GitHubAppAuth{ClientID: s.AppClientID, InstallationID: s.AppInstallationID, PrivateKey: key}}, nil
}

func readSecret(ctx context.Context, flag, path string, variable env.Variable) (string, error) {
	if path == "" {
		secret := strings.TrimSpace(variable.Get())
		if secret == "" {
			return "", fault.Invalid.Errorf("GitHub needs credentials; give %s, or set %s", flag, variable)
		}
		return secret, nil
	}
	for _, prefix := range []string{"ghp_", "gho_", "ghs_", "github_pat_", "-----BEGIN"} {
		if _, err := os.Stat(path); err != nil && strings.HasPrefix(path, prefix) {
			return "", fault.Invalid.Errorf("%s takes the name of a file, not the secret itself", flag)
		}
	}
	content, err := userfile.Read(ctx, path, userfile.MaxPEM)
	if err != nil {
		return "", fault.Invalid.Errorf("%s: %w", flag, err)
	}
	secret := strings.TrimSpace(plaintext.Lines(content))
	if secret == "" {
		return "", fault.Invalid.Errorf("%s: %s is empty", flag, path)
	}
	return secret, nil
}

// dropSecretVariables keeps the credentials from the children that a library starts, such as a registry's credential helper.
func dropSecretVariables() {
	_ = os.Unsetenv(string(env.GitHubToken))
	_ = os.Unsetenv(string(env.GitHubAppKey))
}

// hide takes a secret out of text that a server or a guest wrote.
func hide(text, secret string) string {
	if secret == "" {
		return text
	}
	return strings.ReplaceAll(text, secret, "[hidden]")
}
