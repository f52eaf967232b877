package supervisor

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/netip"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"cocoon-macos/internal/event"
	"cocoon-macos/internal/lazy"
	"cocoon-macos/internal/logfile"
	"cocoon-macos/internal/mount"
	"cocoon-macos/internal/network"
	"cocoon-macos/internal/process"
	"cocoon-macos/internal/qemu"
	"cocoon-macos/internal/state"
	"cocoon-macos/internal/usernet"
	"cocoon-macos/internal/vocab"
	"cocoon-macos/internal/wait"
)

type supervisor struct {
	plan         Plan
	readSettings ReadSettings
	dir          state.Dir
	folder       state.Machine
	qemu         *QEMU
	watcher      *network.Watcher
	tasks        sync.WaitGroup

	ports       []openPort // in the order of run.Ports
	mounts      map[mount.Mount]*servedMount
	checkMounts wait.Signal // the guest may lack a mount

	fetchers        *lazy.Store
	downloads       []*watchedDownload
	downloadFailure atomic.Pointer[string] // why the VM was stopped

	mu            sync.Mutex
	run           Run
	rules         usernet.Rules
	network       networkProcess
	networkSocket *os.File // nil until this supervisor has started a network process
}

// Main is the supervisor process that Launch starts. It returns when QEMU has
// ended, or with QEMU still running when ctx does.
func Main(ctx context.Context, dir state.Dir, fetchers *lazy.Store, readSettings ReadSettings) error {
	var plan Plan
	if err := json.NewDecoder(os.Stdin).Decode(&plan); err != nil {
		return vocab.Errorf("this command is run by %s, which sends it a plan: %w", vocab.Start, err)
	}
	sockets := make(Sockets, len(plan.Run.all()))
	if plan.Run.VNC.IsValid() {
		sockets = append(sockets, nil)
	}
	process.DropInherited(firstSocketFD + len(sockets))
	for i := range sockets {
		sockets[i] = os.NewFile(uintptr(firstSocketFD+i), "port")
	}
	syscall.Umask(0o077)
	ctx = event.With(ctx, event.Log) // no caller is listening, so warnings go to the log

	s := &supervisor{plan: plan, readSettings: readSettings, fetchers: fetchers, dir: dir, folder: dir.Machine(plan.Name), run: plan.Run}
	s.mounts = map[mount.Mount]*servedMount{}
	s.checkMounts = wait.NewSignal()
	serving, stopServing := context.WithCancel(ctx)
	defer stopServing()
	err := s.start(serving, sockets)
	s.report(err)
	if err != nil {
		return err
	}
	if s.hasUserNetwork() {
		s.tasks.Go(func() { s.keepNetwork(serving) })
		s.tasks.Go(func() { s.keepMounted(serving) })
	}
	if s.watcher != nil {
		s.tasks.Go(func() { s.watchNetwork(serving) })
	}
	s.tasks.Go(func() { logfile.Cap(serving, s.folder.Logs()...) })
	if s.run.IsTraced {
		s.tasks.Go(func() { s.endTraceAtLogin(serving) })
	}
	s.keepDownloads(serving)
	ended := s.watchQEMU(serving)
	stopServing()
	s.tasks.Wait()
	if failure := s.downloadFailure.Load(); failure != nil {
		ended = Ended(Failed, "its image has failed its checks: "+*failure)
	}
	if ctx.Err() == nil {
		s.recordExit(ctx, ended)
	}
	return nil
}

