package engine

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"

	"cocoon-macos/internal/event"
	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/gc"
	"cocoon-macos/internal/host"
	"cocoon-macos/internal/opencore"
	"cocoon-macos/internal/state"
)

// StateFormat is the newest layout of the state directory that this build knows.
const StateFormat = state.Format

// StateDir returns the absolute path of the state directory.
func (e *Engine) StateDir() string { return e.store.Dir.Root() }

// CheckStateDir reports whether the state directory can be read.
func (e *Engine) CheckStateDir() error {
	_, err := os.ReadFile(e.store.Dir.FormatFile())
	return err
}

// FreeSpace returns the room left on the state directory's file system, in bytes.
func (e *Engine) FreeSpace() (int64, error) { return state.FreeSpace(e.store.Dir.Root()) }

// Doctor checks everything that a macOS guest needs from this host and this state directory.
func (e *Engine) Doctor(ctx context.Context) []host.Check {
	return append(host.Doctor(ctx, e.store.Dir), e.store.Loaders.Doctor(ctx))
}

// InstallLoader installs the loader that new VMs get, from a path or a URL, or else the default one.
func (e *Engine) InstallLoader(ctx context.Context, from, sha256 string) (opencore.Loader, error) {
	if !e.hostFiles {
		return "", errNoHostFiles
	}
	return e.store.Loaders.Install(ctx, from, sha256, event.Reporter(ctx))
}

// CollectGarbage removes what nothing needs.
func (e *Engine) CollectGarbage(ctx context.Context, o gc.Options) (gc.Report, error) {
	return gc.Collect(ctx, e.store, o)
}

// DiskUsage returns the space that everything takes.
func (e *Engine) DiskUsage(ctx context.Context) (gc.Usage, error) { return gc.Measure(ctx, e.store) }

// Verify checks every record and every layer.
func (e *Engine) Verify(ctx context.Context) (gc.Verdict, error) { return gc.Verify(ctx, e.store) }

// TokenFile returns where the API's token is kept unless the operator says.
func (e *Engine) TokenFile() string { return e.store.Dir.APIToken() }

// CreateToken writes a token to a private file, unless that exists. Of two servers that start at once, one's is kept.
func (e *Engine) CreateToken(ctx context.Context, path, token string) error {
	dir := e.store.Dir
	if err := dir.Init(); err != nil {
		return err
	}
	lock, err := dir.Lock(ctx, "api-token")
	if err != nil {
		return err
	}
	defer lock.Unlock()
	if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err := dir.WriteFile(path, []byte(token+"\n")); err != nil {
		return fault.Invalid.Errorf("cannot make the token file %s: %w", path, cmp.Or(errors.Unwrap(err), err))
	}
	return nil
}
