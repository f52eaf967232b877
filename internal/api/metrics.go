package api

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"cocoon-macos/internal/size"
	"cocoon-macos/internal/vm/spec"
)

// metrics counts the finished requests. Prometheus's own client is not used, since every
// command and every supervisor would pay for its start-up and its memory.
type metrics struct {
	mu       sync.Mutex
	requests map[outcome]totals
}

type outcome struct {
	operation string
	status    int
}

type totals struct {
	count int64
	time  time.Duration
}

func newMetrics() *metrics { return &metrics{requests: map[outcome]totals{}} }

func (m *metrics) count(operation string, status int, took time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	key := outcome{operation, status}
	total := m.requests[key]
	total.count++
	total.time += took
	m.requests[key] = total
}

// exposition builds a response in Prometheus's text format.
type exposition struct{ bytes.Buffer }

func (p *exposition) family(name, kind, help string) {
	fmt.Fprintf(p, "# HELP cocoon_macos_%[1]s %[3]s\n# TYPE cocoon_macos_%[1]s %[2]s\n", name, kind, help)
}

func (p *exposition) sample(name string, value float64, labels ...string) {
	p.WriteString("cocoon_macos_" + name)
	if len(labels) > 0 {
		p.WriteString("{" + strings.Join(labels, ",") + "}")
	}
	p.WriteString(" " + strconv.FormatFloat(value, 'f', -1, 64) + "\n")
}

func (p *exposition) gauge(name, help string, value int64, labels ...string) {
	p.family(name, "gauge", help)
	p.sample(name, float64(value), labels...)
}

func label(name, value string) string {
	return name + `="` + strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`).Replace(value) + `"`
}

func (s *Server) scrape(c *call, _ none) error {
	vms, err := s.engine.List(c.ctx)
	if err != nil {
		return err
	}
	images, err := s.engine.ListImages(c.ctx)
	if err != nil {
		return err
	}
	free, err := s.engine.FreeSpace()
	if err != nil {
		return err
	}
	jobs, err := s.engine.Jobs()
	if err != nil {
		return err
	}
	var p exposition
	p.gauge("build_info", "The server's version.", 1, label("version", s.config.Version))
	p.vms(vms)
	p.stats(s.engine.Counters(c.ctx, vms))
	p.jobs(jobs)
	if occupancy, err := s.engine.Capacity(); err == nil { // damaged limits must not hide the other metrics
		p.capacity(occupancy)
	}
	p.gauge("images", "Image names.", int64(len(images)))
	p.gauge("state_free_bytes", "Room left on the state directory's file system.", free)
	p.gauge("http_requests_in_flight", "Requests under way, streams included.", int64(len(s.requests)))
	p.gauge("http_open_streams", "Open streams, uploads and WebSockets.", int64(len(s.streams)))
	p.requests(s.metrics)
	return c.writeBody(p.Bytes())
}

func (p *exposition) vms(vms []spec.Status) {
	counts := map[spec.State]float64{}
	var cpus, memory int64
	for _, info := range vms {
		counts[info.State]++
		if info.PID != 0 {
			cpus += int64(info.CPUs)
			memory += info.MemoryMiB() * size.MiB
		}
	}
	p.family("vms", "gauge", "VMs in each state.")
	for _, state := range vmStates() {
		p.sample("vms", counts[state], label("state", string(state)))
	}
	p.gauge("running_cpus", "CPUs of the VMs that run.", cpus)
	p.gauge("running_memory_bytes", "Memory of the VMs that run.", memory)
}

func vmStates() []spec.State {
	return []spec.State{spec.Running, spec.Stopped, spec.Paused, spec.Suspended, spec.Broken}
}

func (p *exposition) requests(m *metrics) {
	const name = "http_request_duration_seconds"
	p.family(name, "summary", "Finished requests and the time that they took.")
	m.mu.Lock()
	defer m.mu.Unlock()
	outcomes := slices.SortedFunc(maps.Keys(m.requests), func(a, b outcome) int {
		return cmp.Or(cmp.Compare(a.operation, b.operation), cmp.Compare(a.status, b.status))
	})
	for _, key := range outcomes {
		labels := []string{label("operation", key.operation), label("code", strconv.Itoa(key.status))}
		p.sample(name+"_sum", m.requests[key].time.Seconds(), labels...)
		p.sample(name+"_count", float64(m.requests[key].count), labels...)
	}
}
