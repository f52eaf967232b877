package guest

import (
	"bytes"
	"crypto/rand"
	"encoding/pem"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"

	"cocoon-macos/internal/event"
	"cocoon-macos/internal/fault"
)

// certify returns a certificate for the user u that is always valid, but for what change does to it.
func certify(t *testing.T, authority, holder ssh.Signer, change func(*ssh.Certificate)) []byte {
	t.Helper()
	certificate := &ssh.Certificate{Key: holder.PublicKey(), CertType: ssh.UserCert, ValidPrincipals: []string{"u"}, ValidBefore: ssh.CertTimeInfinity}
	change(certificate)
	check(t, certificate.SignCert(rand.Reader, authority))
	return ssh.MarshalAuthorizedKey(certificate)
}

func asIssued(*ssh.Certificate) {}

func saveKey(t *testing.T, key, certificate []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "key")
	check(t, os.WriteFile(path, key, 0o600))
	check(t, os.WriteFile(path+certificateSuffix, certificate, 0o600))
	return path
}

func sameKey(a, b ssh.PublicKey) bool { return bytes.Equal(a.Marshal(), b.Marshal()) }

func TestACertificateLogsInOrItsFaultIsNamed(t *testing.T) {
	authority, _ := newKey(t)
	stranger, _ := newKey(t)
	signer, key := newKey(t)
	checker := ssh.CertChecker{IsUserAuthority: func(got ssh.PublicKey) bool { return sameKey(got, authority.PublicKey()) }}
	trustsAuthority := fakeGuest{config: ssh.ServerConfig{PublicKeyCallback: checker.Authenticate}}.start(t)
	trustsKey := fakeGuest{config: ssh.ServerConfig{PublicKeyCallback: func(_ ssh.ConnMetadata, got ssh.PublicKey) (*ssh.Permissions, error) {
		return acceptIf(sameKey(got, signer.PublicKey()))
	}}}.start(t)
	logIn := func(target Target, key, certificate []byte) error {
		read, err := ReadKey(t.Context(), saveKey(t, key, certificate))
		check(t, err)
		target.Login = Login{User: "u", Key: read}
		client, err := Connect(t.Context(), target)
		if err != nil {
			return err
		}
		return client.Close()
	}

	good := certify(t, authority, signer, asIssued)
	fromWindows := func(text []byte) []byte { return []byte("\ufeff" + strings.ReplaceAll(string(text), "\n", "\r\n")) }
	check(t, logIn(trustsAuthority, key, good))
	check(t, logIn(trustsAuthority, fromWindows(key), fromWindows(good)))

	tomorrow := uint64(time.Now().Add(24 * time.Hour).Unix())
	for want, certificate := range map[string][]byte{
		"expired at 1970-01-01T00:00:01Z": certify(t, authority, signer, func(c *ssh.Certificate) { c.ValidBefore = 1 }),
		"not valid until":                 certify(t, authority, signer, func(c *ssh.Certificate) { c.ValidAfter = tomorrow }),
		`only for ["other"]`:              certify(t, authority, signer, func(c *ssh.Certificate) { c.ValidPrincipals = []string{"other"} }),
		"for a host":                      certify(t, authority, signer, func(c *ssh.Certificate) { c.CertType = ssh.HostCert }),
		"for another key":                 certify(t, authority, stranger, asIssued),
		"may not trust the authority":     certify(t, stranger, signer, asIssued),
	} {
		if err := logIn(trustsAuthority, key, certificate); !errors.Is(err, ErrRefused) || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
		if err := logIn(trustsKey, key, certificate); err != nil {
			t.Errorf("the key alone no longer works (%s): %v", want, err)
		}
	}
}

func TestAFileThatIsNoCertificateIsLeftOut(t *testing.T) {
	_, key := newKey(t)
	var warning string
	ctx := event.With(t.Context(), func(e event.Event) { warning = e.Message })
	read, err := ReadKey(ctx, saveKey(t, key, []byte("junk")))
	if err != nil || !bytes.Equal(read, key) || !strings.Contains(warning, "key-cert.pub is not a certificate") {
		t.Errorf("got %q and %v, with the warning %q", read, err, warning)
	}
}

// hardwareKey is the file that ssh-keygen writes for a FIDO key, with made-up content.
func hardwareKey(algorithm string) []byte {
	public := ssh.Marshal(struct{ Algorithm, Point, Application string }{algorithm, strings.Repeat("p", 32), "ssh:"})
	file := ssh.Marshal(struct {
		Cipher, KDF, KDFOptions string
		Keys                    uint32
		Public, Private         []byte
	}{"none", "none", "", 1, public, append(make([]byte, 8), public...)})
	return pem.EncodeToMemory(&pem.Block{Type: "OPENSSH PRIVATE KEY", Bytes: append([]byte("openssh-key-v1\x00"), file...)})
}

func TestWhatIsGivenInPlaceOfAKeyIsNamed(t *testing.T) {
	signer, key := newKey(t)
	asPEM := func(kind string) string {
		return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: []byte("x")}))
	}
	for given, want := range map[string]string{
		"PuTTY-User-Key-File-3: ssh-ed25519\r\nEncryption: none\r\n":           "PuTTY",
		"---- BEGIN SSH2 PUBLIC KEY ----\nAAAA\n---- END SSH2 PUBLIC KEY ----": "public key",
		"\ufeff" + string(ssh.MarshalAuthorizedKey(signer.PublicKey())):        "public key",

		asPEM("PUBLIC KEY"):                          "public key",
		asPEM("ENCRYPTED PRIVATE KEY"):               "passphrase",
		string(hardwareKey(ssh.KeyAlgoSKED25519)):    "hardware security key",
		string(hardwareKey(ssh.KeyAlgoSKECDSA256)):   "hardware security key",
		string(certify(t, signer, signer, asIssued)): "is a certificate",
		strings.ReplaceAll(string(key), "\n", `\n`):  "line breaks",
		strings.ReplaceAll(string(key), "\n", " "):   "line breaks",
	} {
		if err := (Login{User: "u", Key: []byte(given)}).Check(); fault.KindOf(err) != fault.Invalid || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: want %q, got %v", given, want, err)
		}
	}
}
