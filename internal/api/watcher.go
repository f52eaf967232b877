package api

import (
	"context"

	"cocoon-macos/internal/engine"
	"cocoon-macos/internal/engine/watch"
)

// watcher is the one that all of a server's event streams share.
type watcher struct{ *watch.Watcher }

func newWatcher(e *engine.Engine) *watcher { return &watcher{watch.New(e)} }

func (w *watcher) run(ctx context.Context) { w.Run(ctx) }

func (w *watcher) scanSoon() { w.ScanSoon() }
