package guest

import (
	"bytes"
	"context"
	"encoding/pem"
	"errors"
	"io/fs"
	"strings"

	"golang.org/x/crypto/ssh"

	"cocoon-macos/internal/event"
	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/plaintext"
	"cocoon-macos/internal/size"
	"cocoon-macos/internal/userfile"
)

const (
	maxKey = 64 * size.KiB
	// certificateSuffix turns the name of a key file into that of its certificate, as in OpenSSH.
	certificateSuffix = "-cert.pub"
)

// ReadKey returns the content of a key file and of any certificate beside it, for Login.Key. No file means no key.
func ReadKey(ctx context.Context, path string) ([]byte, error) {
	if path == "" {
		return nil, nil
	}
	key, err := userfile.Read(ctx, path, maxKey)
	if err != nil {
		return nil, fault.Invalid.Errorf("%s: %w", keyField, err)
	}
	if len(key) == 0 {
		return nil, fault.Invalid.Errorf("%s: %s is empty", keyField, path)
	}
	certificate, err := userfile.Read(ctx, path+certificateSuffix, maxKey)
	switch {
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		event.Warnf(ctx, "the SSH key is used without its certificate: %v", err)
	case parseCertificate(plainText(certificate)) == nil:
		event.Warnf(ctx, "the SSH key is used alone, since %s is not a certificate", path+certificateSuffix)
	default:
		return append(plainText(key), plainText(certificate)...), nil
	}
	return plainText(key), nil
}

// plainText drops a byte order mark and CR LF, which OpenSSH rejects.
// A key is the content of a saved file however it arrives, and so is one in a VM's record.
func plainText(saved []byte) []byte { return []byte(strings.TrimSpace(plaintext.Lines(saved)) + "\n") }

// KeyFiles returns a Login's Key as the two files that OpenSSH reads. The certificate is nil if there is none.
func KeyFiles(key []byte) (private, certificate []byte) {
	key = plainText(key)
	block, rest := pem.Decode(key)
	if block == nil || parseCertificate(rest) == nil {
		return key, nil
	}
	return key[:len(key)-len(rest)], rest
}

// keySigners returns the ways in which a key is offered: with its certificate, and then alone.
// A certificate is offered even if it has expired here, since the guest's clock decides.
func keySigners(key []byte) ([]ssh.Signer, error) {
	private, certificateFile := KeyFiles(key)
	signer, err := ssh.ParsePrivateKey(private)
	if err != nil {
		return nil, explainBadKey(private, err)
	}
	certificate := parseCertificate(certificateFile)
	if certificate == nil || !certifies(certificate, signer) {
		return []ssh.Signer{signer}, nil
	}
	certified, err := ssh.NewCertSigner(certificate, signer)
	if err != nil {
		return nil, fault.Invalid.Errorf("the SSH key's certificate cannot be used (%w); check %s", err, keyField)
	}
	return []ssh.Signer{certified, signer}, nil
}

// explainBadKey says what was given in place of a usable private key.
func explainBadKey(key []byte, err error) error {
	text := string(key)
	_, locked := errors.AsType[*ssh.PassphraseMissingError](err)
	_, _, _, _, publicErr := ssh.ParseAuthorizedKey(key)
	switch {
	case strings.HasPrefix(text, "PuTTY-User-Key-File-"):
		return fault.Invalid.Errorf("the SSH key is in PuTTY's format; export it from PuTTYgen as an OpenSSH key, and give %s that", keyField)
	case needsHardware(key):
		return fault.Invalid.Errorf("the SSH key needs a hardware security key, which is not supported; give %s an ordinary key", keyField)
	case locked, strings.Contains(text, "ENCRYPTED PRIVATE KEY-----"):
		return fault.Invalid.Errorf("the SSH key has a passphrase; give %s a key without one", keyField)
	case parseCertificate(key) != nil:
		return fault.Invalid.Errorf("the SSH key is a certificate; give %s the private key, without %s", keyField, certificateSuffix)
	case publicErr == nil, strings.Contains(text, "PUBLIC KEY-"), strings.Contains(text, "BEGIN SSH2 PUBLIC KEY"):
		return fault.Invalid.Errorf("the SSH key is a public key; give %s the private one, without .pub", keyField)
	case strings.Contains(text, "PRIVATE KEY-----") && strings.Count(text, "\n") == 1:
		return fault.Invalid.Errorf("the SSH key has lost its line breaks; give %s the file as ssh-keygen wrote it", keyField)
	}
	return fault.Invalid.Errorf("the SSH key cannot be read (%w); give %s a private key as ssh-keygen writes it", err, keyField)
}

// needsHardware recognises a FIDO key by its algorithm, which even a file with a passphrase holds in the clear.
func needsHardware(key []byte) bool {
	block, _ := pem.Decode(key)
	if block == nil {
		return false
	}
	return bytes.Contains(block.Bytes, []byte(ssh.KeyAlgoSKED25519)) || bytes.Contains(block.Bytes, []byte(ssh.KeyAlgoSKECDSA256))
}
