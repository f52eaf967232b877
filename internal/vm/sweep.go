package vm

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"syscall"
	"time"

	"cocoon-macos/internal/network"
	"cocoon-macos/internal/qemu"
	"cocoon-macos/internal/state"
	"cocoon-macos/internal/supervisor"
)

// Sweep removes what killed commands left of VMs: folders without a record, temporary
// VMs whose owner is gone, starts that no supervisor saw through, open ports, and networks without a VM.
func (m *Manager) Sweep(ctx context.Context, dryRun bool) ([]state.Garbage, error) {
	names, err := state.Names(m.Dir.Machines())
	var swept []state.Garbage
	for _, name := range names {
		garbage, failure := m.sweepMachine(ctx, name, dryRun)
		swept, err = append(swept, garbage...), errors.Join(err, failure)
	}
	orphans, failure := m.orphanNetworks()
	err = errors.Join(err, failure)
	for _, vmid := range orphans {
		if !dryRun {
			if failure := network.Detach(ctx, m.Dir, vmid); failure != nil {
				err = errors.Join(err, fmt.Errorf("the network of a removed VM (%s) will not tear down: %w", vmid, failure))
				continue
			}
		}
		swept = append(swept, state.Garbage{Path: "network " + vmid})
	}
	return swept, err
}

func (m *Manager) sweepMachine(ctx context.Context, name string, dryRun bool) ([]state.Garbage, error) {
	folder := string(m.Dir.Machine(name))
	record, err := m.read(name)
	switch {
	case err == nil && record.ownerGone() && !m.Dir.Held(jobLock(record.VMID)):
		garbage := []state.Garbage{{Path: folder, Size: state.DiskUsage(folder)}}
		if dryRun {
			return garbage, nil
		}
		return garbage, m.RemoveInstance(ctx, name, record.VMID)
	case err == nil:
		return m.sweepRun(ctx, name, dryRun)
	case !errors.Is(err, errMissing) || !namePattern.MatchString(name):
		return nil, nil
	}
	lock, err := m.Dir.TryLock(state.MachineLock(name))
	if errors.Is(err, state.ErrBusy) { // it is being made or removed
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	defer lock.Unlock()
	if _, err := m.read(name); !errors.Is(err, errMissing) {
		return nil, nil
	}
	garbage, err := state.Discard(folder, dryRun)
	return []state.Garbage{garbage}, err
}

// sweepRun does for a VM what its supervisor, or a command, would have done had it lived.
func (m *Manager) sweepRun(ctx context.Context, name string, dryRun bool) (swept []state.Garbage, err error) {
	h := &held{m: m, folder: m.Dir.Machine(name)}
	if stored, _ := m.storedSecrets(name); stored.Pending == nil && len(supervisor.Leftovers(h.folder)) == 0 {
		return nil, nil
	}
	if h.lock, err = m.Dir.TryLock(state.MachineLock(name)); errors.Is(err, state.ErrBusy) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer h.release()
	if h.Record, err = m.read(name); errors.Is(err, errMissing) {
		return nil, nil
	}
	run := m.run(name)
	supervised := run.Supervisor.Alive()
	if err == nil && !dryRun {
		if h.tidySecrets(); !supervised {
			err = h.settle(ctx)
		}
	}
	running := run.QEMU.Alive()
	if err == nil && running && !dryRun { // ports take no room, so `df` need not wait for any QEMU
		return h.sweepForwards(ctx, run), nil
	}
	if err != nil || running || supervised {
		return nil, err
	}
	for _, path := range supervisor.Leftovers(h.folder) {
		garbage, failure := state.Discard(path, dryRun)
		swept, err = append(swept, garbage), errors.Join(err, failure)
	}
	if err != nil || dryRun {
		return swept, err
	}
	return swept, h.halt(ctx, syscall.SIGKILL) // sets its link down, and notes the end
}

// sweepForwards closes the ports to a user-mode guest that a killed process has left open. It does what it
// can: they go with QEMU at the latest, and one that is ending or hangs must not fail the caller.
func (h *held) sweepForwards(ctx context.Context, run supervisor.Run) (swept []state.Garbage) {
	if run.Net.Tap != "" {
		return nil
	}
	const hungQEMU = 10 * time.Second
	ctx, cancel := context.WithTimeout(ctx, hungQEMU)
	defer cancel()
	gone := []qemu.Holder{qemu.ForCommand}
	if !run.Supervisor.Alive() {
		gone = append(gone, qemu.ForSupervisor)
	}
	_ = h.m.withMonitor(ctx, h.Name, func(monitor *qemu.Monitor) error {
		for _, holder := range gone {
			forwards, _ := monitor.Forwards(ctx, holder)
			for _, forward := range forwards {
				if monitor.RemoveForward(ctx, forward) == nil {
					swept = append(swept, state.Garbage{Path: fmt.Sprintf("port %s of vm %s", forward.Host, h.Name)})
				}
			}
		}
		return nil
	})
	return swept
}

// orphanNetworks lists the networks that no VM has. A vmid is never used again, so they stay orphans.
func (m *Manager) orphanNetworks() (orphans []string, err error) {
	err = m.Dir.Exclusively(func() error {
		attached, err := network.Attached(m.Dir)
		if err != nil || len(attached) == 0 {
			return err
		}
		inUse, err := m.Dir.Leased()
		if err != nil {
			return err
		}
		records, err := m.Records()
		if err != nil {
			return err
		}
		for _, record := range records {
			inUse = append(inUse, record.VMID)
		}
		orphans = slices.DeleteFunc(attached, func(vmid string) bool { return slices.Contains(inUse, vmid) })
		return nil
	})
	return orphans, err
}
