//go:build linux

package node

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation"

	"cocoon-macos/internal/egress"
	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/guest"
	"cocoon-macos/internal/host"
	"cocoon-macos/internal/image"
	"cocoon-macos/internal/mount"
	"cocoon-macos/internal/network"
	"cocoon-macos/internal/size"
	"cocoon-macos/internal/vm/spec"
)

// defaultPort is not the kubelet's, since one may run on the same host.
const defaultPort = 10260

// flags are the operator's choices as typed.
type flags struct {
	name, kubeconfig, stateDir, executable string
	listen, tlsCert, tlsKey, clientCA      string
	slots                                  int
	reserveCPU, reserveMemory              string
	labels                                 map[string]string
	warmImages                             []string
	networks, warmSources, plainHTTP       []string
	egress, allow, deny, shares            []string
	cniConfDir, cniBinDir                  string
	accel, openCore, sshUser, sshKeyFile   string
	waitTimeout                            string
}

func (f *flags) add(set *pflag.FlagSet) {
	set.SortFlags = false
	set.StringVar(&f.kubeconfig, "kubeconfig", "", "reach the API server as `FILE` says (or $KUBECONFIG)")
	set.StringVar(&f.listen, "listen", "", fmt.Sprintf("the `IP[:PORT]` at which the API server reaches this host for logs, exec and port-forward (port %d)", defaultPort))
	set.StringVar(&f.name, "name", "", "the node's `NAME` (default the host's)")
	set.StringVar(&f.stateDir, "state-dir", "", "keep VMs and images in `DIR` (default as for cocoon-macos)")
	set.IntVar(&f.slots, "slots", 2, "run at most `N` VMs")
	set.StringVar(&f.reserveCPU, "reserve-cpu", "1", "keep these `CPUS` for the host, such as 2 or 500m")
	set.StringVar(&f.reserveMemory, "reserve-memory", "2G", "keep this `SIZE` of memory for the host")
	set.StringToStringVar(&f.labels, "label", nil, "give the node the label `KEY=VALUE`; repeatable")
	set.StringSliceVar(&f.networks, "network", []string{userNetwork, offlineNetwork},
		"offer pods the `NETWORK` user, offline, cni, cni:NAME or bridge:DEVICE; repeatable, and the first is the default")
	set.StringArrayVar(&f.egress, "egress", nil, "on the network user, offer pods at most `open|public|none`; a pod can only narrow it")
	set.StringArrayVar(&f.allow, "allow", nil, "on the network user, also offer pods `RULE`; alone, it offers nothing else; repeatable")
	set.StringArrayVar(&f.deny, "deny", nil, "on the network user, refuse `RULE` to every pod; repeatable")
	set.StringArrayVar(&f.shares, "share", nil, "let any pod mount a folder by a name, given as `NAME=DIR[:ro]`; repeatable")
	set.StringVar(&f.cniConfDir, "cni-conf-dir", "", "the `DIR` of CNI networks (default /etc/cni/net.d)")
	set.StringVar(&f.cniBinDir, "cni-bin-dir", "", "the `DIR` of CNI plugins (default /opt/cni/bin, then Debian's)")
	set.StringSliceVar(&f.warmSources, "warm-source", nil, "let any pod be a warm clone of the suspended `VM`; repeatable")
	set.StringSliceVar(&f.warmImages, "warm-image", nil, "resume the RAM of `IMAGE`, which you trust, for the pods that name it; repeatable")
	set.StringSliceVar(&f.plainHTTP, "plain-http", nil, "speak to the registry at `HOST[:PORT]` without TLS; repeatable")
	set.StringVar(&f.tlsCert, "tls-cert", "", "serve with the certificate in `FILE` (default a self-signed one)")
	set.StringVar(&f.tlsKey, "tls-key", "", "that certificate's key `FILE`")
	set.StringVar(&f.clientCA, "client-ca", "", "trust callers' certificates from the authorities in `FILE` (default the cluster's)")
	set.StringVar(&f.accel, "accel", "", "`kvm`, or tcg to emulate (or $COCOON_MACOS_ACCEL; default kvm)")
	set.StringVar(&f.openCore, "opencore", "", "boot with the loader at `PATH`, or none (or $COCOON_MACOS_OPENCORE; default the installed one)")
	set.StringVar(&f.sshUser, "ssh-user", "", "the images' `USER` (or $COCOON_MACOS_SSH_USER; the password is $COCOON_MACOS_SSH_PASSWORD; default cocoon)")
	set.StringVar(&f.sshKeyFile, "ssh-key", "", "log in with the private key in `FILE`")
	set.StringVar(&f.waitTimeout, "wait-timeout", spec.DefaultWaitTimeout.String(), "give a guest this `TIME` to answer SSH, such as 90s or 1h")
	set.StringVar(&f.executable, "cocoon-macos", "", "the `PATH` of cocoon-macos, which supervises each VM (default beside this program, else on the PATH)")
}

