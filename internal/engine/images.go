package engine

import (
	"context"
	"io"
	"os"
	"time"

	"github.com/opencontainers/go-digest"

	"cocoon-macos/internal/event"
	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/image"
)

var errNoHostFiles = fault.Invalid.Errorf("no request can name a file on the host")

// ListImages returns the images in order of name.
func (e *Engine) ListImages(ctx context.Context) ([]image.View, error) {
	return e.store.Images.Views(ctx)
}

// ImagesChanged returns when an image was last stored, renamed or removed.
func (e *Engine) ImagesChanged() (time.Time, error) {
	folder, err := os.Stat(e.store.Dir.Images())
	if err != nil {
		return time.Time{}, err
	}
	return folder.ModTime(), nil
}

// InspectImage returns the image with this name, or with a digest that begins so.
func (e *Engine) InspectImage(ref string) (image.Image, error) { return e.store.Images.Get(ref) }

// ViewImage returns the printed form of a stored image.
func (e *Engine) ViewImage(img image.Image) image.View { return e.store.Images.View(img) }

// InspectRemoteImage describes an image in its registry, and downloads no layer.
func (e *Engine) InspectRemoteImage(ctx context.Context, ref string, o image.RemoteOptions) (image.View, error) {
	return image.InspectRemote(ctx, ref, o)
}

// ImageHistory returns the steps that made an image, oldest first.
func (e *Engine) ImageHistory(ref string) ([]image.Step, error) {
	img, err := e.store.Images.Get(ref)
	if err != nil {
		return nil, err
	}
	return e.store.Images.History(img), nil
}

// ListTags returns the tags of a repository in a registry.
func (e *Engine) ListTags(ctx context.Context, repository string, o image.RemoteOptions) ([]string, error) {
	return image.ListTags(ctx, repository, o)
}

// PullImage stores an image from a registry or a URL.
func (e *Engine) PullImage(ctx context.Context, source string, o image.PullOptions) (image.Pulled, error) {
	o.Progress = event.Reporter(ctx)
	return e.store.Images.Pull(ctx, source, o)
}

// PushImage sends the image source to the registry that ref names. An empty source is ref itself.
func (e *Engine) PushImage(ctx context.Context, source, ref string, o image.PushOptions) (image.Pushed, error) {
	o.Progress = event.Reporter(ctx)
	return e.store.Images.PushFrom(ctx, source, ref, o)
}

// TagImage gives the image source the further name target.
func (e *Engine) TagImage(ctx context.Context, source, target string) (image.Image, error) {
	return e.store.Images.Tag(ctx, source, target)
}

// RemoveImage drops a name, and the layers that nothing else needs. A missing name is a notice, and no error.
func (e *Engine) RemoveImage(ctx context.Context, ref string) error {
	e.store.Images.NoteIfMissing(ctx, ref)
	return e.store.Images.Remove(ctx, ref)
}

// RemoveImageIfSame is RemoveImage that fails with image.ErrReplaced unless the name's image has this id.
func (e *Engine) RemoveImageIfSame(ctx context.Context, ref string, id digest.Digest) error {
	return e.store.Images.RemoveIfSame(ctx, ref, id)
}

// ImportImageFile stores a disk on the host as the image ref.
func (e *Engine) ImportImageFile(ctx context.Context, path, ref string, o image.ImportOptions) (image.Image, error) {
	if !e.hostFiles {
		return image.Image{}, errNoHostFiles
	}
	o.Progress = event.Reporter(ctx)
	return e.store.Images.Import(ctx, path, ref, o)
}

// ImportImage is ImportImageFile for an upload, whose length is -1 if it is not known.
func (e *Engine) ImportImage(ctx context.Context, upload io.Reader, length int64, ref string, o image.ImportOptions) (image.Image, error) {
	return e.store.Images.ImportStream(ctx, upload, length, ref, o)
}

// SaveImageFile writes an image to a path on the host, as one flat qcow2.
func (e *Engine) SaveImageFile(ctx context.Context, ref, path string) error {
	if !e.hostFiles {
		return errNoHostFiles
	}
	return e.store.Images.Save(ctx, ref, path)
}

// SaveImage is SaveImageFile for a download. It calls use with the flat qcow2.
func (e *Engine) SaveImage(ctx context.Context, ref string, use func(disk io.Reader, length int64) error) error {
	return e.store.Images.SaveStream(ctx, ref, use)
}
