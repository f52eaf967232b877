package api

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"cocoon-macos/internal/engine"
	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/plaintext"
)

// LinkLifetime is how long the link that a server prints signs browsers in.
const LinkLifetime = time.Hour

const (
	minToken = 16
	maxToken = 512
	// tokenProtocol, with the token in hex, is how a browser authorises a WebSocket, on which it can set no other header.
	tokenProtocol = "bearer."
)

// credentials are the secrets that authorize a client. What `serve` prints often ends in a log, so its
// link holds a short-lived code and not the token. The console trades the code for the token.
type credentials struct {
	file, token string
	code        string
	codeExpires time.Time
}

// loadCredentials reads the token, which it makes if the file is missing, and generates a code.
func loadCredentials(ctx context.Context, e *engine.Engine, file string) (credentials, error) {
	file, err := filepath.Abs(cmp.Or(file, e.TokenFile()))
	if err != nil {
		return credentials{}, err
	}
	if err := e.CreateToken(ctx, file, rand.Text()); err != nil {
		return credentials{}, err
	}
	token, err := readToken(file)
	if err != nil {
		return credentials{}, fault.Invalid.Errorf("cannot use the token file %s: %w", file, err)
	}
	return credentials{file: file, token: token, code: rand.Text(), codeExpires: time.Now().Add(LinkLifetime)}, nil
}

func readToken(file string) (string, error) {
	info, err := os.Stat(file)
	switch {
	case err != nil:
		return "", errors.Unwrap(err)
	case !info.Mode().IsRegular() || info.Size() > 8*maxToken:
		return "", errNoToken
	case info.Mode().Perm()&0o026 != 0:
		return "", errors.New("other users can read or change it; chmod it to 600")
	}
	text, err := os.ReadFile(file)
	if err != nil {
		return "", errors.Unwrap(err)
	}
	token := strings.TrimSpace(plaintext.Lines(text))
	if len(token) < minToken || len(token) > maxToken || strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return "", errNoToken
	}
	return token, nil
}

var errNoToken = errors.New("it must hold one word of 16 to 512 ASCII characters; name a file that does not exist to have one made")

// sameSecret compares in constant time. It compares hashes, so that the length does not show either.
func sameSecret(a, b string) bool {
	hashA, hashB := sha256.Sum256([]byte(a)), sha256.Sum256([]byte(b))
	return subtle.ConstantTimeCompare(hashA[:], hashB[:]) == 1
}

func (c credentials) check(r *http.Request) error {
	offered := offeredToken(r)
	switch {
	case offered == "":
		return httpErrorf(http.StatusUnauthorized, "the request has no token; send the content of the server's token file as `Authorization: Bearer TOKEN`")
	case !sameSecret(offered, c.token):
		return httpErrorf(http.StatusUnauthorized, "the token is wrong; send the content of the server's token file")
	}
	return nil
}

func offeredToken(r *http.Request) string {
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return strings.TrimSpace(token)
	}
	for protocol := range strings.SplitSeq(strings.Join(r.Header.Values("Sec-WebSocket-Protocol"), ","), ",") {
		if digits, ok := strings.CutPrefix(strings.TrimSpace(protocol), tokenProtocol); ok {
			if token, err := hex.DecodeString(digits); err == nil {
				return string(token)
			}
		}
	}
	return ""
}

type signInRequest struct {
	Code string `json:"code" jsonschema:"the code in the link that serve prints"`
}

type session struct {
	Token string `json:"token" jsonschema:"the bearer token for all other requests"`
}

func (s *Server) signIn(_ *call, in signInRequest) (session, error) {
	if !sameSecret(in.Code, s.credentials.code) || time.Now().After(s.credentials.codeExpires) {
		return session{}, httpErrorf(http.StatusUnauthorized, "the link has expired, or is from an earlier start of the server; sign in with the token")
	}
	if s.linkRevoked.Load() {
		return session{}, httpErrorf(http.StatusUnauthorized, "the link was ended by a sign-out; sign in with the token, or restart the server for a new link")
	}
	return session{s.credentials.token}, nil
}

func (s *Server) signOut(*call, none) (none, error) {
	s.linkRevoked.Store(true)
	return none{}, nil
}
