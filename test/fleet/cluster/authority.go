//go:build linux

package cluster

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"testing"
	"time"

	"cocoon-macos/test/harness"
)

// Authority issues certificates.
type Authority struct {
	tb          testing.TB
	certificate tls.Certificate
}

// NewAuthority returns one that nobody trusts yet.
func NewAuthority(tb testing.TB) *Authority {
	a := &Authority{tb: tb}
	a.certificate = a.sign(&x509.Certificate{Subject: pkix.Name{CommonName: "authority"}, IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign})
	return a
}

// Issue returns a certificate for a user in some groups, which also serves 127.0.0.1.
func (a *Authority) Issue(user string, groups ...string) tls.Certificate {
	return a.sign(&x509.Certificate{
		Subject: pkix.Name{CommonName: user, Organization: groups}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth, x509.ExtKeyUsageServerAuth},
	})
}

func (a *Authority) sign(template *x509.Certificate) tls.Certificate {
	key := harness.Must[*ecdsa.PrivateKey](a.tb)(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(24*time.Hour)
	signer := a.certificate
	if signer.Leaf == nil {
		signer = tls.Certificate{Leaf: template, PrivateKey: key}
	}
	der := harness.Must[[]byte](a.tb)(x509.CreateCertificate(rand.Reader, template, signer.Leaf, key.Public(), signer.PrivateKey))
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: harness.Must[*x509.Certificate](a.tb)(x509.ParseCertificate(der))}
}

// PEM returns the Authority's own certificate.
func (a *Authority) PEM() string { return certificatePEM(a.certificate) }

func certificatePEM(pair tls.Certificate) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: pair.Certificate[0]}))
}

func keyPEM(tb testing.TB, pair tls.Certificate) string {
	der := harness.Must[[]byte](tb)(x509.MarshalPKCS8PrivateKey(pair.PrivateKey))
	return string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}))
}
