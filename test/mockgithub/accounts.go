package mockgithub

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/golang-jwt/jwt/v4"
)

// The credentials that a new server accepts.
const (
	Token           = "ghp_onlyTheMockKnowsThisToken"
	AppClientID     = "Iv1.mock"
	AppInstallation = "42"

	installationToken = "ghs_installation"
	registrationToken = "registration"
)

var appKey = sync.OnceValue(func() *rsa.PrivateKey {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		panic(err)
	}
	return key
})

// AppKey returns the App's private key as GitHub hands it out.
func AppKey() []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(appKey())})
}

type accounts struct {
	token string
	admin string // the token of the Actions service, once one was asked for
}

// ReplaceToken revokes the personal token, and every token that was got with it.
func (s *Server) ReplaceToken(token string) {
	s.change(func() { s.accounts = accounts{token: token} })
}

func bearer(r *http.Request) string {
	return strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
}

func granted(token string) answer {
	return answer{http.StatusCreated, map[string]string{"token": token}}
}

func (s *Server) appToken(r *http.Request) answer {
	var claims jwt.RegisteredClaims
	_, err := jwt.ParseWithClaims(bearer(r), &claims, func(*jwt.Token) (any, error) { return &appKey().PublicKey, nil })
	if err != nil || claims.Issuer != AppClientID || r.PathValue("installation") != AppInstallation {
		return refusal(http.StatusUnauthorized, "A JSON web token could not be decoded")
	}
	return granted(installationToken)
}

// registrationToken repeats a token that it refuses, as a proxy might.
func (s *Server) registrationToken(r *http.Request) answer {
	if bearer(r) != s.token && bearer(r) != installationToken {
		return refusal(http.StatusUnauthorized, "Bad credentials: "+bearer(r))
	}
	return granted(registrationToken)
}

func (s *Server) adminToken(r *http.Request) answer {
	if r.Header.Get("Authorization") != "RemoteAuth "+registrationToken {
		return refusal(http.StatusUnauthorized, "Bad credentials")
	}
	if s.admin == "" {
		claims := jwt.RegisteredClaims{ID: rand.Text(), ExpiresAt: jwt.NewNumericDate(time.Now().Add(time.Hour))}
		s.admin, _ = jwt.NewWithClaims(jwt.SigningMethodHS256, claims).SignedString([]byte("mock"))
	}
	return answer{http.StatusOK, map[string]string{"url": s.URL + "/actions", "token": s.admin}}
}

func (s *Server) asAdmin(handle handler) handler {
	return func(r *http.Request) answer {
		if s.admin == "" || bearer(r) != s.admin {
			return refusal(http.StatusUnauthorized, "Bad credentials")
		}
		if set := r.PathValue("set"); set != "" && !s.isSet(set) {
			return refusal(http.StatusNotFound, "RunnerScaleSetNotFoundException")
		}
		return handle(r)
	}
}
