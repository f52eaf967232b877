package github

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

func TestPlan(t *testing.T) {
	now := time.Now()
	var (
		booting  = runnerState{phase: starting, hasVM: true}
		idle     = runnerState{phase: running, hasVM: true, since: now}
		busy     = runnerState{phase: running, hasVM: true, since: now.Add(-5 * time.Hour), busy: true}
		old      = runnerState{phase: running, hasVM: true, since: now.Add(-2 * maxIdleAge)}
		kept     = runnerState{phase: running, hasVM: true, since: now, keepUntil: now.Add(time.Second)}
		retiring = runnerState{phase: running, hasVM: true, since: now, retiring: true}
		reported = runnerState{phase: running, hasVM: true, busy: true, completed: now}
		stuck    = runnerState{phase: running, hasVM: true, busy: true, completed: now.Add(-2 * maxLinger)}
		counted  = runnerState{phase: exited, busy: true, since: now}
		lost     = runnerState{phase: exited, busy: true, since: now.Add(-2 * maxCounted)}
	)
	jobs := func(assigned, minIdle int) demand {
		return demand{assigned: assigned, assignedKnown: true, minIdle: minIdle, max: 3}
	}
	for _, c := range []struct {
		name    string
		demand  demand
		runners []runnerState
		start   int
		retire  []int
	}{
		{"a runner for each job, and the idle ones", jobs(1, 1), nil, 2, nil},
		{"no more than the maximum", jobs(9, 1), []runnerState{busy}, 2, nil},
		{"one that boots counts", jobs(1, 0), []runnerState{booting}, 0, nil},
		{"one that boots goes before an idle one", jobs(0, 1), []runnerState{booting, idle}, 0, []int{0}},
		{"a busy one is never surplus", jobs(0, 0), []runnerState{busy}, 0, nil},
		{"none is surplus before GitHub's first count", demand{max: 3}, []runnerState{idle}, 0, nil},
		{"GitHub is not asked again at once", jobs(0, 0), []runnerState{kept}, 0, nil},
		{"one that is retiring stands for no job", jobs(1, 0), []runnerState{retiring}, 1, nil},
		{"a VM counts until it has gone", jobs(3, 0), []runnerState{retiring, reported, busy}, 0, nil},
		{"a job that is still counted gets no second runner", jobs(1, 0), []runnerState{counted}, 0, nil},
		{"but it takes no place from others", jobs(4, 0), []runnerState{counted}, 3, nil},
		{"and is not awaited for long", jobs(1, 0), []runnerState{lost}, 1, nil},
		{"one runs on after its job was called complete", jobs(0, 0), []runnerState{reported}, 0, nil},
		{"but not for ever", jobs(0, 0), []runnerState{stuck}, 0, []int{0}},
		{"an old idle one is replaced", jobs(0, 1), []runnerState{old}, 1, []int{0}},
		{"a drain keeps only the busy", demand{assigned: 3, minIdle: 1, max: 3, draining: true}, []runnerState{idle, busy, booting}, 0, []int{0, 2}},
	} {
		if start, retire := c.demand.plan(c.runners, now); start != c.start || !slices.Equal(retire, c.retire) {
			t.Errorf("%s: it starts %d and retires %v, not %d and %v", c.name, start, retire, c.start, c.retire)
		}
	}
}

func TestAPlanKeepsToTheMaximumSparesJobsAndSettles(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	coin := func() bool { return random.IntN(2) == 0 }
	now := time.Now()
	for range 20_000 {
		d := demand{assigned: random.IntN(6), assignedKnown: coin(), minIdle: random.IntN(3), max: 2 + random.IntN(3), draining: random.IntN(5) == 0}
		var runners []runnerState
		vms := 0
		for range random.IntN(d.max + 1) {
			r := runnerState{phase: phase(random.IntN(int(ended) + 1)), since: now, retiring: random.IntN(5) == 0}
			r.busy = r.phase != starting && coin()
			r.hasVM = r.phase <= running || coin()
			if r.hasVM {
				vms++
			}
			runners = append(runners, r)
		}
		start, retire := d.plan(runners, now)
		if vms+start > d.max || start > 0 && len(retire) > 0 || slices.ContainsFunc(retire, func(i int) bool { return runners[i].busy }) {
			t.Fatalf("%+v starts %d and retires %v of %+v", d, start, retire, runners)
		}
		for _, i := range retire {
			runners[i].retiring = true
		}
		for range start {
			runners = append(runners, runnerState{phase: starting, hasVM: true})
		}
		if start, retire := d.plan(runners, now); start > 0 || len(retire) > 0 {
			t.Fatalf("%+v goes on to start %d and retire %v of %+v", d, start, retire, runners)
		}
	}
}
