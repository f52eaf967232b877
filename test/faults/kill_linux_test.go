package faults

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/signal"
	"regexp"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"cocoon-macos/internal/supervisor"
	"cocoon-macos/internal/vm/spec"
)

var (
	kills = flag.Int("kills", 64, "how many commands TestKills kills; at least one for each scenario")
	seed  = flag.Uint64("seed", 1, "the seed of every random choice")
	only  = flag.String("scenarios", "", "have TestKills kill only in the scenarios that match")
)

// The slots that are written in a trial. The lower ones are filled beforehand.
const (
	slotBefore = slots - 3 + iota
	slotAfterKill
	slotAfterRepeat
)

// experiment is a scenario that is ready to be tried any number of times.
type experiment struct {
	scenario
	template *lab
	before   *world
	stamp    uint64 // in the saved RAM of "a"
	steps    int    // of one run that was not killed
}

func prepare(t *testing.T, s scenario, populated *lab) *experiment {
	t.Helper()
	e := &experiment{scenario: s, template: populated}
	if s.prepare != nil || s.from == spec.Suspended {
		l := newLab(t, populated.kit)
		l.copyFrom(populated)
		e.template = l
		if s.prepare != nil {
			s.prepare(l)
		}
		if s.from == spec.Suspended {
			l.do("vm start a")
			e.stamp = l.stamp("a")
			l.do("vm suspend a")
		}
	}
	e.before = e.template.observe()
	return e
}

// begin puts an empty lab in the scenario's first state, and returns the model of that.
func (e *experiment) begin(l *lab) (model *world, stamp uint64) {
	l.TB.Helper()
	model, stamp = e.before.clone(), e.stamp
	l.Binary = e.template.Binary
	l.copyFrom(e.template)
	if e.from == spec.Running {
		l.do("vm start a")
		stamp = l.stamp("a")
		l.write("a", slotBefore, system)
		model.VMs["a"].State = spec.Running
		model.VMs["a"].Disks[system][slotBefore] = pattern("a", system, slotBefore)
	}
	if e.started != "" {
		l.do("vm start " + e.started)
		model.VMs[e.started].State = spec.Running
	}
	return model, stamp
}

// stagesOf returns the worlds that a command may leave: model, and that after each stage.
func stagesOf(model *world, stages ...stage) []*world {
	choices := []*world{model}
	for _, apply := range stages {
		choices = append(choices, choices[len(choices)-1].clone())
		apply(choices[len(choices)-1])
	}
	return choices
}

func (e *experiment) checkRAM(l *lab, stamp uint64) {
	l.TB.Helper()
	if e.newBoot && l.stamp("a") == stamp {
		l.TB.Error(`vm "a" has not booted again`)
	}
	for _, name := range e.sameBoot {
		l.do("vm start " + name)
		if l.stamp(name) != stamp {
			l.TB.Errorf("vm %q has lost its RAM", name)
		}
	}
}

// try runs the command, kills it before a step (0 for never), and checks every promise.
func (e *experiment) try(tb testing.TB, killAt int) *tracer {
	tb.Helper()
	l := newLab(tb, e.template.kit)
	model, stamp := e.begin(l)
	args := l.args(e.command)
	tr := &tracer{killAt: killAt, together: e.together}
	l.trace(tr, e.code, args)
	if e.together == supervisor.Command {
		l.do("gc") // nobody else is left to finish the command's work
	}
	l.awaitRest()

	choices := stagesOf(model, e.stages...)
	for _, choice := range choices {
		choice.scribble(slotAfterKill)
	}
	l.scribble(slotAfterKill)
	done := l.expect("after the kill", choices...)
	// A restart ends in the world that it began in, so worlds are compared and not their numbers.
	if !tr.killed() && choices[done].String() != choices[len(e.stages)].String() {
		tb.Fatalf("the command ended by itself after %d of its %d stages", done, len(e.stages))
	}
	// Each of these clears up a little, so each gets its turn to be the first to meet the mess.
	model = choices[done]
	checks := []func(){
		func() { l.do("verify") },
		func() { l.do("gc"); l.checkNoGarbage() },
		func() { e.repeat(l, args, model, done) },
	}
	for i := range checks {
		checks[(killAt+i)%len(checks)]()
	}
	l.scribble(slotAfterRepeat)
	l.expect("in the end", model.scribble(slotAfterRepeat))
	e.checkRAM(l, stamp)
	return tr
}

