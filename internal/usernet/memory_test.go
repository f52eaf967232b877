package usernet

import (
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"cocoon-macos/internal/size"
)

func TestMemoryPastTheLimitIsNoticed(t *testing.T) {
	const limit = 256 * size.MiB
	var exceeded atomic.Bool
	watchMemory(limit, func() { exceeded.Store(true) })
	for range 5 {
		runtime.GC()
	}
	if exceeded.Load() {
		t.Fatal("the limit was passed with nothing held")
	}
	held := make([]byte, limit)
	for deadline := time.Now().Add(patience); !exceeded.Load(); runtime.GC() {
		if time.Now().After(deadline) {
			t.Fatal("the limit was passed unnoticed")
		}
	}
	runtime.KeepAlive(held)
}
