package faults

import (
	"os"
	"path/filepath"
	"slices"

	"cocoon-macos/internal/egress"
	"cocoon-macos/internal/state"
	"cocoon-macos/internal/supervisor"
	"cocoon-macos/internal/vm/spec"
	"cocoon-macos/test/harness"
)

// stage is the model of one change that a command makes all at once.
type stage func(*world)

// scenario is one command in a populated lab.
type scenario struct {
	name    string
	prepare func(*lab) // once; it leaves no VM running
	from    spec.State // of "a" before the command; stopped if empty
	started string     // another VM that runs before the command
	command string
	// stages are what the command does, in order. A kill may leave only some first ones done.
	stages []stage
	code   int // its exit code
	// refusal is its exit code once its first stage is done, if it cannot do that twice.
	refusal      int
	refusesAfter int // that many stages, if not one
	// sameBoot lists the VMs that must end up with the RAM that "a" had before.
	sameBoot []string
	newBoot  bool   // "a" must end up running without that RAM
	together string // see tracer
}

func power(name string, s spec.State) stage {
	return func(w *world) {
		if m := w.VMs[name]; m != nil {
			m.State = s
		}
	}
}

func together(stages ...stage) stage {
	return func(w *world) {
		for _, apply := range stages {
			apply(w)
		}
	}
}

func create(disk content) stage {
	return func(w *world) {
		w.VMs["c"] = &machine{State: spec.Stopped, CPUs: 2, Storage: 16 << 20, Password: "cocoon", DataDisk: true, Disks: disks{system: disk}}
	}
}

func dropDataDisk(w *world) { w.VMs["c"].DataDisk = false }

func clone(tag string, s spec.State) stage {
	return func(w *world) {
		c := *w.VMs["a"]
		if tag != "" {
			c.Disks = c.Snapshots[tag]
		}
		c.State = s
		c.Snapshots = nil
		w.VMs["c"] = &c
	}
}

func remove(name string) stage                 { return func(w *world) { delete(w.VMs, name) } }
func addImage(name string, disk content) stage { return func(w *world) { w.Images[name] = disk } }
func commit(name string) stage {
	return func(w *world) { w.Images[name] = w.VMs["a"].Disks[system] }
}

func takeSnapshot(w *world)   { w.VMs["a"].Snapshots["s3"] = w.VMs["a"].Disks }
func deleteSnapshot(w *world) { delete(w.VMs["a"].Snapshots, "s2") }
func restore(w *world)        { w.VMs["a"].Disks, w.VMs["a"].State = w.VMs["a"].Snapshots["s1"], spec.Stopped }

func commands(lines ...string) func(*lab) { return func(l *lab) { l.do(lines...) } }

// deepen leaves "a" with layers to merge both beneath a snapshot and beneath its top.
func deepen(l *lab) {
	l.do("vm snapshot a --tag kept")
	l.write("a", 4, system)
	l.do("vm snapshot a --tag s4")
	l.write("a", 5, system)
	l.do("vm snapshot a --delete --tag s2", "vm snapshot a --delete --tag s4", "vm set a --storage 32M")
}

// litter leaves one of each kind of garbage.
func litter(l *lab) {
	l.do("vm create --name gone --opencore {kit}/loader" + tiny + "{kit}/other.qcow2")
	harness.Check(l.TB, os.Remove(l.store.Dir.Machine("gone").Path(state.Record)))
	for _, path := range []string{"leases/dead", "leases/dead.d/scratch", "partial/paused/data", "images/.tmp-1", "machines/a/.tmp-2", "locks/vm-gone"} {
		harness.Check(l.TB, os.MkdirAll(filepath.Dir(filepath.Join(l.Dir, path)), 0o700))
		harness.Check(l.TB, os.WriteFile(filepath.Join(l.Dir, path), nil, 0o600))
	}
}

// runWithoutDataDisks makes a VM that a warm image can hold.
const runWithoutDataDisks = "vm run --name w --cpus 2 --memory 128 --suspendable --ovmf-code {kit}/code.fd --ovmf-vars {kit}/vars.fd base"

// Exit codes.
const (
	notFound  = 3
	conflict  = 4
	jobFailed = 125
)

func scenarioNamed(k *kit, name string) scenario {
	all := scenarios(k)
	return all[slices.IndexFunc(all, func(s scenario) bool { return s.name == name })]
}

