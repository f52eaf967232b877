package process

import (
	"os"
	"strconv"
	"strings"
	"time"
)

// clockTick is the unit of the times in /proc, which is the same on every kernel.
const clockTick = 10 * time.Millisecond

// Usage is what a process takes of the host.
type Usage struct {
	CPU    time.Duration // of all its threads, since it started
	Memory int64         // resident bytes, huge pages included
}

// Usage fails if the process has ended.
func (id ID) Usage() (Usage, error) {
	cpu, err := cpuTime(id.PID)
	if err != nil {
		return Usage{}, err
	}
	memory, err := residentMemory(id.PID)
	if err != nil {
		return Usage{}, err
	}
	if !id.Alive() { // the figures may be those of a later process with its pid
		return Usage{}, os.ErrProcessDone
	}
	return Usage{CPU: cpu, Memory: memory}, nil
}

func cpuTime(pid int) (total time.Duration, err error) {
	fields, err := statFields(pid)
	if err != nil {
		return 0, err
	}
	for _, field := range []int{userTimeField, systemTimeField} {
		ticks, err := strconv.ParseInt(fields[field], 10, 64)
		if err != nil {
			return 0, err
		}
		total += time.Duration(ticks) * clockTick
	}
	return total, nil
}

func residentMemory(pid int) (total int64, err error) {
	status, err := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/status")
	if err != nil {
		return 0, err
	}
	for line := range strings.Lines(string(status)) {
		name, value, _ := strings.Cut(line, ":")
		if name != "VmRSS" && name != "HugetlbPages" {
			continue
		}
		kib, err := strconv.ParseInt(strings.TrimSpace(strings.TrimSuffix(value, "kB\n")), 10, 64)
		if err != nil {
			return 0, err
		}
		total += kib << 10
	}
	return total, nil
}
