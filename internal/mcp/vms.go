package mcp

import (
	"context"
	"crypto/rand"
	"fmt"
	"strings"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"cocoon-macos/internal/egress"
	"cocoon-macos/internal/engine"
	"cocoon-macos/internal/event"
	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/vm/access"
	"cocoon-macos/internal/vm/provision"
	"cocoon-macos/internal/vm/spec"
)

const (
	// defaultBootWait ends before the minute after which many clients cancel a call.
	defaultBootWait = 45 * time.Second
	maxBootWait     = spec.DefaultWaitTimeout
	// maxSnapshotsShown bounds the description of a VM, which may have a thousand.
	maxSnapshotsShown = 50
)

// bootWait is the part of a tool's input that says how long to wait for a guest.
type bootWait struct {
	Wait *float64 `json:"wait,omitempty" jsonschema:"Seconds to wait until the guest takes commands: 45 by default, at most 1800, 0 not to wait. After that it boots on, and ready is false. The exception is vm_create of an image that resumes rather than boots: it waits at least 45, and then fails and leaves no VM."`
}

func (b bootWait) limit() (time.Duration, error) {
	return seconds("wait", b.Wait, defaultBootWait, maxBootWait)
}

type createInput struct {
	Image string `json:"image,omitempty" jsonschema:"One of the images that vm_list shows. May be left out if there is only one."`
	bootWait
}

type startInput struct {
	target
	bootWait
}

type removeInput struct {
	VM string `json:"vm" jsonschema:"The name of a VM that you have created."`
}

// vmView is what the agent is told about a VM. It has nothing of the host's.
type vmView struct {
	Name           string      `json:"name"`
	State          spec.State  `json:"state"`
	Ready          *bool       `json:"ready,omitempty"` // it takes commands; only from a tool that starts it
	Temporary      bool        `json:"temporary"`       // the agent has made it
	Image          string      `json:"image,omitempty"`
	CPUs           int         `json:"cpus"`
	MemoryMiB      int64       `json:"memory_mib"`
	Egress         egress.Mode `json:"egress"`
	Snapshots      []string    `json:"snapshots"` // oldest first
	OlderSnapshots int         `json:"older_snapshots_left_out,omitempty"`
}

type listing struct {
	VMs    []vmView `json:"vms"`
	Images []string `json:"images"`
	MaxVMs int      `json:"max_temporary_vms,omitempty"`
}

func (s *server) addVMTools(protocol *sdk.Server) {
	addTool(s, protocol, &sdk.Tool{
		Name: "vm_list", Annotations: reads(),
		Description: "List the VMs that you can use, with their states and snapshots, and the images that you can create VMs from.",
	}, s.list)
	addTool(s, protocol, &sdk.Tool{
		Name: "vm_start", Annotations: adds(),
		Description: "Start a VM that is stopped or suspended, and wait until it takes commands. For a VM that is booting, only wait.",
	}, s.start)
	if len(s.sources) == 0 {
		return
	}
	addTool(s, protocol, &sdk.Tool{
		Name: "vm_create", Annotations: adds(),
		Description: fmt.Sprintf("Create a fresh, temporary VM and start it. Returns its name. You can have %d at a time. "+
			"If the host is full, it waits for a place. The images are: %s.", s.config.MaxVMs, strings.Join(s.sources.names(), ", ")),
	}, s.create)
	addTool(s, protocol, &sdk.Tool{
		Name: "vm_remove", Annotations: destroys(),
		Description: "Remove a VM that you have created, with its disk and its snapshots.",
	}, s.remove)
}

func (s *server) view(ctx context.Context, m *machine) (vmView, error) {
	vm, err := s.reach.inspect(ctx, m)
	older := max(0, len(vm.Snapshots)-maxSnapshotsShown)
	return vmView{
		Name: m.name, State: vm.State, Temporary: m.own(), Image: m.image, CPUs: vm.CPUs, MemoryMiB: vm.MemoryMiB(), Egress: vm.Egress,
		Snapshots: append([]string{}, vm.Snapshots[older:]...), OlderSnapshots: older,
	}, err
}