func scenarios(k *kit) []scenario {
	a, both := []string{"a"}, []string{"a", "c"}
	run, stop := power("a", spec.Running), power("a", spec.Stopped)
	return append([]scenario{
		{name: "create", command: "vm create --name c" + tiny + "base", stages: []stage{create(baseContent)}, refusal: conflict},
		{
			name: "create-from-files", command: "vm create --name c --opencore {kit}/loader" + tiny + "{kit}/other.raw",
			stages: []stage{create(otherContent)}, refusal: conflict,
		},
		{
			name: "run", prepare: commands("firmware install --from {kit}/loader"), command: "vm run --name c --opencore {kit}/loader --ssh-port auto" + tiny + "base",
			stages: []stage{together(create(baseContent), power("c", spec.Running))}, refusal: conflict,
		},
		{name: "job", command: "vm run --rm --name c --wait-timeout 50ms" + tiny + "base -- true", code: jobFailed},
		{
			name: "job-kept", command: "vm run --rm --keep-on-failure --name c --wait-timeout 50ms" + tiny + "base -- true",
			stages: []stage{together(create(baseContent), power("c", spec.Running))}, code: jobFailed, refusal: jobFailed,
		},
		{name: "start", command: "vm start a", stages: []stage{run}},
		{name: "start-and-supervisor", command: "vm start a", stages: []stage{run}, together: supervisor.Command},
		{name: "stop", from: spec.Running, command: "vm stop a --timeout 50ms", stages: []stage{stop}},
		{name: "stop-force", from: spec.Running, command: "vm stop a --force", stages: []stage{stop}},
		{name: "stop-force-suspended", from: spec.Suspended, command: "vm stop a --force", stages: []stage{stop}},
		{name: "restart", from: spec.Running, command: "vm restart a --timeout 50ms", stages: []stage{stop, run}, newBoot: true},
		{name: "restart-force", from: spec.Running, command: "vm restart a --force", stages: []stage{stop, run}, newBoot: true},
		{name: "restart-suspended", from: spec.Suspended, command: "vm restart a --force", stages: []stage{stop, run}, newBoot: true},
		{name: "prune", command: "vm prune --force", stages: []stage{remove("a"), remove("b")}},
		{name: "prune-beside-running", from: spec.Running, command: "vm prune --force", stages: []stage{remove("b")}, sameBoot: a},
		{name: "rm", command: "vm rm a", stages: []stage{remove("a")}},
		{name: "rm-running", from: spec.Running, command: "vm rm a", stages: []stage{remove("a")}},
		{name: "snapshot", command: "vm snapshot a --tag s3", stages: []stage{takeSnapshot}, refusal: conflict},
		{name: "snapshot-running", from: spec.Running, command: "vm snapshot a --tag s3", stages: []stage{takeSnapshot}, refusal: conflict, sameBoot: a},
		{name: "snapshot-suspended", from: spec.Suspended, command: "vm snapshot a --tag s3", stages: []stage{takeSnapshot}, refusal: conflict, sameBoot: a},
		{
			name: "snapshot-delete", prepare: commands("vm restore a --tag s1"), command: "vm snapshot a --delete --tag s2",
			stages: []stage{deleteSnapshot}, refusal: notFound,
		},
		{
			name: "snapshot-delete-running", from: spec.Running, command: "vm snapshot a --delete --tag s2",
			stages: []stage{deleteSnapshot}, refusal: notFound, sameBoot: a,
		},
		{name: "restore", command: "vm restore a --tag s1", stages: []stage{restore}},
		{name: "restore-running", from: spec.Running, command: "vm restore a --tag s1 --force", stages: []stage{together(restore, run)}},
		{name: "restore-suspended", from: spec.Suspended, command: "vm restore a --tag s1 --force", stages: []stage{restore}},
		{name: "clone", command: "vm clone a --name c", stages: []stage{clone("", spec.Stopped)}, refusal: conflict},
		{name: "clone-identity", command: "vm clone a --name c --keep-identity", stages: []stage{clone("", spec.Stopped)}, refusal: conflict},
		{name: "clone-snapshot", command: "vm clone a --name c --tag s2", stages: []stage{clone("s2", spec.Stopped)}, refusal: conflict},
		{name: "clone-running", from: spec.Running, command: "vm clone a --name c", stages: []stage{clone("", spec.Stopped)}, refusal: conflict, sameBoot: a},
		{name: "clone-warm", from: spec.Suspended, command: "vm clone a --name c --warm", stages: []stage{clone("", spec.Suspended)}, refusal: conflict, sameBoot: both},
		{
			name: "clone-warm-start", from: spec.Suspended, command: "vm clone a --name c --warm --start",
			stages: []stage{clone("", spec.Running)}, refusal: conflict, sameBoot: both,
		},
		{name: "set", command: "vm set a --cpus 4 --storage 32M --ssh-password new", stages: []stage{
			func(w *world) {
				a := w.VMs["a"]
				a.CPUs = 4
				a.Storage = 32 << 20
				a.Password = "new"
			},
		}},
		{name: "set-running", from: spec.Running, command: "vm set a --ssh-password new", stages: []stage{func(w *world) { w.VMs["a"].Password = "new" }}, sameBoot: a},
		{name: "set-network", from: spec.Running, command: "vm set a --egress public --publish auto:80", sameBoot: a, stages: []stage{
			func(w *world) {
				w.VMs["a"].Egress = egress.Public
				w.VMs["a"].Ports = 1
			},
		}},
		{name: "compact", prepare: deepen, command: "vm compact a"},
		{name: "commit", command: "vm commit a base", stages: []stage{commit("base:latest")}},
		{name: "commit-running", from: spec.Running, command: "vm commit a new", stages: []stage{commit("new:latest")}, sameBoot: a},
		{
			name: "commit-warm", prepare: commands(runWithoutDataDisks, "vm suspend w"), command: "vm commit w new --warm",
			stages: []stage{addImage("new:latest", baseContent)},
		},
		{
			name: "run-warm", prepare: commands(runWithoutDataDisks, "vm suspend w", "vm commit w new --warm", "vm rm w"), command: "vm run --name c --warm new",
			stages: []stage{together(create(baseContent), dropDataDisk, power("c", spec.Running))}, refusal: conflict,
		},
		{name: "export", command: "vm export a {registry}/{unique}:v1 --local-name new", stages: []stage{commit("new:latest")}},
		{name: "export-running", from: spec.Running, command: "vm export a {registry}/{unique}:v1", sameBoot: a},
		{name: "suspend", from: spec.Running, command: "vm suspend a", stages: []stage{power("a", spec.Suspended)}, sameBoot: a},
		{name: "resume", from: spec.Suspended, command: "vm start a", stages: []stage{run}, sameBoot: a},
		{name: "resume-and-supervisor", from: spec.Suspended, command: "vm start a", stages: []stage{run}, sameBoot: a, together: supervisor.Command},
		{
			name: "resume-warm", prepare: commands("vm start a", "vm suspend a", "vm clone a --name c --warm"), from: spec.Suspended,
			command: "vm start c", stages: []stage{power("c", spec.Running)}, sameBoot: both,
		},
		{name: "gc", prepare: litter, from: spec.Running, command: "gc", sameBoot: a},
	}, slices.Concat(storeScenarios(k), recoveryScenarios(), capacityScenarios(), gitlabScenarios(), mountScenarios(), lazyScenarios(k))...)
}

