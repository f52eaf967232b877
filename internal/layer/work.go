package layer

import (
	"context"
	"os"

	"github.com/opencontainers/go-digest"

	"cocoon-macos/internal/state"
)

// Work adds files to the store and keeps them, and others that it names, from being
// collected. Begin it, write the record that names the files, call Done, and defer End.
// It is for one goroutine at a time.
type Work struct {
	*state.Lease
	store *Store
	made  []Name
}

// Begin starts a piece of work.
func (s *Store) Begin() (*Work, error) {
	lease, err := s.dir.NewLease()
	if err != nil {
		return nil, err
	}
	return &Work{Lease: lease, store: s}, nil
}

// Done says that a record now names the files made so far, so End need not look at them.
func (w *Work) Done() { w.made = nil }

// End ends the work, and removes the files made since Done that nothing else needs.
func (w *Work) End(ctx context.Context) {
	w.Release()
	w.store.Drop(ctx, w.made)
}

// Keep protects files until End. They need not exist yet; ask Store.Has afterwards.
func (w *Work) Keep(names ...Name) error {
	plain := make([]string, len(names))
	for i, name := range names {
		plain[i] = string(name)
	}
	return w.Lease.Keep(plain...)
}

// Create makes an empty file with a random name.
func (w *Work) Create(ext Extension) (Name, *os.File, error) {
	name, err := w.reserve(ext)
	if err != nil {
		return "", nil, err
	}
	file, err := os.OpenFile(w.store.Path(name), os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	return name, file, err
}

func (w *Work) reserve(ext Extension) (Name, error) {
	name := Name(state.RandomID() + string(ext))
	return name, w.Expect(name)
}

// Expect is Keep for a file that counts as made by this work, although something else will write it.
func (w *Work) Expect(name Name) error {
	w.made = append(w.made, name)
	return w.Keep(name)
}

// AddImageLayer moves the file at path, which is known to have digest d and is on the state's
// file system, into the store as an image layer on parent. A damaged copy is replaced.
func (w *Work) AddImageLayer(path string, d digest.Digest, parent Name) (Name, error) {
	if _, err := Check(path, parent); err != nil {
		return "", err
	}
	return w.add(path, ImageName(d))
}

// AddBlob is AddImageLayer for an image's file that is no disk.
func (w *Work) AddBlob(path string, d digest.Digest) (Name, error) { return w.add(path, BlobName(d)) }

func (w *Work) add(path string, name Name) (Name, error) {
	if err := w.Keep(name); err != nil {
		return "", err
	}
	if err := state.Sync(path); err != nil {
		return "", err
	}
	w.made = append(w.made, name)
	if err := state.Rename(path, w.store.Path(name)); err != nil {
		return "", err
	}
	info, err := os.Stat(w.store.Path(name))
	if err != nil {
		return "", err
	}
	w.store.sealLength(name, info.Size())
	return name, os.Chmod(w.store.Path(name), 0o400)
}

// HashAndAddImageLayer is AddImageLayer for a file whose digest is not known yet.
func (w *Work) HashAndAddImageLayer(ctx context.Context, path string, parent Name) (Name, error) {
	d, err := Hash(ctx, path)
	if err != nil {
		return "", err
	}
	return w.AddImageLayer(path, d, parent)
}
