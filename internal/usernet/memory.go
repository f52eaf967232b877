package usernet

import (
	"runtime"
	"runtime/metrics"

	"cocoon-macos/internal/size"
)

const (
	// memoryTarget makes the collector work harder, rather than let a flood's garbage pile up.
	memoryTarget = 64 * size.MiB
	// maxLiveMemory ends the process, which then starts again. Buffers are counted in bytes, and a guest
	// that crafts tiny segments can make each byte cost a thousand.
	maxLiveMemory = 192 * size.MiB
)

// watchMemory calls exceeded after the first collection that leaves more than limit. It needs no timer.
func watchMemory(limit int64, exceeded func()) {
	type garbage [64]byte // large enough to be collected by itself
	runtime.AddCleanup(new(garbage), func(struct{}) {
		live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
		metrics.Read(live)
		if live[0].Value.Uint64() > uint64(limit) {
			exceeded()
			return
		}
		watchMemory(limit, exceeded)
	}, struct{}{})
}
