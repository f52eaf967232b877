//go:build linux

package node

import (
	"errors"
	"fmt"
	"net"
	"net/netip"

	"cocoon-macos/internal/egress"
	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/network"
	"cocoon-macos/internal/vm/spec"
)

// parseEgress reads the most that the operator offers to pods in user mode. The flags mean what they mean for a VM.
func (f *flags) parseEgress(c *config) error {
	if len(f.egress) > 1 {
		return fault.Invalid.Errorf("--egress is given %d times", len(f.egress))
	}
	var given spec.Change
	for setting, texts := range map[spec.Setting][]string{spec.Egress: f.egress, spec.Allow: f.allow, spec.Deny: f.deny} {
		if len(texts) == 0 {
			continue
		}
		if err := setting.Parse(&given, texts...); err != nil {
			return err
		}
	}
	vm, err := given.Apply(spec.Default())
	if err == nil && !given.IsZero() {
		c.egress = new(vm.Policy())
	}
	return err
}

// applyEgressAnnotation reads one of the three annotations of a policy.
func (r *vmRequest) applyEgressAnnotation(key, value string) (err error) {
	r.egressAnnotation = key
	switch key {
	case egressKey:
		r.egress.Mode, err = egress.ParseMode(value)
	case allowKey:
		r.egress.Allow, err = egress.ParseRules([]string{value})
		if err == nil && len(r.egress.Allow) == 0 && r.egress.Mode == "" { // a list of no rules asks for nothing, not for the whole offer
			r.egress.Mode = egress.None
		}
	default:
		r.egress.Deny, err = egress.ParseRules([]string{value})
	}
	return err
}

// setPolicy gives a pod's VM what the node offers, narrowed by the pod's annotations.
// On a node with no policy of its own the offer is inherited, which is that of the pod's warm source, or open.
func (c *config) setPolicy(settings *spec.Change, asked vmRequest, inherited egress.Policy) error {
	if asked.network.config.Mode != network.User || asked.network.offline {
		if asked.egressAnnotation != "" {
			return unsupported(annotationField(asked.egressAnnotation), fmt.Sprintf("rules are for the network %s, not %s", userNetwork, asked.network.name))
		}
		return nil
	}
	offer := inherited
	if c.egress != nil {
		offer = *c.egress
	}
	own, err := hostAddresses()
	if err != nil {
		return err
	}
	policy, err := offer.Narrow(asked.egress, own)
	if wider, ok := errors.AsType[egress.WiderError](err); ok {
		key := egressKey
		if wider.Rule != "" {
			key = allowKey
		}
		return unsupportedError{annotationField(key), fmt.Errorf("a pod can only narrow its node's policy, and %w", err)}
	}
	spec.SetPolicy(settings, policy)
	return err
}

func hostAddresses() (addresses []netip.Addr, err error) {
	networks, err := net.InterfaceAddrs()
	for _, network := range networks {
		if prefix, err := netip.ParsePrefix(network.String()); err == nil {
			addresses = append(addresses, prefix.Addr())
		}
	}
	return addresses, err
}
