package lazy

import (
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"cocoon-macos/internal/gc"
	"cocoon-macos/internal/lazy"
	"cocoon-macos/internal/size"
	"cocoon-macos/internal/state"
	"cocoon-macos/internal/vm/spec"
	"cocoon-macos/test/harness"
	"cocoon-macos/test/remote"
)

func TestOneDownload(t *testing.T) {
	p := publish(t, 1)
	for name, test := range map[string]func(site, published){
		"VMs and a pull share it":         vmsAndPullShare,
		"a pull gives way to a guest":     pullGivesWay,
		"a pull continues a dead fetcher": pullContinues,
		"it survives a reboot":            survivesReboot,
		"it lives as long as it is used":  livesWhileUsed,
		"verbs wait for the whole layer":  verbsWait,
		"a refusal ends the wait":         refusalEndsWait,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(p.site(t), p)
		})
	}
}

func vmsAndPullShare(s site, p published) {
	release := s.holdBackTail()
	s.OK(harness.Small("run", "a", s.ref, "--lazy")...)
	s.OK(harness.Small("run", "b", s.ref, "--lazy")...)
	s.OK("vm", "snapshot", "a", "--tag", "early")
	s.OK("vm", "clone", "a", "--name", "c", "--start")
	s.OK("vm", "restore", "a", "--tag", "early", "--force")
	pull := s.Start(s.Command("image", "pull", strings.Replace(s.ref, "macos/disk", "other/name", 1)))
	if download := s.Inspect("c").Download; len(s.Fetchers()) != 1 || download == nil || download.Total < diskSize || download.Done >= download.Total {
		s.TB.Errorf("there are %d fetchers, and the clone's download is %+v", len(s.Fetchers()), download)
	}
	release()
	if result := pull.Result(); result.Code != 0 {
		s.TB.Errorf("the pull: %+v", result)
	}
	s.awaitOrdinary()
	s.wantDisk(p.disk)
	s.wantFetchedOnce()
	for _, name := range []string{"a", "b", "c"} {
		if vm := s.Inspect(name); vm.State != spec.Running || vm.Download != nil {
			s.TB.Errorf("vm %s is %s, with the download %+v", name, vm.State, vm.Download)
		}
	}
}

func (s site) awaitSent(bytes int64) {
	harness.Eventually(s.TB, "the registry to send "+size.Format(bytes), func() bool { return s.registry.Sent() >= bytes })
}

func pullGivesWay(s site, p published) {
	release := s.holdBack(s.manifest.Layers[2])
	pull := s.Start(s.Command("image", "pull", s.ref))
	s.awaitSent(s.manifest.Layers[0].Size)
	s.OK(harness.Small("run", "mac", s.ref, "--lazy")...)
	release()
	if result := pull.Result(); result.Code != 0 {
		s.TB.Errorf("the pull: %+v", result)
	}
	s.awaitOrdinary()
	s.wantDisk(p.disk)
}

func pullContinues(s site, p published) {
	release := s.holdBackTail()
	s.OK(harness.Small("create", "mac", s.ref, "--lazy")...)
	s.awaitFirstPart()
	harness.Kill(s.TB, s.Fetchers()[0], syscall.SIGKILL)
	release()
	s.OK("image", "pull", s.ref)
	s.awaitOrdinary()
	s.wantDisk(p.disk)
	s.wantFetchedOnce()
}

// survivesReboot ends every process, and damages a chunk as a loss of power could.
func survivesReboot(s site, p published) {
	release := s.holdBackTail()
	s.OK(harness.Small("run", "mac", s.ref, "--lazy")...)
	s.awaitFirstPart()
	harness.Kill(s.TB, s.Supervisor("mac"), syscall.SIGKILL)
	for _, process := range s.Processes() {
		harness.Kill(s.TB, process.ID, syscall.SIGKILL)
	}
	if vm := s.Inspect("mac"); vm.State != spec.Stopped || vm.Download.State != lazy.Interrupted {
		s.TB.Errorf("the VM is %s, with the download %+v", vm.State, vm.Download)
	}
	s.OK("gc")
	s.OK("verify")
	data := harness.Must[*os.File](s.TB)(os.OpenFile(filepath.Join(s.Dir, "partial", s.Files("partial")[0], "data"), os.O_WRONLY, 0))
	defer data.Close()
	harness.Must[int](s.TB)(data.WriteAt(make([]byte, 4096), 3*size.MiB))
	if result := s.Run("verify"); result.Code == 0 || !strings.Contains(result.Stdout+result.Stderr, "1 of its downloaded chunks") {
		s.TB.Errorf("verify: %+v", result)
	}

	s.registry.Misbehave(remote.Status(http.StatusForbidden, ""))
	s.OK("vm", "start", "mac") // what QEMU needs to start is here
	s.registry.Misbehave(nil)
	release()
	s.awaitOrdinary()
	s.wantDisk(p.disk)
	s.wantFetchedOnce()
}

