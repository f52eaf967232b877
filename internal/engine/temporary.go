package engine

import (
	"context"

	"cocoon-macos/internal/image"
	"cocoon-macos/internal/vm/provision"
	"cocoon-macos/internal/vm/spec"
)

// StartTemporary is Run for a VM that ends with this process at the latest. The caller must Discard it.
// Its image is never a file on the host, whatever its settings may name.
func (e *Engine) StartTemporary(ctx context.Context, request provision.Request, start spec.Start) (*provision.Instance, error) {
	request, start, err := e.complete(request, start)
	if err != nil {
		return nil, err
	}
	request.ImageMayBeFile = false
	return provision.StartTemporary(ctx, e.store, request, start)
}

// CheckImageName fails unless an image of this name is stored, or the name has a registry. It asks no server.
func (e *Engine) CheckImageName(ref image.Reference) error {
	return e.store.Images.CheckSource(ref.String(), image.ResolveOptions{})
}
