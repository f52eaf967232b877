package capacity

import (
	"errors"
	"testing"
)

func TestAdmission(t *testing.T) {
	for _, test := range []struct {
		name      string
		running   map[string]int64
		memoryMiB int64
		want      error
		permanent bool
	}{
		{"it fits exactly", map[string]int64{"a": 600}, 400, nil, false},
		{"memory is short", map[string]int64{"a": 600}, 401, ShortageError{Memory, 401, 400, 1000}, false},
		{"the places are taken", map[string]int64{"a": 600, "b": 400}, 0, ShortageError{VMs, 1, 0, 2}, false},
		{"its own reservation is replaced", map[string]int64{"a": 400, "new": 600}, 600, nil, false},
		{"an adopted VM exceeds the limit", map[string]int64{"a": 1500}, 1, ShortageError{Memory, 1, 0, 1000}, false},
		{"it can never fit", map[string]int64{"a": 1, "b": 1}, 1001, ShortageError{Memory, 1001, 998, 1000}, true},
	} {
		pool := NewPool(Limits{VMs: 2, MemoryMiB: 1000})
		for owner, memoryMiB := range test.running {
			pool.Adopt(owner, memoryMiB)
		}
		err := pool.Reserve("new", test.memoryMiB)
		shortage, _ := errors.AsType[ShortageError](err)
		if !errors.Is(err, test.want) || shortage.Permanent() != test.permanent {
			t.Errorf("%s: got %#v, want %#v", test.name, err, test.want)
		}
	}
}

func TestAReservationLastsUntilItIsReleased(t *testing.T) {
	pool := NewPool(Limits{VMs: 2, MemoryMiB: 1000})
	if err := pool.Reserve("first", 600); err != nil {
		t.Fatal(err)
	}
	if pool.Reserve("refused", 401) == nil {
		t.Error("reserved memory was given out again")
	}
	pool.Release("first")
	if err := pool.Reserve("whole", 1000); err != nil {
		t.Errorf("a released or refused reservation still counts: %v", err)
	}
}