func storeScenarios(k *kit) []scenario {
	other := commands("image import {kit}/other.qcow2 other")
	login := "login {private} --username user --password " + registryPassword
	return []scenario{
		{name: "import", command: "image import {kit}/other.qcow2 base", stages: []stage{addImage("base:latest", otherContent)}},
		{name: "import-raw", command: "image import {kit}/other.raw other", stages: []stage{addImage("other:latest", otherContent)}},
		{name: "pull", command: "image pull {layered}", stages: []stage{addImage(k.fill("{layered}"), layeredContent())}},
		{name: "pull-url", command: "image pull {url}", stages: []stage{addImage(k.fill("{url}"), otherContent)}},
		{name: "tag", prepare: other, command: "image tag base other", stages: []stage{addImage("other:latest", baseContent)}},
		{name: "image-rm", prepare: other, command: "image rm base other", stages: []stage{
			func(w *world) { delete(w.Images, "base:latest") },
			func(w *world) { delete(w.Images, "other:latest") },
		}},
		{
			name: "firmware-install", prepare: commands("firmware install --from {kit}/loader"), command: "firmware install --from {kit}/loader2",
			stages: []stage{func(w *world) { w.Loader = "loader2" }},
		},
		{name: "login", command: login, stages: []stage{func(w *world) { w.LoggedIn = true }}},
		{name: "logout", prepare: commands(login), command: "logout {private}", stages: []stage{func(w *world) { w.LoggedIn = false }}},
		{name: "save", command: "image save base {home}/saved.qcow2"},
		{name: "push", prepare: commands("image tag base {registry}/pushed:v1"), command: "image push {registry}/pushed:v1"},
	}
}
