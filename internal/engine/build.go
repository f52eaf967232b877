package engine

import (
	"context"
	"io"

	"cocoon-macos/internal/build"
	"cocoon-macos/internal/image"
)

// OpenBuildContext returns a folder on the host as the context of a build. The caller must close it.
func (e *Engine) OpenBuildContext(folder string) (*build.Context, error) {
	if !e.hostFiles {
		return nil, errNoHostFiles
	}
	return build.OpenContext(folder)
}

// ReceiveBuildContext is OpenBuildContext for an uploaded tar.
func (e *Engine) ReceiveBuildContext(ctx context.Context, archive io.Reader) (*build.Context, error) {
	return build.ReceiveContext(ctx, e.store.Dir, archive)
}

// BuildImage makes an image from a Dockerfile.
func (e *Engine) BuildImage(ctx context.Context, request build.Request) (image.Image, error) {
	var err error
	if request.VM, request.Start, err = e.complete(request.VM, request.Start); err != nil {
		return image.Image{}, err
	}
	return build.Run(ctx, e.store, request)
}
