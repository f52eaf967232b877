package gitlab

import (
	"context"
	"fmt"

	"cocoon-macos/internal/engine"
	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/image"
)

// ensureImage stores an image that a job has chosen, if the job may read it. The registry is asked for every job,
// so that an image which one project has pulled is not open to the others.
func ensureImage(ctx context.Context, e *engine.Engine, job Job, name string, lazy bool) error {
	ref, err := image.ParseReference(name)
	if err != nil {
		return err
	}
	if ref.Host() == "" {
		return checkStored(e, ref)
	}
	options, err := authorize(ctx, job, ref)
	if err != nil {
		return err
	}
	options.Lazy = lazy
	options.NoRAM = true
	_, err = e.PullImage(ctx, name, options)
	return err
}

// checkStored requires an image of this very name. The store would also find another project's by its digest, as in sha256:1a2b3c.
func checkStored(e *engine.Engine, ref image.Reference) error {
	stored, err := e.InspectImage(ref.String())
	if kind := fault.KindOf(err); err != nil && kind != fault.NotFound && kind != fault.Invalid {
		return err
	}
	found, err := image.ParseReference(stored.Name)
	if err != nil || found.Host() != "" || found.Repository() != ref.Repository() {
		return jobError{fault.NotFound.Errorf("this runner has no image %s, and the name has no registry's host to pull it from", ref)}
	}
	return nil
}

// authorize tries the job's logins, and then the host's own.
func authorize(ctx context.Context, job Job, ref image.Reference) (image.PullOptions, error) {
	configs, err := job.dockerConfigs()
	if err != nil {
		return image.PullOptions{}, err
	}
	options, err := image.Authorize(ctx, ref, image.Access{DockerConfigs: configs})
	if len(configs) > 0 && isRefusal(err) {
		options, err = image.Authorize(ctx, ref, image.Access{})
	}
	switch {
	case err == nil:
		return options, nil
	case isRefusal(err):
		return options, jobError{fault.NotFound.Errorf("%s does not exist, or this job may not read it; check the name, and the job's access to %s", ref, ref.Host())}
	case fault.KindOf(err) == fault.Invalid:
		return options, jobError{fmt.Errorf("cannot pull %s; check the name and DOCKER_AUTH_CONFIG: %w", ref, err)}
	}
	return options, fmt.Errorf("cannot pull %s: %w", ref, err)
}

// isRefusal includes a missing image, since some registries hide a private one so.
func isRefusal(err error) bool { return image.IsDenied(err) || fault.KindOf(err) == fault.NotFound }
