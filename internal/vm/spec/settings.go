package spec

import (
	"cmp"
	"slices"
	"strconv"

	"cocoon-macos/internal/egress"
	"cocoon-macos/internal/env"
	"cocoon-macos/internal/mount"
	"cocoon-macos/internal/network"
	"cocoon-macos/internal/opencore"
	"cocoon-macos/internal/size"
)

// The table of settings. docs/development.md says how to add one.

// Labels are the user's own notes on a VM.
var Labels = declare(Typed[LabelSet]{
	Description: Description{
		Name: "labels", Item: "label", Group: GroupGeneral, Help: "add labels, each `KEY=VALUE`; an empty value removes one",
		When: AtOnce, Clone: Inherited,
	},
	valueType: labelSet(), merge: mergeLabels, check: checkLabels,
	field: func(s *Spec) *LabelSet { return &s.Labels },
	shown: func(status *Status, labels LabelSet) { status.Labels = mergeLabels(labels, nil) }, // never null
})

// What a command in the guest gets, unless it is given its own.
var (
	DefaultEnv = declare(Typed[Variables]{
		Description: Description{
			Name: "default_env", Group: GroupGeneral, Help: "give every command these variables, each `NAME=VALUE`; an empty value removes one",
			When: AtOnce, Clone: Inherited,
		},
		valueType: variables(), merge: mergeVariables, check: checkVariables,
		field: func(s *Spec) *Variables { return &s.DefaultEnv },
		shown: func(status *Status, all Variables) { status.DefaultEnv = mergeVariables(all, nil) }, // never null
	})
	DefaultWorkdir = declare(Typed[string]{
		Description: Description{
			Name: "default_workdir", Group: GroupGeneral, Help: "run commands in this `FOLDER` of the guest, not the home folder",
			When: AtOnce, Clone: Inherited,
		},
		valueType: clearableText[string](), check: checkWorkdir,
		field: func(s *Spec) *string { return &s.DefaultWorkdir },
		shown: func(status *Status, path string) { status.DefaultWorkdir = path },
	})
)

// The hardware.
var (
	CPUs = declare(Typed[int]{
		Description: Description{
			Name: "cpus", Group: GroupHardware, Help: "an even `NUMBER` of CPUs, up to 128",
			When: WhileStopped, Clone: Inherited, SavedRAM: true,
		},
		Default: 4, valueType: wholeNumber(), check: checkCPUs,
		field: func(s *Spec) *int { return &s.Hardware.CPUs },
		shown: func(status *Status, cpus int) { status.CPUs = cpus },
	})
	Memory = declare(Typed[int64]{
		Description: Description{
			Name: "memory", Group: GroupHardware, Help: "the `SIZE` of memory, such as 16G; a bare number is MiB",
			When: WhileStopped, Clone: Inherited, SavedRAM: true,
		},
		Default: 8192, valueType: sizeIn(size.MiB), check: checkMemory,
		field: func(s *Spec) *int64 { return &s.Hardware.MemoryMiB },
		shown: func(status *Status, mib int64) { status.Memory = strconv.FormatInt(mib, 10) },
	})
	Hugepages = declare(Typed[bool]{
		Description: Description{
			Name: "hugepages", Group: GroupHardware, Help: "take memory from the host's huge pages",
			When: WhileStopped, Clone: Inherited, SavedRAM: true,
		},
		valueType: onOff(),
		field:     func(s *Spec) *bool { return &s.Hardware.Hugepages },
		shown:     func(status *Status, on bool) { status.Hugepages = on },
	})
	Suspendable = declare(Typed[bool]{
		Description: Description{
			Name: "suspendable", Group: GroupHardware, Help: "allow suspend and warm clones (untested on macOS)",
			When: WhileStopped, Clone: Inherited, SavedRAM: true,
		},
		valueType: onOff(),
		field:     func(s *Spec) *bool { return &s.Hardware.Suspendable },
		shown:     func(status *Status, on bool) { status.Suspendable = on },
	})
	Resolution = declare(Typed[string]{
		Description: Description{
			Name: "resolution", Group: GroupHardware, Help: "the screen's size as `WxH`, such as 1920x1080",
			When: WhileStopped, Clone: Inherited, SavedRAM: true,
		},
		valueType: clearableText[string](), check: checkResolution,
		field: func(s *Spec) *string { return &s.Hardware.Resolution },
		shown: func(status *Status, resolution string) { status.Resolution = resolution },
	})
	Accelerator = declare(Typed[Accel]{
		Description: Description{
			Name: "accel", Group: GroupHardware, Help: "the accelerator, `auto|kvm|tcg`; auto emulates where KVM is unusable", Env: env.Accel,
			When: AtNextStart, Clone: Inherited,
		},
		Default: Auto, valueType: text[Accel](), check: Accel.Check,
		field: func(s *Spec) *Accel { return &s.Accel },
		shown: func(status *Status, accel Accel) { status.Accel = accel },
	})
	Model = declare(Typed[string]{
		Description: Description{
			Name: "model", Group: GroupHardware, Help: "the Mac `MODEL` that the guest sees",
			When: Never, Clone: Inherited, SavedRAM: true,
		},
		Default: opencore.DefaultModel, valueType: macModel(),
		field: func(s *Spec) *string { return &s.Resources.Model },
		shown: func(status *Status, model string) { status.Model = model },
	})
	SMCKey = declare(Typed[string]{
		Description: Description{
			Name: "osk", Group: GroupHardware, Help: "add Apple's SMC device with this `KEY`", Env: env.SMCKey,
			When: Never, Clone: Inherited, SavedRAM: true, Secret: true,
		},
		valueType: text[string](), check: checkSMCKey,
		field: func(s *Spec) *string { return &s.Secrets.SMCKey },
	})
)