// config is the operator's choices, checked.
type config struct {
	name, kubeconfig          string
	stateDir                  string
	self, executable          string // this program, and cocoon-macos
	listen                    netip.AddrPort
	tlsCert, tlsKey, clientCA string
	capacity, allocatable     corev1.ResourceList
	labels                    map[string]string
	networks                  []offeredNetwork
	egress                    *egress.Policy // nil if the operator gave none
	shares                    mount.Shares
	warmSources, plainHTTP    []string
	warmImages                []image.Reference
	settings                  spec.Change   // of every VM that is made from an image
	waitTimeout               time.Duration // for a guest to answer SSH
}

func (f *flags) config(ctx context.Context) (*config, error) {
	c := &config{
		kubeconfig: cmp.Or(f.kubeconfig, os.Getenv("KUBECONFIG")), stateDir: f.stateDir,
		tlsCert: f.tlsCert, tlsKey: f.tlsKey, clientCA: f.clientCA, warmSources: trimmed(f.warmSources), plainHTTP: trimmed(f.plainHTTP),
	}
	if c.kubeconfig == "" {
		return nil, fault.Invalid.Errorf("name the cluster with --kubeconfig")
	}
	parseVMSettings := func(c *config) error { return f.parseVMSettings(ctx, c) }
	for _, step := range []func(*config) error{f.parseIdentity, f.parseEndpoint, f.parseResources, f.parseNetworks, f.parseEgress, f.parseShares, parseVMSettings, f.parseWarmImages, f.parseTimeout, f.findPrograms} {
		if err := step(c); err != nil {
			return nil, err
		}
	}
	return c, nil
}

func trimmed(list []string) (words []string) {
	for _, word := range list {
		word = strings.TrimSpace(word)
		if word != "" {
			words = append(words, word)
		}
	}
	return words
}

func (f *flags) parseIdentity(c *config) error {
	hostname, _ := os.Hostname() // an empty name is refused below
	c.name = cmp.Or(f.name, strings.ToLower(hostname))
	if len(validation.IsDNS1123Subdomain(c.name)) > 0 || len(c.name) > validation.LabelValueMaxLength {
		return fault.Invalid.Errorf("%q is not a node's name; give --name up to 63 lower-case letters, digits, dots and dashes", c.name)
	}
	// No DaemonSet that asks for Linux comes to a node that says darwin.
	c.labels = map[string]string{corev1.LabelHostname: c.name, corev1.LabelOSStable: guestOS, corev1.LabelArchStable: guestArch, nodeKey: "true"}
	for key, value := range f.labels {
		if problems := append(validation.IsQualifiedName(key), validation.IsValidLabelValue(value)...); len(problems) > 0 {
			return fault.Invalid.Errorf("--label %q is not valid: %s", key+"="+value, problems[0])
		}
		if c.labels[key] != "" {
			return fault.Invalid.Errorf("the node sets the label %s itself; leave that --label out", key)
		}
		c.labels[key] = value
	}
	return nil
}

func (f *flags) parseEndpoint(c *config) (err error) {
	if c.listen, err = netip.ParseAddrPort(f.listen); err != nil {
		ip, _ := netip.ParseAddr(f.listen) // an invalid one is refused below
		c.listen = netip.AddrPortFrom(ip, defaultPort)
	}
	if ip := c.listen.Addr(); !ip.IsValid() || ip.IsUnspecified() {
		return fault.Invalid.Errorf("give --listen the one IP address at which the API server reaches this host, such as 192.0.2.10 or 192.0.2.10:%d", defaultPort)
	}
	if (f.tlsCert == "") != (f.tlsKey == "") {
		return fault.Invalid.Errorf("--tls-cert and --tls-key go together")
	}
	return nil
}

func (f *flags) parseResources(c *config) error {
	memory, err := host.Memory()
	if err != nil {
		return err
	}
	cpus := *resource.NewQuantity(int64(runtime.NumCPU()), resource.DecimalSI)
	reservedCPUs, err := resource.ParseQuantity(f.reserveCPU)
	if err != nil || reservedCPUs.Sign() < 0 || reservedCPUs.Cmp(cpus) >= 0 {
		return fault.Invalid.Errorf("--reserve-cpu %q must be a number such as 2 or 500m, below the host's %s", f.reserveCPU, &cpus)
	}
	reservedMemory, err := size.Parse(f.reserveMemory, size.MiB)
	if err != nil || reservedMemory >= memory {
		return fault.Invalid.Errorf("--reserve-memory %q must be a size such as 2G, below the host's %s", f.reserveMemory, size.Format(memory))
	}
	if f.slots < 1 {
		return fault.Invalid.Errorf("--slots must be at least 1; to keep pods away, use `kubectl cordon`")
	}
	c.capacity = corev1.ResourceList{
		corev1.ResourceCPU:    cpus,
		corev1.ResourceMemory: *resource.NewQuantity(memory, resource.BinarySI),
		corev1.ResourcePods:   *resource.NewQuantity(int64(f.slots), resource.DecimalSI),
	}
	c.allocatable = corev1.ResourceList{
		corev1.ResourceCPU:    *resource.NewMilliQuantity(cpus.MilliValue()-reservedCPUs.MilliValue(), resource.DecimalSI),
		corev1.ResourceMemory: *resource.NewQuantity((memory-reservedMemory)/size.MiB*size.MiB, resource.BinarySI),
		corev1.ResourcePods:   *c.capacity.Pods(),
	}
	return nil
}

