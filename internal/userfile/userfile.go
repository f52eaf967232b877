// Package userfile reads and writes the small files that a user names, such as keys and lists of variables.
// One may be a pipe, as from a shell's <(...). No read outlasts its context or fills the memory.
package userfile

import (
	"context"
	"crypto/tls"
	"io"
	"io/fs"
	"os"
	"strings"
	"time"

	"cocoon-macos/internal/event"
	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/plaintext"
	"cocoon-macos/internal/size"
	"cocoon-macos/internal/wait"
)

const (
	// MaxPEM is the limit on a file of TLS certificates. A bundle of all public authorities is a twentieth of it.
	MaxPEM = 4 * size.MiB

	noticeDelay = 10 * time.Second
	// pipeTimeout leaves time to answer the prompt of a password manager that writes to the pipe.
	pipeTimeout = 5 * time.Minute
)

// Read returns the content of a file of at most limit bytes. Its errors name the file.
func Read(ctx context.Context, path string, limit int64) ([]byte, error) {
	return await(ctx, path, func() ([]byte, error) {
		file, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		content, err := io.ReadAll(io.LimitReader(file, limit+1))
		if err != nil {
			return nil, err
		}
		if int64(len(content)) > limit {
			return nil, errTooLarge(path, limit)
		}
		return content, nil
	})
}

// Load is Read for a library that opens its files itself, which it does in load.
// It refuses a device and a file over the limit, but cannot limit what comes from a pipe.
func Load[T any](ctx context.Context, paths []string, limit int64, load func() (T, error)) (none T, _ error) {
	for _, path := range paths {
		info, err := os.Stat(path)
		switch {
		case err != nil: // the library decides whether the file must exist
		case info.Mode()&fs.ModeDevice != 0 && path != os.DevNull:
			return none, fault.Invalid.Errorf("%s is a device, not a file", path)
		case info.Size() > limit:
			return none, errTooLarge(path, limit)
		}
	}
	return await(ctx, strings.Join(paths, " or "), load)
}

// ReadKeyPair reads a TLS certificate and its key from PEM files.
func ReadKeyPair(ctx context.Context, certFile, keyFile string) (tls.Certificate, error) {
	certificate, err := Read(ctx, certFile, MaxPEM)
	if err != nil {
		return tls.Certificate{}, err
	}
	key, err := Read(ctx, keyFile, MaxPEM)
	if err != nil {
		return tls.Certificate{}, err
	}
	return tls.X509KeyPair(plaintext.Decode(certificate), plaintext.Decode(key))
}

// Write replaces the content of a file, which may be a pipe.
func Write(ctx context.Context, path string, content []byte) error {
	_, err := await(ctx, path, func() (struct{}, error) { return struct{}{}, os.WriteFile(path, content, 0o666) })
	return err
}

func await[T any](ctx context.Context, name string, use func() (T, error)) (T, error) {
	notice := time.AfterFunc(noticeDelay, func() { event.Noticef(ctx, "waiting for the program at the other end of %s", name) })
	defer notice.Stop()
	bounded, cancel := context.WithTimeoutCause(ctx, pipeTimeout, fault.Timeout.Errorf("the program at the other end of %s did not finish within %s", name, pipeTimeout))
	defer cancel()
	return wait.OrAbandon(bounded, use)
}

func errTooLarge(path string, limit int64) error {
	return fault.Invalid.Errorf("%s is over %s; is it the right file?", path, size.Format(limit))
}