// The disks.
var (
	Storage = declare(Typed[int64]{
		Description: Description{
			Name: "storage", Group: GroupDisks, Help: "grow the system disk to this `SIZE`, such as 200G; a bare number is bytes",
			When: WhileStopped, Clone: Inherited, SavedRAM: true,
		},
		valueType: sizeIn(1),
		merge:     func(_, given int64) int64 { return roundUpToSectors(given) }, // as the disk is, so that the same size again alters nothing
		field:     func(s *Spec) *int64 { return &s.Resources.Storage },
		shown:     func(status *Status, bytes int64) { status.Storage = bytes },
	})
	DataDisks = declare(Typed[[]DataDisk]{
		Description: Description{
			Name: "data_disks", Item: "data_disk", Group: GroupDisks, Help: "add empty disks, each `size=S[,name=N]`; up to 4",
			When: Never, Clone: Inherited, SavedRAM: true,
		},
		valueType: listOf(ParseDataDisk),
		merge:     func(old, given []DataDisk) []DataDisk { return slices.Concat(old, given) },
		field:     func(s *Spec) *[]DataDisk { return &s.Resources.DataDisks },
		shown:     (*Status).showDataDisks,
	})
	SSD = declare(Typed[bool]{
		Description: Description{
			Name: "ssd", Group: GroupDisks, Help: "present the disks as SSDs, so that macOS frees deleted files (untested on macOS)",
			When: WhileStopped, Clone: Inherited, SavedRAM: true,
		},
		valueType: onOff(),
		field:     func(s *Spec) *bool { return &s.Hardware.SSD },
		shown:     func(status *Status, on bool) { status.SSD = on },
	})
	Installer = declare(Typed[string]{
		Description: Description{
			Name: "installer", Group: GroupDisks, Help: "attach install `MEDIA`: Apple's recovery as macos:13, 14, 15 or 26 (untested on macOS), a dmg, ISO or disk file, or none",
			When: WhileStopped, Clone: Inherited, SavedRAM: true, HostFile: true, NoFile: isNoneOrRelease,
		},
		Default: None, valueType: text[string](), check: checkInstaller,
		field: func(s *Spec) *string { return &s.Resources.Installer },
		shown: (*Status).showInstaller,
	})
	Mounts = declare(Typed[[]mount.Mount]{
		Description: Description{
			Name: "mounts", Item: "mount", Group: GroupDisks, When: AtOnce, Clone: Exclusive, HostFile: true, NoFile: namesShare,
			Help: "in user mode, share folders of the host, each `HOST:GUEST[:ro]`, or none; replaces the whole list (untested on macOS)",
		},
		valueType: mountList(), merge: mount.Numbered, check: mount.Check,
		field: func(s *Spec) *[]mount.Mount { return &s.Mounts },
		shown: func(status *Status, mounts []mount.Mount) { status.Mounts = formatAll(mounts) },
	})
)