// The networks that need nothing of the host.
const (
	userNetwork    = "user"
	offlineNetwork = "offline"
)

// offeredNetwork is a network that pods may ask for by name.
type offeredNetwork struct {
	name    string
	config  network.Config
	offline bool
}

func (f *flags) parseNetworks(c *config) error {
	for _, name := range trimmed(f.networks) {
		offer, err := f.network(name)
		if err != nil {
			return fmt.Errorf("--network %s: %w", name, err)
		}
		c.networks = append(c.networks, offer)
	}
	if len(c.networks) == 0 {
		return fault.Invalid.Errorf("--network must offer at least one network")
	}
	cni := slices.ContainsFunc(c.networks, func(n offeredNetwork) bool { return n.config.Mode == network.CNI })
	if !cni && f.cniConfDir+f.cniBinDir != "" {
		return fault.Invalid.Errorf("--cni-conf-dir and --cni-bin-dir have no use without --network cni")
	}
	return nil
}

func (f *flags) network(name string) (offer offeredNetwork, err error) {
	offer = offeredNetwork{name: name, offline: name == offlineNetwork}
	mode, which, _ := strings.Cut(name, ":")
	switch {
	case name == userNetwork, name == offlineNetwork:
		offer.config.Mode = network.User
	case network.Mode(mode) == network.CNI:
		offer.config = network.Config{Mode: network.CNI, CNINetwork: which, CNIConfDir: f.cniConfDir, CNIBinDir: f.cniBinDir}
	case network.Mode(mode) == network.Bridge && which != "":
		offer.config = network.Config{Mode: network.Bridge, Bridge: which}
	default:
		return offer, fault.Invalid.Errorf("the networks are user, offline, cni, cni:NAME and bridge:DEVICE")
	}
	offer.config, err = offer.config.Check()
	return offer, err
}

func (f *flags) parseVMSettings(ctx context.Context, c *config) error {
	key, err := guest.ReadKey(ctx, f.sshKeyFile)
	if err != nil {
		return err
	}
	var given spec.Change
	for setting, text := range map[spec.Setting]string{spec.Accelerator: f.accel, spec.OpenCore: f.openCore, spec.SSHUser: f.sshUser, spec.SSHKey: string(key)} {
		if err := setting.Parse(&given, text); err != nil {
			return err
		}
	}
	fromEnvironment, err := spec.FromEnvironment()
	if err != nil {
		return err
	}
	c.settings = given.Or(fromEnvironment)
	// A fleet must not fall back to emulation unnoticed, so auto means kvm.
	switch accel, _ := spec.Accelerator.In(c.settings); accel {
	case "", spec.Auto:
		spec.Accelerator.Set(&c.settings, spec.KVM)
	case spec.KVM, spec.TCG:
	default:
		return fault.Invalid.Errorf("--accel must be kvm or tcg, not %q", accel)
	}
	if loader := c.settings.HostPath(spec.OpenCore); loader != "" {
		if _, err := os.Stat(loader); err != nil {
			return fault.Invalid.Errorf("--opencore: %w", err)
		}
	}
	_, err = c.settings.Apply(spec.Default())
	return err
}

func (f *flags) parseWarmImages(c *config) error {
	for _, text := range f.warmImages {
		ref, err := image.ParseReference(text)
		if err != nil {
			return fmt.Errorf("--warm-image: %w", err)
		}
		c.warmImages = append(c.warmImages, ref)
	}
	return nil
}

func (f *flags) parseTimeout(c *config) error {
	timeout, err := spec.ParseTimeout(f.waitTimeout)
	if err != nil {
		return fault.Invalid.Errorf("--wait-timeout %q: %w", f.waitTimeout, err)
	}
	c.waitTimeout = timeout
	return nil
}

func (f *flags) findPrograms(c *config) (err error) {
	if c.self, err = os.Executable(); err != nil {
		return fmt.Errorf("cannot find this program's file: %w", err)
	}
	const name = "cocoon-macos"
	path, err := exec.LookPath(cmp.Or(f.executable, filepath.Join(filepath.Dir(c.self), name)))
	if err != nil && f.executable == "" {
		path, err = exec.LookPath(name)
	}
	if err != nil {
		return fault.Invalid.Errorf("cannot find %s, which supervises each VM; put it beside this program or name it with --%[1]s", name)
	}
	c.executable, err = filepath.Abs(path)
	return err
}
