package suspend

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"cocoon-macos/internal/image"
	"cocoon-macos/internal/layer"
	"cocoon-macos/internal/vm/spec"
	"cocoon-macos/test/harness"
	"cocoon-macos/test/remote"
)

const coldBoot = "boots cold, since its image cannot be resumed here"

func filesEndingIn(h *harness.Host, extension layer.Extension) (paths []string) {
	for _, name := range h.Files("layers") {
		if filepath.Ext(name) == string(extension) {
			paths = append(paths, filepath.Join(h.Dir, "layers", name))
		}
	}
	return paths
}

// /run/note is in the guest's RAM. Only the suspend syncs the file in its home folder.
func TestAWarmImageResumesOnAnotherHost(t *testing.T) {
	t.Parallel()
	registry := remote.Distribution(t, remote.Options{})
	ref := registry.Ref("warm")
	author := harness.New(t).Plain()
	author.WarmClone("mac", "--ssh-user", "admin", "--ssh-password", "admin", "--default-env", "FROM=image", "--default-workdir", "/run")
	author.Shell("mac", "echo ram | sudo tee note; echo disk >~/file; sudo sh -c 'mv /dev/random /dev/random.real; : >/dev/random; date -u 010100002001.00'")
	author.Says(4, "is not suspended", "vm", "commit", "--warm", "mac", ref)
	author.OK("vm", "suspend", "mac")
	author.Says(0, "can read its RAM", "vm", "commit", "--warm", "--with-password", "mac", ref)
	author.OK("image", "push", ref)
	author.OK("verify")
	const job = `cat note ~/file; echo $FROM $OWN`

	t.Run("warm", func(t *testing.T) {
		t.Parallel()
		h := harness.New(t).Plain()
		h.OK("image", "pull", ref)
		before := time.Now().Add(-time.Minute).Unix()
		h.OK("vm", "run", "--warm", "--name", "a", "--wait", ref)
		clock := harness.Must[int64](t)(strconv.ParseInt(h.Shell("a", "date +%s; echo mine | sudo tee note >/dev/null"), 10, 64))
		if clock < before || h.Inspect("a").SMBIOS != author.In(t).Inspect("mac").SMBIOS {
			t.Errorf("the guest has the clock %s and the identity %v", time.Unix(clock, 0), h.Inspect("a").SMBIOS)
		}
		got := h.OK("vm", "run", "--warm", "--rm", "-e", "OWN=flag", ref, "--", "sh", "-c", job+"; wc -c </dev/random; md5sum </dev/random")
		if fed, ok := strings.CutPrefix(got, "ram\ndisk\nimage flag\n"); !ok || !strings.HasPrefix(fed, "64\n") || fed == entropy(h, "a") {
			t.Errorf("a job beside another warm VM printed %q", got)
		}
		ram := filesEndingIn(h, layer.RAM)
		maps := harness.Tool(t, "cat", "/proc/"+strconv.Itoa(h.Inspect("a").PID)+"/maps")
		if len(ram) != 1 || !strings.Contains(maps, ram[0]) {
			t.Errorf("the VM does not map the one file of RAM, among %q", ram)
		}
		h.Prints("freed 0B", "gc")
		h.OK("verify")
		h.OK("image", "rm", ref)
		h.Prints("mine", "vm", "exec", "a", "--", "cat", "note")
		h.OK("vm", "rm", "a")
		h.NoVMLeft()
	})

	t.Run("cold", func(t *testing.T) {
		t.Parallel()
		h := harness.New(t).Plain().WithDirectBoot()
		h.Prints("disk", "vm", "run", "--rm", ref, "--", "sh", "-c", "test ! -e note && cat ~/file")
		stored := harness.JSON[image.View](h, "image", "inspect", ref)
		config := filepath.Join(h.Dir, "layers", string(layer.BlobName(stored.ID)))
		if blobs := filesEndingIn(h, layer.Blob); !slices.Equal(blobs, []string{config}) || stored.RAMStored {
			t.Errorf("a cold boot has fetched %q, and needs only the config", blobs)
		}
		h.OK("verify")
		h.Says(4, "is stored without its RAM", "image", "push", ref)
		h.Says(0, "its RAM is not stored, and --pull never", "vm", "create", "--warm", "--pull", "never", ref)
		h.OK("vm", "create", "--warm", "--name", "later", ref)
		wantState(h, "later", spec.Suspended)
	})

	t.Run("the first release asks for an upgrade", func(t *testing.T) {
		t.Parallel()
		harness.New(t).Released().Says(2, "upgrade cocoon-macos", "image", "pull", ref)
	})
}

