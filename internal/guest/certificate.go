package guest

import (
	"bytes"
	"fmt"
	"slices"
	"time"

	"golang.org/x/crypto/ssh"
)

// parseCertificate returns nil for a text that is not an OpenSSH certificate.
func parseCertificate(text []byte) *ssh.Certificate {
	key, _, _, _, _ := ssh.ParseAuthorizedKey(text)
	certificate, _ := key.(*ssh.Certificate)
	return certificate
}

func certifies(certificate *ssh.Certificate, signer ssh.Signer) bool {
	return bytes.Equal(certificate.Key.Marshal(), signer.PublicKey().Marshal())
}

// certificateProblem says why a guest may have refused the login's certificate. It is empty if the login has none.
func (l Login) certificateProblem() string {
	private, certificateFile := KeyFiles(l.Key)
	certificate := parseCertificate(certificateFile)
	signer, err := ssh.ParsePrivateKey(private)
	if certificate == nil || err != nil {
		return ""
	}
	now := uint64(time.Now().Unix())
	format := func(seconds uint64) string { return time.Unix(int64(seconds), 0).UTC().Format(time.RFC3339) }
	switch {
	case !certifies(certificate, signer):
		return "the certificate is for another key"
	case certificate.CertType != ssh.UserCert:
		return "the key's certificate is for a host, not a user"
	case now >= certificate.ValidBefore:
		return "the key's certificate expired at " + format(certificate.ValidBefore)
	case now < certificate.ValidAfter:
		return "the key's certificate is not valid until " + format(certificate.ValidAfter)
	case len(certificate.ValidPrincipals) > 0 && !slices.Contains(certificate.ValidPrincipals, l.User):
		return fmt.Sprintf("the key's certificate is only for %q", certificate.ValidPrincipals)
	}
	return "it may not trust the authority of the key's certificate, or its clock may be wrong"
}