func (s *server) list(ctx context.Context, _ struct{}) (reply, error) {
	s.reach.forgetGone(ctx)
	all := listing{VMs: []vmView{}, Images: s.sources.names()}
	if len(s.sources) > 0 {
		all.MaxVMs = s.config.MaxVMs
	}
	for _, m := range s.reach.all() {
		vm, err := s.view(ctx, m)
		if fault.KindOf(err) == fault.NotFound { // another call has just removed it
			continue
		}
		if err != nil {
			return nil, err
		}
		all.VMs = append(all.VMs, vm)
	}
	return jsonReply(all)
}

func (s *server) create(ctx context.Context, in createInput) (reply, error) {
	limit, err := in.limit()
	if err != nil {
		return nil, err
	}
	from, err := s.sources.choose(in.Image)
	if err != nil {
		return nil, err
	}
	// The agent picks no name, since a clash would tell it of a VM out of its reach.
	name := "mcp-" + strings.ToLower(rand.Text()[:8])
	template := s.config.Template
	// A guest that resumes needs a login to get its own clock and entropy, so it cannot be left to go on by itself.
	template.WaitTimeout = max(limit, defaultBootWait)
	request, start := s.sources.request(from, template, name)
	m, err := s.reach.add(ctx, name, from.String(), func() (*provision.Instance, error) {
		return s.engine.StartTemporary(engine.Expecting(ctx, from.Warm, from.vmid), request, s.queued(start))
	})
	if err != nil {
		return nil, err
	}
	described, err := s.awaitBoot(ctx, m, limit)
	if ctx.Err() != nil { // the agent never learns its name
		s.reach.giveUp(ctx, m)
	}
	return described, err
}

func (s *server) queued(start spec.Start) spec.Start {
	start.Queue = true
	start.QueueTimeout = s.config.QueueTimeout
	return start
}

func (s *server) start(ctx context.Context, in startInput) (reply, error) {
	limit, err := in.limit()
	if err != nil {
		return nil, err
	}
	m, ctx, err := s.reach.find(ctx, in.VM)
	if err != nil {
		return nil, err
	}
	return s.startAndAwait(ctx, m, limit)
}

func (s *server) startAndAwait(ctx context.Context, m *machine, limit time.Duration) (reply, error) {
	if _, err := s.engine.Start(ctx, m.name, s.queued(spec.Start{})); err != nil {
		return nil, err
	}
	return s.awaitBoot(ctx, m, limit)
}

// awaitBoot describes a VM once it takes commands, or after limit. A VM whose boot has failed stays, for a look at its screen.
func (s *server) awaitBoot(ctx context.Context, m *machine, limit time.Duration) (reply, error) {
	var ready *bool
	var failure error
	if limit > 0 {
		failure = s.reach.whileRunning(ctx, m.name, func(ctx context.Context, m *machine) error {
			return s.engine.Wait(ctx, m.name, access.WaitOptions{For: access.ForSSH, Timeout: limit})
		})
		ready = new(failure == nil)
	}
	if fault.KindOf(failure) == fault.Timeout {
		event.Noticef(ctx, "%v; vm_start waits on, and computer shows its screen meanwhile", failure)
		failure = nil
	}
	vm, err := s.view(ctx, m)
	if err != nil {
		return nil, err
	}
	vm.Ready = ready
	described, err := jsonReply(vm)
	if err != nil {
		return nil, err
	}
	return described, failure
}

func (s *server) remove(ctx context.Context, in removeInput) (reply, error) {
	name := strings.TrimSpace(in.VM)
	if name == "" {
		return nil, fault.Invalid.Errorf("give `vm`, the name of the VM to remove")
	}
	m, err := s.reach.lookUp(name)
	if err != nil {
		return nil, err
	}
	if !m.own() {
		return nil, fault.Invalid.Errorf("vm %q is the operator's; you can remove only the VMs that you have created", m.name)
	}
	if !s.reach.giveUp(ctx, m) {
		return nil, fmt.Errorf("vm %q could not be removed yet, and counts towards your limit until it is gone; if that lasts, tell the operator", m.name)
	}
	return textReply(fmt.Sprintf("Removed %s.", m.name)), nil
}