// repeat runs the command again, after done of its stages, and brings the model up to date.
func (e *experiment) repeat(l *lab, args []string, model *world, done int) {
	l.TB.Helper()
	want, stages := e.code, e.stages
	if done >= max(1, e.refusesAfter) && e.refusal != 0 {
		want, stages = e.refusal, nil
	}
	if result := l.Run(args...); result.Code != want {
		l.TB.Fatalf("the repeated command exited with %d, not %d: %s", result.Code, want, result.Stderr)
	}
	for _, apply := range stages {
		apply(model)
	}
	l.awaitRest()
}

// inParallel calls work with 0, 1, 2 and so on, from a goroutine for each CPU, until it says no more.
func inParallel(work func(i int) (more bool)) {
	var next atomic.Int64
	var workers sync.WaitGroup
	for range runtime.GOMAXPROCS(0) {
		workers.Go(func() {
			for more := true; more; {
				more = work(int(next.Add(1) - 1))
			}
		})
	}
	workers.Wait()
}

type point struct {
	*experiment
	step int
}

// plan lists every step of every experiment in a random order, which begins with one of each.
func plan(experiments []*experiment) []point {
	random := rand.New(rand.NewPCG(*seed, 0))
	var first, rest []point
	for _, e := range experiments {
		steps := random.Perm(e.steps)
		first = append(first, point{e, steps[0] + 1})
		for _, step := range steps[1:] {
			rest = append(rest, point{e, step + 1})
		}
	}
	random.Shuffle(len(rest), func(i, j int) { rest[i], rest[j] = rest[j], rest[i] })
	return append(first, rest...)
}

// TestKills kills the real binary before a step of a command. It takes a sample of all
// the steps, or with enough -kills goes through them all, again and again.
func TestKills(t *testing.T) {
	began, populated := time.Now(), newLab(t, newKit(t).serve(t))
	populated.populate()
	var experiments []*experiment
	for _, s := range scenarios(populated.kit) {
		if regexp.MustCompile(*only).MatchString(s.name) {
			experiments = append(experiments, prepare(t, s, populated))
		}
	}
	inParallel(func(i int) bool {
		if i < len(experiments) {
			e := experiments[i]
			t.Run(e.name+"/unharmed", func(t *testing.T) { e.steps = len(e.try(t, 0).steps) })
		}
		return i < len(experiments)
	})
	if i := slices.IndexFunc(experiments, func(e *experiment) bool { return e.steps == 0 }); i >= 0 || len(experiments) == 0 {
		t.Fatal("not every scenario has run unharmed; choose scenarios with -scenarios, not -run")
	}
	const maxFailures = 20
	points := plan(experiments)
	interrupted, stop := signal.NotifyContext(t.Context(), os.Interrupt) // leaves no VM running
	defer stop()
	wanted := int64(max(*kills, len(experiments)))
	var begun, killed, failed atomic.Int64
	inParallel(func(i int) bool {
		if begun.Add(1) > wanted || interrupted.Err() != nil {
			return false
		}
		p := points[i%len(points)]
		passed := t.Run(fmt.Sprintf("%s/%d", p.name, p.step), func(t *testing.T) {
			if p.try(t, p.step).killed() {
				killed.Add(1)
			} else {
				begun.Add(-1) // polling makes the number of steps vary
			}
		})
		return passed || failed.Add(1) < maxFailures
	})
	took := time.Since(began).Round(time.Second)
	t.Logf("%d kills among the %d steps of %d scenarios, with seed %d, in %s", killed.Load(), len(points), len(experiments), *seed, took)
	if killed.Load() < wanted {
		t.Errorf("that is fewer than %d", wanted)
	}
}
