package opencore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"

	"github.com/opencontainers/go-digest"

	"cocoon-macos/internal/download"
	"cocoon-macos/internal/event"
	"cocoon-macos/internal/layer"
	"cocoon-macos/internal/progress"
	"cocoon-macos/internal/state"
	"cocoon-macos/internal/vocab"
)

// DefaultURL is the loader that is downloaded when none is installed.
const DefaultURL = "https://github.com/LongQT-sea/OpenCore-ISO/releases/download/v0.7/LongQT-OpenCore-v0.7.iso"

const (
	defaultDigest digest.Digest = "sha256:287328995d4198f1b05166f087d85bf7ef66bedafe150d17ad112ac8de60051d"

	installedFile = "installed.json"
	installLock   = "loader"
)

// release is a path or URL, with its digest if that is known.
type release struct {
	source string
	digest digest.Digest
}

// installation records the loader that a VM gets when it names none.
type installation struct {
	Version int    `json:"version"`
	Loader  Loader `json:"loader"`
	Source  string `json:"source"`
}

// name is the source without the parts of a URL that may be secret.
func (r release) name() string {
	if !download.IsURL(r.source) {
		path, _ := filepath.Abs(r.source)
		return cmp.Or(path, r.source)
	}
	parsed, err := url.Parse(r.source)
	if err != nil {
		return "at that URL"
	}
	return (&url.URL{Scheme: parsed.Scheme, Host: parsed.Host, Path: parsed.Path}).String()
}

// installed returns the zero record if nothing is installed.
func (s *Store) installed() (installation, error) {
	record, err := state.ReadRecord[installation](filepath.Join(s.dir.Loaders(), installedFile), recordVersion)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return installation{}, nil
	case err != nil && !errors.Is(err, state.ErrNewer):
		err = vocab.Errorf("%w; run %s", err, vocab.InstallLoader)
	}
	return record, err
}

// Install makes the loader at a path or URL the one that new VMs get. An empty from
// means the default loader. If sha256 is given, the file must have that digest.
func (s *Store) Install(ctx context.Context, from, sha256 string, report progress.Func) (Loader, error) {
	wanted := release{source: from}
	if from == "" {
		wanted = s.fallback
	}
	pinned, err := download.ParseSHA256(sha256)
	if err != nil {
		return "", err
	}
	wanted.digest = cmp.Or(pinned, wanted.digest)
	if _, err := s.installed(); errors.Is(err, state.ErrNewer) {
		return "", err
	}
	lease, err := s.dir.NewLease()
	if err != nil {
		return "", err
	}
	defer lease.Release()
	lock, err := s.dir.Lock(ctx, installLock)
	if err != nil {
		return "", err
	}
	defer lock.Unlock()
	l, err := s.install(ctx, lease, wanted, report)
	if err == nil {
		s.warnOfFlaws(ctx, l)
	}
	return l, err
}

func (s *Store) install(ctx context.Context, lease *state.Lease, r release, report progress.Func) (Loader, error) {
	path := r.source
	if download.IsURL(r.source) {
		file, err := download.File(ctx, s.dir, r.source, download.Options{Digest: r.digest, MaxSize: maxSourceSize, Label: "downloading OpenCore", Progress: report})
		if err != nil {
			return "", vocab.Errorf("cannot download OpenCore: %w; if you have a copy, run %s", err, vocab.InstallLoader.With(fromField, "FILE"))
		}
		defer file.Close()
		path = file.Path
	} else if err := r.verifyFile(ctx); err != nil {
		return "", unusable(ctx, r.name(), err)
	}
	l, err := s.unpack(ctx, lease, path, r.name())
	if err != nil {
		return "", err
	}
	return l, state.WriteRecord(s.dir, filepath.Join(s.dir.Loaders(), installedFile), installation{recordVersion, l, r.name()})
}

func (r release) verifyFile(ctx context.Context) error {
	if r.digest == "" {
		return nil
	}
	if info, err := os.Stat(r.source); err == nil && !info.Mode().IsRegular() {
		return vocab.Errorf("only a file has a digest; drop %s", sha256Field)
	}
	actual, err := layer.Hash(ctx, r.source)
	if err == nil && actual != r.digest {
		err = fmt.Errorf("its digest is %s, not %s; copy or download it again", actual, r.digest)
	}
	return err
}

func (s *Store) resolveInstalled(ctx context.Context, lease *state.Lease, report progress.Func) (Loader, error) {
	record, _ := s.installed() // asked again under the lock
	if exists, err := s.keep(lease, record.Loader); exists || err != nil {
		return record.Loader, err
	}
	lock, err := s.dir.Lock(ctx, installLock)
	if err != nil {
		return "", err
	}
	defer lock.Unlock()
	record, err = s.installed()
	if err != nil {
		return "", err
	}
	if exists, err := s.keep(lease, record.Loader); exists || err != nil {
		return record.Loader, err
	}
	if record.Source != "" && record.Source != s.fallback.name() {
		return "", vocab.Errorf("the loader that was installed from %s is missing; run %s", record.Source, vocab.InstallLoader)
	}
	event.Noticef(ctx, "downloading the OpenCore loader, once, from %s", s.fallback.name())
	return s.install(ctx, lease, s.fallback, report)
}