func livesWhileUsed(s site, _ published) {
	defer s.holdBackTail()()
	s.OK(harness.Small("create", "mac", s.ref, "--lazy")...)
	s.awaitFirstPart()
	s.OK("image", "rm", s.ref)
	s.OK("gc")
	s.OK("verify")
	usage := harness.JSON[gc.Usage](s.Host, "df", "-o", "json")
	arrived := s.manifest.Layers[0].Size
	isOfVM := func(use gc.Use) bool { return use.Kind == gc.KindVM && use.Frees >= arrived }
	if len(s.Fetchers()) != 1 || usage.Total < arrived || !slices.ContainsFunc(usage.Items, isOfVM) {
		s.TB.Errorf("there are %d fetchers, and df says %+v", len(s.Fetchers()), usage)
	}
	s.OK("vm", "rm", "mac")
	if left := slices.Concat(s.Files("downloads"), s.Files("partial"), s.Layers()); len(left) > 0 || len(s.Fetchers()) > 0 {
		s.TB.Errorf("%q and %d fetchers are left", left, len(s.Fetchers()))
	}
}

func verbsWait(s site, p published) {
	release := s.holdBackTail()
	s.OK(harness.Small("create", "mac", s.ref, "--lazy")...)
	s.OK("image", "tag", s.ref, "local:1")
	saved := filepath.Join(s.TB.TempDir(), "saved.qcow2")
	var waiting []*harness.Running
	for _, args := range [][]string{
		{"vm", "commit", "mac", "mine:1"}, {"vm", "compact", "mac"}, {"image", "save", "local:1", saved}, harness.Small("create", "eager", s.ref),
	} {
		cmd := s.Command(args...)
		log := harness.Must[*os.File](s.TB)(os.CreateTemp(s.TB.TempDir(), ""))
		defer log.Close()
		cmd.Stderr = log
		waiting = append(waiting, s.Start(cmd))
		harness.Eventually(s.TB, strings.Join(args[:2], " ")+" to show progress", func() bool {
			return strings.Contains(string(harness.Must[[]byte](s.TB)(os.ReadFile(log.Name()))), "pulling sha256:")
		})
	}
	release()
	for _, verb := range waiting {
		if result := verb.Result(); result.Code != 0 {
			s.TB.Errorf("%q: %+v", verb.Args[1:], result)
		}
	}
	s.awaitOrdinary()
	remote.QEMUImg(s.TB, "compare", saved, p.disk)
}

func refusalEndsWait(s site, _ published) {
	s.registry.Misbehave(remote.When(isFor(s.manifest.Layers), remote.Status(http.StatusForbidden, "")))
	s.Says(1, "403 Forbidden", harness.Small("run", "mac", s.ref, "--lazy")...)
	s.NoVMLeft()
	if left := slices.Concat(s.Files("downloads"), s.Files("images")); len(left) > 0 {
		s.TB.Errorf("%q are left", left)
	}
}

func TestFullDiskLosesNothingOfADownload(t *testing.T) {
	p := publish(t, 1)
	s := p.site(t)
	disk := harness.SmallDisk(t, 32*size.MiB)
	s.Dir = filepath.Join(disk, "state")
	release := s.holdBackTail()
	s.OK(harness.Small("run", "mac", s.ref, "--lazy")...)
	s.awaitFirstPart()
	filler := filepath.Join(disk, "filler")
	harness.Check(t, os.WriteFile(filler, make([]byte, harness.Must[int64](t)(state.FreeSpace(disk))-size.MiB), 0o600))
	harness.Kill(t, s.Fetchers()[0], syscall.SIGKILL)
	release()
	harness.Eventually(t, "the download to wait for room", func() bool { return strings.Contains(s.image().Download.Problem, "make room") })
	harness.Check(t, os.Remove(filler))
	harness.Eventually(t, "the download to end", func() bool { return s.image().Download == nil })
	s.awaitOrdinary()
	s.wantFetchedOnce()
	if vm := s.Inspect("mac"); vm.State != spec.Running {
		t.Errorf("the VM is %s: %+v", vm.State, vm.LastExit)
	}
	s.OK("vm", "rm", "mac")
}
