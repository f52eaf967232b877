package api

import (
	"cocoon-macos/internal/capacity"
	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/job/joblist"
	"cocoon-macos/internal/size"
	"cocoon-macos/internal/vocab"
)

func (s *Server) showLimits(*call, none) (capacity.Occupancy, error) { return s.engine.Capacity() }

type limitsRequest struct {
	VMs    *int     `json:"vms,omitempty" jsonschema:"how many VMs may run at once; 0 lifts the limit"`
	Memory sizeText `json:"memory,omitempty" jsonschema:"the memory of all running VMs together, such as 48G; a bare number is MiB; 0 lifts the limit"`
}

func (s *Server) setLimits(c *call, in limitsRequest) (capacity.Occupancy, error) {
	change := capacity.Change{VMs: in.VMs}
	if in.Memory != "" {
		mib, err := capacity.ParseMemory(string(in.Memory))
		if err != nil {
			return capacity.Occupancy{}, vocab.About("memory", err)
		}
		change.MemoryMiB = &mib
	}
	if change == (capacity.Change{}) {
		return capacity.Occupancy{}, fault.Invalid.Errorf(`name a limit to change, such as {"vms": 2}`)
	}
	if err := s.engine.SetLimits(c.ctx, change); err != nil {
		return capacity.Occupancy{}, err
	}
	return s.engine.Capacity()
}

func (s *Server) listJobs(*call, none) ([]joblist.Job, error) { return s.engine.Jobs() }

func (p *exposition) capacity(occupancy capacity.Occupancy) {
	p.gauge("limit_vms", "How many VMs may run at once; 0 is no limit.", int64(occupancy.Limits.VMs))
	p.gauge("limit_memory_bytes", "The memory that running VMs may have together; 0 is no limit.", occupancy.Limits.MemoryMiB*size.MiB)
	p.gauge("places_taken", "VMs that run, or have a place and are starting.", int64(occupancy.Used.VMs))
	p.gauge("places_memory_bytes", "Memory of the VMs that have a place.", occupancy.Used.MemoryMiB*size.MiB)
	p.gauge("queue_length", "Starts that wait for a place.", int64(len(occupancy.Waiting)))
	var oldest int64
	if len(occupancy.Waiting) > 0 {
		oldest = occupancy.Waiting[0].Since.Unix()
	}
	p.gauge("queue_oldest_timestamp_seconds", "When the first in the queue began to wait; 0 if none waits.", oldest)
}

func (p *exposition) jobs(jobs []joblist.Job) {
	counts := map[joblist.State]float64{}
	for _, job := range jobs {
		counts[job.State]++
	}
	p.family("jobs", "gauge", "Listed jobs in each state. Of those that have ended, only the latest are listed.")
	for _, state := range joblist.States() {
		p.sample("jobs", counts[state], label("state", string(state)))
	}
}