// The boot.
var (
	ShowPicker = declare(Typed[bool]{
		Description: Description{
			Name: "show_picker", Group: GroupBoot, Help: "show OpenCore's boot picker",
			When: AtNextStart, Clone: Inherited, SavedRAM: true,
		},
		valueType: onOff(),
		field:     func(s *Spec) *bool { return &s.ShowPicker },
		shown:     func(status *Status, on bool) { status.ShowPicker = on },
	})
	BootArgs = declare(Typed[string]{
		Description: Description{
			Name: "boot_args", Group: GroupBoot, Help: "arguments for the macOS kernel, such as -v, as one `TEXT`",
			When: AtNextStart, Clone: Inherited, SavedRAM: true,
		},
		valueType: clearableText[string](), check: checkBootArgs,
		field: func(s *Spec) *string { return &s.BootArgs },
		shown: func(status *Status, args string) { status.BootArgs = args },
	})
	ExitOnReboot = declare(Typed[bool]{
		Description: Description{
			Name: "exit_on_reboot", Group: GroupBoot, Help: "end QEMU when the guest reboots",
			When: AtNextStart, Clone: Inherited,
		},
		valueType: onOff(),
		field:     func(s *Spec) *bool { return &s.ExitOnReboot },
		shown:     func(status *Status, on bool) { status.ExitOnReboot = on },
	})
	OpenCore = declare(Typed[string]{
		Description: Description{
			Name: "opencore", Group: GroupBoot, Env: env.OpenCore,
			Help: "boot through the EFI folder, ISO, zip or disk at `PATH`, or none, in place of the installed loader",
			When: Never, Clone: Inherited, SavedRAM: true, HostFile: true, NoFile: isNone,
		},
		valueType: text[string](),
		field:     func(s *Spec) *string { return &s.Resources.OpenCore },
		shown:     func(status *Status, path string) { status.OpenCore = path },
	})
	OVMFCode = declare(Typed[string]{
		Description: Description{
			Name: "ovmf_code", Group: GroupBoot, Help: "the UEFI firmware `FILE`, in place of the distribution's",
			When: Never, Clone: Inherited, SavedRAM: true, HostFile: true,
		},
		valueType: text[string](),
		field:     func(s *Spec) *string { return &s.Resources.OVMFCode },
		shown:     func(status *Status, path string) { status.OVMFCode = path },
	})
	OVMFVars = declare(Typed[string]{
		Description: Description{
			Name: "ovmf_vars", Group: GroupBoot, Help: "the NVRAM template `FILE`, raw or qcow2, in place of the distribution's",
			When: Never, Clone: Inherited, SavedRAM: true, HostFile: true,
		},
		valueType: text[string](),
		field:     func(s *Spec) *string { return &s.Resources.OVMFVars },
		shown:     func(status *Status, path string) { status.OVMFVars = path },
	})
)