// suspendedVM returns a host with a suspended VM "mac" that has a loader and no guest.
func suspendedVM(t *testing.T, flags ...string) *harness.Host {
	h := harness.New(t)
	small := []string{"--suspendable", "--memory", "128", "--opencore", harness.MockLoader(t, "warm"), "--ovmf-code", harness.HaltingFirmware(t)}
	h.OK(harness.Small("run", "mac", harness.BlankDisk(t), slices.Concat(small, flags)...)...)
	h.OK("vm", "suspend", "mac")
	return h
}

func TestCommitWarmRefusesWhatAnImageCannotHold(t *testing.T) {
	t.Parallel()
	suspendedVM(t, "--data-disk", "size=16M").Says(4, "has data disks", "vm", "commit", "--warm", "mac", "warm")
	suspendedVM(t, "--osk", strings.Repeat("k", 64)).Says(4, "has an SMC key", "vm", "commit", "--warm", "mac", "warm")
}

func TestAWarmImageKeepsItsHardwareOrBootsCold(t *testing.T) {
	t.Parallel()
	h := suspendedVM(t)
	loader := filepath.Base(h.Inspect("mac").OpenCore)
	if h.OK("vm", "commit", "--warm", "mac", "warm") == h.OK("vm", "commit", "mac", "cold") {
		t.Error("an image has the same digest with RAM as without")
	}
	h.OK("vm", "rm", "mac")
	h.OK("gc") // takes the loader, which the image must bring again
	h.Says(2, "has no RAM", "vm", "run", "--warm", "cold")
	for _, flags := range []string{"--cpus 4", "--memory 1G", "--storage 3G", "--data-disk size=1G", "--model MacPro7,1", "--opencore none", "--net bridge --bridge br0"} {
		h.Says(2, "warm", append([]string{"vm", "run", "--warm", "warm"}, strings.Fields(flags)...)...)
	}
	resumes := func(h *harness.Host) {
		t.Helper()
		result := h.Run("vm", "run", "--warm", "--name", "a", "--cpus", "2", "warm")
		if result.Code != 0 || strings.Contains(result.Stderr, coldBoot) || filepath.Base(h.Inspect("a").OpenCore) != loader {
			t.Errorf("the image did not resume with its loader: %+v", result)
		}
		h.OK("vm", "rm", "a")
	}
	resumes(h)

	// The unpacked RAM is made again from its blob.
	harness.Check(t, os.Truncate(filesEndingIn(h, layer.RAM)[0], 1<<20))
	h.Says(1, "problems found: 1", "verify")
	resumes(h)
	h.OK("verify")

	h.Says(0, "it was saved under tcg, not kvm", "vm", "create", "--warm", "--name", "kvm", "--accel", "kvm", "warm")
	wantState(h, "kvm", spec.Stopped)
	for name, wrapper := range map[string]string{
		"no-such-machine": `set -- "${@/#pc-q35-/pc-q35-9}"`,
		"other-devices":   `set -- "${@/vmware-svga/cirrus-vga}"`,
	} {
		h.WithQEMUWrapper(wrapper).Says(0, coldBoot, "vm", "run", "--warm", "--name", name, "warm")
		wantState(h, name, spec.Running)
	}
}
