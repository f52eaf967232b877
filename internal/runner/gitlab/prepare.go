package gitlab

import (
	"context"
	"errors"
	"time"

	"cocoon-macos/internal/engine"
	"cocoon-macos/internal/event"
	"cocoon-macos/internal/job/joblist"
	"cocoon-macos/internal/runner"
	"cocoon-macos/internal/vm/power"
)

// Options are what the operator says about every job.
type Options struct {
	Sources      Sources
	Template     runner.Template
	QueueTimeout time.Duration
	// WatchArgs make this program call Watch, on the same state directory.
	WatchArgs []string
}

// Prepare gives a job a new VM that answers SSH. It replaces the VM of an earlier try.
func Prepare(ctx context.Context, e *engine.Engine, job Job, o Options) error {
	source, err := o.Sources.choose(job.imageName())
	if err != nil {
		return err
	}
	if len(job.Services) > 0 {
		event.Warnf(ctx, "this runner starts no `services:`")
	}
	removeExpired(ctx, e)
	if err := Cleanup(ctx, e, job); err != nil {
		return err
	}
	entry := e.BeginJob(joblist.Description{Kind: joblist.GitLab, Title: job.title(), Source: source.String()})
	started, err := startVM(entry.Observing(ctx), e, job, source, o)
	if err != nil {
		entry.End(errors.Join(err, context.Cause(ctx)))
		return err
	}
	entry.Running(started.Name, started.VMID)
	entry.Detach()
	event.Noticef(ctx, "vm %s is ready, from %s", started.Name, source)
	return nil
}

func startVM(ctx context.Context, e *engine.Engine, job Job, source runner.Source, o Options) (power.Started, error) {
	l := newLease(job)
	ctx, stop := l.whileWanted(ctx)
	defer stop()
	// The default and the warm images are the operator's own choice, and are used as `vm run` would use them.
	if source.Image != "" && source != o.Sources.fallback && !source.Resume {
		if err := ensureImage(ctx, e, job, source.Image, o.Template.Lazy); err != nil {
			return power.Started{}, err
		}
	}
	// On a runner that has both, the hardware is meant for the images.
	if (source.Warm != "" || source.Resume) && o.Sources.bootsImages() {
		o.Template.Settings = o.Template.Settings.ForWarmClone()
	}
	request := o.Template.Request(source, l.VM)
	request.Keeper = l.keeper()
	start := o.Template.Start()
	start.Queue = true
	start.QueueTimeout = o.QueueTimeout

	w, err := startWatcher(l, o.WatchArgs)
	if err != nil {
		return power.Started{}, err
	}
	defer w.release()
	started, err := e.Run(ctx, request, start)
	if err != nil {
		return started, err
	}
	w.keepVM(ctx)
	return started, nil
}
