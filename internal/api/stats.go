package api

import "cocoon-macos/internal/vm/access"

func (s *Server) listStats(c *call, _ none) ([]access.Stats, error) { return s.engine.Stats(c.ctx) }

func (s *Server) vmStats(c *call, _ none) (access.Stats, error) {
	stats, err := s.engine.Stats(c.ctx, c.vmName)
	if err != nil {
		return access.Stats{}, err
	}
	return stats[0], nil
}

// stats gives each running VM a sample in each family. A counter that could not be read is left out.
func (p *exposition) stats(vms []access.Stats) {
	const cpu = "vm_cpu_seconds_total"
	p.family(cpu, "counter", "CPU time of a running VM's QEMU.")
	for _, vm := range vms {
		p.sample(cpu, vm.CPUSeconds, label("vm", vm.Name))
	}
	bytes := func(name, kind, help string, value func(access.Stats) *int64) {
		p.family(name, kind, help)
		for _, vm := range vms {
			if count := value(vm); count != nil {
				p.sample(name, float64(*count), label("vm", vm.Name))
			}
		}
	}
	bytes("vm_memory_bytes", "gauge", "Resident memory of a running VM's QEMU.", func(vm access.Stats) *int64 { return &vm.Memory })
	bytes("vm_guest_memory_bytes", "gauge", "The RAM that a running guest has.", func(vm access.Stats) *int64 { return &vm.GuestMemory })
	bytes("vm_disk_read_bytes_total", "counter", "What a running guest has read from its disks.", func(vm access.Stats) *int64 { return vm.DiskRead })
	bytes("vm_disk_written_bytes_total", "counter", "What a running guest has written to its disks.", func(vm access.Stats) *int64 { return vm.DiskWritten })
	bytes("vm_net_received_bytes_total", "counter", "What a running guest has received.", func(vm access.Stats) *int64 { return vm.NetReceived })
	bytes("vm_net_sent_bytes_total", "counter", "What a running guest has sent.", func(vm access.Stats) *int64 { return vm.NetSent })
}