// The network.
var (
	Net = declare(Typed[network.Mode]{
		Description: Description{
			Name: "net", Group: GroupNetwork, Help: "the network mode: `user|tap|bridge|cni`",
			When: Never, Clone: Inherited,
		},
		Default: network.User, valueType: text[network.Mode](),
		field: func(s *Spec) *network.Mode { return &s.Net.Mode },
		shown: func(status *Status, mode network.Mode) { status.NetMode = mode },
	})
	SSHPort = declare(Typed[*network.Port]{
		Description: Description{
			Name: "ssh_port", Group: GroupNetwork, Help: "in user mode, relay a host `PORT` to the guest's SSH: a number, ADDR:PORT, auto, or 0 for off",
			When: AtOnce, Clone: AutomaticPorts,
		},
		valueType: single(Quantity, network.ParseSSHPort, formatSSHPort), forClone: automaticSSHPort,
		field: func(s *Spec) **network.Port { return &s.SSH },
		shown: (*Status).showSSHPort,
	})
	Publish = declare(Typed[[]network.Port]{
		Description: Description{
			Name: "publish", Group: GroupNetwork, Help: "in user mode, relay ports, each `[ADDR:]HOST:GUEST[/udp]`, or none; replaces the whole list",
			When: AtOnce, Clone: AutomaticPorts,
		},
		valueType: publishedPorts(), forClone: automaticPorts,
		field: func(s *Spec) *[]network.Port { return &s.Publish },
		shown: func(status *Status, ports []network.Port) { status.Publish = formatAll(ports) },
	})
	Egress = declare(Typed[egress.Mode]{
		Description: Description{
			Name: "egress", Group: GroupNetwork, Help: "in user mode, where the guest may connect: `open|public|none`; public leaves out the host and private networks",
			When: AtOnce, Clone: Inherited,
		},
		valueType: egressMode(), merge: storedMode,
		field: func(s *Spec) *egress.Mode { return &s.Egress },
		shown: func(status *Status, mode egress.Mode) { status.Egress = cmp.Or(mode, egress.Open) },
	})
	Allow = declare(Typed[[]egress.Rule]{
		Description: Description{
			Name: "allow", Group: GroupNetwork, When: AtOnce, Clone: Inherited,
			Help: "in user mode, let the guest reach each `RULE`: NAME, *.NAME, ADDR[/BITS] or host, with an optional :PORT; alone, it refuses all else; replaces the whole list",
		},
		valueType: ruleList(), check: checkRuleCount,
		field: func(s *Spec) *[]egress.Rule { return &s.Allow },
		shown: func(status *Status, rules []egress.Rule) { status.Allow = formatAll(rules) },
	})
	Deny = declare(Typed[[]egress.Rule]{
		Description: Description{
			Name: "deny", Group: GroupNetwork, Help: "in user mode, refuse each `RULE`, even if another allows it; replaces the whole list",
			When: AtOnce, Clone: Inherited,
		},
		valueType: ruleList(), check: checkRuleCount,
		field: func(s *Spec) *[]egress.Rule { return &s.Deny },
		shown: func(status *Status, rules []egress.Rule) { status.Deny = formatAll(rules) },
	})
	Offline = declare(Typed[bool]{
		Description: Description{
			Name: "offline", Group: GroupNetwork, Help: "in user mode, let nothing out of the guest",
			When: AtNextStart, Clone: Inherited,
		},
		valueType: onOff(),
		field:     func(s *Spec) *bool { return &s.Offline },
		shown:     func(status *Status, on bool) { status.Offline = on },
	})
	Tap = declare(Typed[string]{
		Description: Description{
			Name: "tap", Group: GroupNetwork, Help: "in tap mode, your TAP `DEVICE`",
			When: Never, Clone: Exclusive,
		},
		valueType: text[string](),
		field:     func(s *Spec) *string { return &s.Net.Tap },
		shown:     func(status *Status, device string) { status.Tap = device },
	})
	Bridge = declare(Typed[string]{
		Description: Description{
			Name: "bridge", Group: GroupNetwork, Help: "in bridge mode, your bridge `DEVICE`",
			When: Never, Clone: Inherited,
		},
		valueType: text[string](),
		field:     func(s *Spec) *string { return &s.Net.Bridge },
		shown:     func(status *Status, device string) { status.BridgeDev = device },
	})
	CNINetwork = declare(Typed[string]{
		Description: Description{
			Name: "cni_network", Group: GroupNetwork, Help: "in cni mode, the network's `NAME`, in place of the first",
			When: Never, Clone: Inherited,
		},
		valueType: text[string](),
		field:     func(s *Spec) *string { return &s.Net.CNINetwork },
		shown:     func(status *Status, name string) { status.CNINetwork = name },
	})
	CNIConfDir = declare(Typed[string]{
		Description: Description{
			Name: "cni_conf_dir", Group: GroupNetwork, Help: "in cni mode, read networks from `DIR`, in place of /etc/cni/net.d",
			When: Never, Clone: Inherited, HostFile: true,
		},
		valueType: text[string](),
		field:     func(s *Spec) *string { return &s.Net.CNIConfDir },
		shown:     func(status *Status, path string) { status.CNIConfDir = path },
	})
	CNIBinDir = declare(Typed[string]{
		Description: Description{
			Name: "cni_bin_dir", Group: GroupNetwork, Help: "in cni mode, run plugins from `DIR`, in place of /opt/cni/bin and /usr/lib/cni",
			When: Never, Clone: Inherited, HostFile: true,
		},
		valueType: text[string](),
		field:     func(s *Spec) *string { return &s.Net.CNIBinDir },
		shown:     func(status *Status, path string) { status.CNIBinDir = path },
	})
)

// The guest's login. The defaults are those of the published images.
var (
	SSHUser = declare(Typed[string]{
		Description: Description{
			Name: "ssh_user", Group: GroupLogin, Help: "the guest's `USER`", Env: env.SSHUser,
			When: AtOnce, Clone: Inherited,
		},
		Default: "cocoon", valueType: text[string](),
		field: func(s *Spec) *string { return &s.Secrets.User },
		shown: func(status *Status, user string) { status.SSHUser = user },
	})
	SSHPassword = declare(Typed[string]{
		Description: Description{
			Name: "ssh_password", Group: GroupLogin, Help: "that user's `PASSWORD`, which also answers sudo", Env: env.SSHPassword,
			When: AtOnce, Clone: Inherited, Secret: true,
		},
		Default: "cocoon", valueType: text[string](),
		field: func(s *Spec) *string { return &s.Secrets.Password },
	})
	SSHKey = declare(Typed[string]{
		Description: Description{
			Name: "ssh_key", Group: GroupLogin, Help: "that user's private key, in PEM form",
			When: AtOnce, Clone: Inherited, Secret: true,
		},
		valueType: content(),
		field:     func(s *Spec) *string { return &s.Secrets.Key },
	})
)
