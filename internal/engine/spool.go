package engine

import "cocoon-macos/internal/job"

// NewSpool returns a place on disk for the archives that a job is to copy in.
func (e *Engine) NewSpool() (*job.Spool, error) { return job.NewSpool(e.store.Dir) }
