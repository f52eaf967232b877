package access

import (
	"context"
	"math"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"cocoon-macos/internal/process"
	"cocoon-macos/internal/qemu"
	"cocoon-macos/internal/size"
	"cocoon-macos/internal/supervisor"
	"cocoon-macos/internal/usernet"
	"cocoon-macos/internal/vm/spec"
	"cocoon-macos/internal/vm/status"
	"cocoon-macos/internal/vm/store"
	"cocoon-macos/internal/wait"
)

const (
	// CPUInterval is the time over which a VM's share of the CPUs is measured.
	CPUInterval = time.Second
	// counterTimeout bounds the questions to one VM. Its monitor may serve another command for minutes.
	counterTimeout  = time.Second
	parallelReaders = 32
)

// Stats is what a VM uses of the host. A counter is nil if it could not be read.
type Stats struct {
	Name        string     `json:"name" jsonschema:"the VM's name"`
	VMID        string     `json:"vmid" jsonschema:"the VM's id, which is never used again"`
	State       spec.State `json:"state" jsonschema:"the VM's state; one without a QEMU uses nothing"`
	CPUs        int        `json:"cpus" jsonschema:"how many CPUs the guest has"`
	CPUPercent  float64    `json:"cpu_percent" jsonschema:"QEMU's CPU use over one second; 100 is one of the host's CPUs"`
	CPUSeconds  float64    `json:"cpu_seconds" jsonschema:"QEMU's CPU time since the VM started"`
	Memory      int64      `json:"memory_bytes" jsonschema:"QEMU's resident memory: the RAM that the guest has touched, and QEMU's own"`
	GuestMemory int64      `json:"guest_memory_bytes" jsonschema:"the RAM that the guest has"`
	DiskRead    *int64     `json:"disk_read_bytes" jsonschema:"what the guest has read from its disks since it started; null if QEMU did not answer"`
	DiskWritten *int64     `json:"disk_written_bytes" jsonschema:"what the guest has written to its disks since it started; null if QEMU did not answer"`
	NetReceived *int64     `json:"net_received_bytes" jsonschema:"what the guest has received on its network; null if that is not known"`
	NetSent     *int64     `json:"net_sent_bytes" jsonschema:"what the guest has sent on its network; null if that is not known"`
}

// sample is the stats of a VM, with the QEMU that they were read from, and when. That QEMU is zero if none ran.
type sample struct {
	Stats
	qemu process.ID
	at   time.Time
}

// MeasureStats returns the stats of the named VMs, or without names of all that run. It takes CPUInterval if one runs.
func MeasureStats(ctx context.Context, s *store.Store, names []string) ([]Stats, error) {
	vms, err := vmsToMeasure(ctx, s, names)
	if err != nil {
		return nil, err
	}
	began := time.Now()
	samples := takeSamples(ctx, s, vms)
	if slices.ContainsFunc(vms, hasQEMU) {
		if err := wait.Sleep(ctx, CPUInterval-time.Since(began)); err != nil {
			return nil, err
		}
	}
	all := []Stats{}
	for _, first := range samples {
		all = append(all, first.withCPUShare())
	}
	return all, nil
}

// ReadCounters returns the stats of those of vms that run, without their CPUPercent.
func ReadCounters(ctx context.Context, s *store.Store, vms []spec.Status) (all []Stats) {
	for _, taken := range takeSamples(ctx, s, vms) {
		if taken.qemu.PID != 0 {
			all = append(all, taken.Stats)
		}
	}
	return all
}

func hasQEMU(vm spec.Status) bool { return vm.PID != 0 }

func vmsToMeasure(ctx context.Context, s *store.Store, names []string) (vms []spec.Status, err error) {
	if len(names) == 0 {
		vms, err = status.List(ctx, s)
		return slices.DeleteFunc(vms, func(vm spec.Status) bool { return !hasQEMU(vm) }), err
	}
	for _, name := range names {
		vm, err := status.Inspect(ctx, s, name)
		if err != nil {
			return nil, err
		}
		vms = append(vms, vm)
	}
	return vms, nil
}

func takeSamples(ctx context.Context, s *store.Store, vms []spec.Status) []sample {
	samples := make([]sample, len(vms))
	var readers errgroup.Group
	readers.SetLimit(parallelReaders)
	for i, vm := range vms {
		readers.Go(func() error {
			samples[i] = takeSample(ctx, s, vm)
			return nil
		})
	}
	_ = readers.Wait() // none fails
	return samples
}

func takeSample(ctx context.Context, s *store.Store, vm spec.Status) sample {
	stats := Stats{Name: vm.Name, VMID: vm.VMID, State: vm.State, CPUs: vm.CPUs, GuestMemory: vm.MemoryMiB() * size.MiB}
	if !hasQEMU(vm) {
		return sample{Stats: stats}
	}
	run := s.Run(vm.Name)
	usage, err := run.QEMU.Usage()
	if err != nil { // it has just ended
		return sample{Stats: stats}
	}
	at := time.Now()
	stats.CPUSeconds = usage.CPU.Seconds()
	stats.Memory = usage.Memory
	stats.NetReceived, stats.NetSent = netTraffic(ctx, s, vm.Name, run)
	stats.DiskRead, stats.DiskWritten = diskTraffic(ctx, s, vm.Name)
	return sample{Stats: stats, qemu: run.QEMU, at: at}
}

// withCPUShare adds the CPU time that QEMU has used since the sample was taken.
func (first sample) withCPUShare() Stats {
	stats := first.Stats
	if usage, err := first.qemu.Usage(); err == nil {
		share := (usage.CPU.Seconds() - first.CPUSeconds) / time.Since(first.at).Seconds()
		stats.CPUPercent = math.Round(1000*share) / 10
	}
	return stats
}

func diskTraffic(ctx context.Context, s *store.Store, name string) (read, written *int64) {
	ctx, cancel := context.WithTimeout(ctx, counterTimeout)
	defer cancel()
	read, written = new(int64), new(int64)
	err := WithMonitor(ctx, s, name, func(monitor *qemu.Monitor) (err error) {
		*read, *written, err = monitor.DiskTraffic(ctx)
		return err
	})
	if err != nil {
		return nil, nil
	}
	return read, written
}

func netTraffic(ctx context.Context, s *store.Store, name string, run supervisor.Run) (received, sent *int64) {
	ctx, cancel := context.WithTimeout(ctx, counterTimeout)
	defer cancel()
	var traffic usernet.Traffic
	var err error
	switch {
	case run.HasSlirp(): // it counts nothing
		return nil, nil
	case run.HasNetworkProcess():
		traffic, err = usernet.Client{Folder: s.Dir.Machine(name)}.Traffic(ctx)
	default:
		traffic.Received, traffic.Sent, err = run.Net.Traffic()
	}
	if err != nil {
		return nil, nil
	}
	return &traffic.Received, &traffic.Sent
}