// start starts or adopts QEMU, and begins to serve its ports.
func (s *supervisor) start(ctx context.Context, sockets Sockets) (err error) {
	defer sockets.Close()
	if s.run.Supervisor, err = process.Identify(os.Getpid()); err != nil {
		return err
	}
	if s.run.Net.Tap != "" {
		if s.watcher, err = s.run.Net.Watch(); err != nil {
			return err
		}
		// The guest's address may have changed while there was no supervisor.
		s.watcher.Expect(s.run.IP)
		s.run.IP = netip.Addr{}
	}
	adopt := s.run.QEMU.PID != 0
	if adopt {
		s.qemu = &QEMU{ID: s.run.QEMU}
		s.qemu.Monitor, err = qemu.Dial(ctx, s.folder.Path(state.EventSocket))
	} else {
		s.qemu, err = s.plan.Child.Start(ctx)
	}
	if err != nil {
		return err
	}
	if !adopt {
		s.run.QEMU = s.qemu.ID
		s.run.Started = time.Now().UTC()
	}
	err = s.serve(ctx, sockets)
	if adopt {
		return err
	}
	if err == nil && s.run.IsTraced {
		s.beginTrace(ctx)
	}
	if err == nil && !s.plan.StayPaused {
		err = s.qemu.Monitor.Continue(ctx)
	}
	if err != nil {
		s.qemu.Kill()
		_ = s.network.id.WaitOrKill(ctx, 0)
	}
	return err
}

// hasUserNetwork reports whether QEMU's link leads to a network process.
func (s *supervisor) hasUserNetwork() bool {
	return s.plan.Child.UserNetwork || s.plan.Run.HasNetworkProcess()
}

// connectNetwork starts the network process, or adopts the one that outlived the last supervisor.
func (s *supervisor) connectNetwork(ctx context.Context, settings LiveSettings) error {
	if s.run.Network.Alive() {
		s.network = networkProcess{id: s.run.Network}
		return s.enforce(ctx, settings.Rules)
	}
	s.rules = settings.Rules
	return s.startNetwork(ctx)
}

// serve connects the network, writes the run file, and then serves the ports and the mounts.
func (s *supervisor) serve(ctx context.Context, sockets Sockets) (err error) {
	var settings LiveSettings
	if s.hasUserNetwork() {
		if settings, err = s.readSettings(s.qemu.ID); err != nil {
			return err
		}
		if err := s.connectNetwork(ctx, settings); err != nil {
			return err
		}
	}
	if err := s.run.Write(s.dir, s.folder); err != nil {
		return err
	}
	if err := s.servePorts(ctx, sockets); err != nil {
		return err
	}
	if !s.hasUserNetwork() {
		return nil
	}
	s.guestLostMounts()
	if err := s.serveMounts(ctx, settings); err != nil {
		if s.qemu.cmd != nil {
			return err
		}
		slog.Warn(err.Error()) // an adopted VM runs already, and needs its supervisor
	}
	return s.listenForChanges(ctx)
}

// report answers the launching command, if it is still there, and gives up its lock.
func (s *supervisor) report(failure error) {
	if failure == nil {
		slog.Info(fmt.Sprintf("QEMU runs as pid %d (%s)", s.run.QEMU.PID, s.run.Boot.Accel))
	}
	_ = syscall.Close(lockFD)
	pipe := os.NewFile(reportFD, "report")
	_ = json.NewEncoder(pipe).Encode(reportOf(failure))
	_ = pipe.Close()
}

func (s *supervisor) watchNetwork(ctx context.Context) {
	stopLoweringMTU := func() {}
	err := s.watcher.Run(ctx, func(ip netip.Addr) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.run.IP = ip
		if ip.IsValid() {
			slog.Info("the guest's address is " + ip.String())
		} else {
			slog.Info("the guest has given up its address")
		}
		if err := s.run.Write(s.dir, s.folder); err != nil {
			slog.Warn("cannot note the guest's address: " + err.Error())
		}
		// A guest that has just taken an address may have booted, which resets its MTU.
		stopLoweringMTU()
		if ip.IsValid() {
			stopLoweringMTU = s.startLoweringMTU(ctx)
		}
	})
	if err != nil && ctx.Err() == nil {
		slog.Warn("no longer watching the guest's network: " + err.Error())
	}
}

func (s *supervisor) recordExit(ctx context.Context, ended Run) {
	slog.Info("the VM ended: " + ended.LastExit.String())
	_ = s.network.id.WaitOrKill(ctx, 0)
	_ = s.run.EndMountServers(ctx)
	CleanUp(ctx, s.folder, s.run.Net)
	// The next command waits for this process to exit, so that it cannot overwrite that command's run file.
	ended.Supervisor = s.run.Supervisor
	if err := ended.Write(s.dir, s.folder); err != nil {
		slog.Warn("cannot note why the VM ended: " + err.Error())
	}
}
