// Package vm holds every verb that acts on a VM. The CLI, the HTTP API and the
// Kubernetes node all call these.
package vm

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"cocoon-macos/internal/host"
	"cocoon-macos/internal/image"
	"cocoon-macos/internal/layer"
	"cocoon-macos/internal/opencore"
	"cocoon-macos/internal/state"
)

// Manager acts on the VMs of one state directory. It keeps no state of its own, so
// any number of them, in any number of goroutines, can share the directory.
type Manager struct {
	Dir     state.Dir
	Layers  *layer.Store
	Images  *image.Store
	Loaders *opencore.Store
	// Executable is the cocoon-macos binary that supervises VMs. Open sets it to this program.
	Executable string
}

// Open returns the Manager of the state directory at path. It makes nothing.
func Open(path string) (*Manager, error) {
	dir, err := state.Open(path)
	if err != nil {
		return nil, err
	}
	executable, err := os.Executable()
	if err != nil {
		return nil, fmt.Errorf("cannot find this program's file: %w", err)
	}
	m := &Manager{Dir: dir, Loaders: opencore.NewStore(dir), Executable: executable}
	m.Layers = layer.NewStore(dir, m.roots)
	m.Images = image.NewStore(dir, m.Layers)
	return m, nil
}

func (m *Manager) roots() ([]layer.Name, error) {
	roots, err := image.Roots(m.Dir)
	if err != nil {
		return nil, err
	}
	records, err := m.Records()
	for _, record := range records {
		roots = append(roots, record.Files()...)
	}
	return roots, err
}

// Records returns the record of every VM that has a usable one, and an error if any has not.
func (m *Manager) Records() ([]Record, error) {
	names, unusable := state.Names(m.Dir.Machines())
	var records []Record
	for _, name := range names {
		switch record, err := m.read(name); {
		case err == nil:
			records = append(records, record)
		case !errors.Is(err, errMissing) && unusable == nil:
			unusable = err
		}
	}
	return records, unusable
}

// undoContext is for clearing up, which must go on after a cancellation, though not for ever.
func undoContext(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), 2*time.Minute)
}

// Doctor checks everything that a macOS guest needs from this host and this state directory.
func (m *Manager) Doctor(ctx context.Context) []host.Check {
	return append(host.Doctor(ctx, m.Dir), m.Loaders.Doctor())
}
