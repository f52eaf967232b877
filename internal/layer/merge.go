package layer

import (
	"context"
	"os"

	"cocoon-macos/internal/process"
	"cocoon-macos/internal/state"
)

// qemuImg runs in the layers folder, where a bare name is a layer.
func (s *Store) qemuImg(ctx context.Context, args ...string) error {
	_, err := process.QEMUImg.Run(ctx, s.dir.Layers(), args...)
	return err
}

// Commit merges a frozen stack's own layers into one compressed image layer, and
// returns the new image's stack, for a disk of size bytes.
func (w *Work) Commit(ctx context.Context, stack Stack, size int64) (Stack, error) {
	base := stack.Image()
	if err := w.store.CheckFrozen(base...); err != nil {
		return nil, err
	}
	if len(base) > 0 && len(base) == len(stack) {
		if header, err := Inspect(w.store.Path(base.Top())); err != nil || header.Size == size {
			return base, err // nothing has changed
		}
	}
	if len(base) >= MaxDepth/2 {
		base = nil // flatten, so that a VM on this image has room for snapshots
	}
	return w.CommitAbove(ctx, stack, len(base), base, size)
}

// CommitAbove merges all but the lowest count layers of a frozen stack into one compressed image layer on base,
// and returns that image's stack. Base must hold the same disk as those lowest layers.
func (w *Work) CommitAbove(ctx context.Context, stack Stack, count int, base Stack, size int64) (Stack, error) {
	if err := w.store.checkMergeable(ctx, stack[count:]); err != nil {
		return nil, err
	}
	// convert -B copies the top layer alone, so first gather every change in one.
	changes, err := w.Overlay(stack.Top(), size)
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.Remove(w.store.Path(changes)) }()
	packed, err := w.reserve(Disk)
	if err != nil {
		return nil, err
	}
	convert := []string{"convert", "-c", "-o", "compression_type=zstd", "-f", "qcow2", "-O", "qcow2"}
	if len(base) > 0 {
		err := w.store.qemuImg(ctx, "rebase", "-t", "unsafe", "-f", "qcow2", "-F", "qcow2", "-b", string(stack[count-1]), string(changes))
		if err != nil {
			return nil, err
		}
		convert = append(convert, "-F", "qcow2", "-B", string(base.Top()))
	}
	if err := w.store.qemuImg(ctx, append(convert, string(changes), string(packed))...); err != nil {
		return nil, err
	}
	name, err := w.HashAndAddImageLayer(ctx, w.store.Path(packed), base.Top())
	return base.With(name), err
}

// Flatten writes what a frozen stack holds as one compressed qcow2 at absolutePath.
// It uses zlib, which every reader of qcow2 knows.
func (s *Store) Flatten(ctx context.Context, stack Stack, absolutePath string) error {
	if err := s.checkMergeable(ctx, stack); err != nil {
		return err
	}
	return s.qemuImg(ctx, "convert", "-c", "-W", "-f", "qcow2", "-O", "qcow2", string(stack.Top()), absolutePath)
}

// AddFlattened stores what a frozen stack holds as one image layer, and returns its length too.
func (w *Work) AddFlattened(ctx context.Context, stack Stack) (Name, int64, error) {
	file, err := w.createScratch()
	if err != nil {
		return "", 0, err
	}
	defer file.Close()
	if err := w.store.Flatten(ctx, stack, file.Name()); err != nil {
		return "", 0, err
	}
	info, err := os.Stat(file.Name())
	if err != nil {
		return "", 0, err
	}
	name, err := w.HashAndAddImageLayer(ctx, file.Name(), "")
	return name, info.Size(), err
}

// MergeDown merges adjacent layers into the lowest one. The disk as seen through the highest one
// never changes, so a kill does no harm. The layers below the highest no longer show the
// earlier states of the disk.
func (s *Store) MergeDown(ctx context.Context, adjacent Stack) error {
	if err := s.checkMergeable(ctx, adjacent); err != nil {
		return err
	}
	if err := state.Remove(s.sealPath(adjacent[0])); err != nil { // it is about to grow, and may become a top
		return err
	}
	if err := s.qemuImg(ctx, "commit", "-d", "-f", "qcow2", "-b", string(adjacent[0]), string(adjacent.Top())); err != nil {
		return err
	}
	return state.Sync(s.Path(adjacent[0]))
}

// Reparent sets a layer's backing file to parent, which must have the same content as the old one.
func (s *Store) Reparent(ctx context.Context, name, parent Name) error {
	if header, err := Inspect(s.Path(name)); err != nil || header.Backing == string(parent) {
		return err
	}
	if err := s.qemuImg(ctx, "rebase", "-u", "-f", "qcow2", "-F", "qcow2", "-b", string(parent), string(name)); err != nil {
		return err
	}
	return state.Sync(s.Path(name))
}
