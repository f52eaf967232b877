package spec

import (
	"cmp"

	"cocoon-macos/internal/egress"
	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/network"
)

// Policy returns where the guest may connect, unless it is offline.
func (c Config) Policy() egress.Policy {
	return egress.Policy{Mode: cmp.Or(c.Egress, egress.Open), Allow: c.Allow, Deny: c.Deny}
}

// Policy returns the policy that the status shows as text.
func (s *Status) Policy() (egress.Policy, error) {
	allow, err := egress.ParseRules(s.Allow)
	if err != nil {
		return egress.Policy{}, err
	}
	deny, err := egress.ParseRules(s.Deny)
	return egress.Policy{Mode: s.Egress, Allow: allow, Deny: deny}, err
}

// SetPolicy puts every setting of a policy in a change.
func SetPolicy(change *Change, policy egress.Policy) {
	Egress.Set(change, policy.Mode)
	Allow.Set(change, policy.Allow)
	Deny.Set(change, policy.Deny)
}

// egressMode refuses an empty text, since a script's empty variable must not leave a VM open.
func egressMode() valueType[egress.Mode] {
	return single(Text, egress.ParseMode, func(mode egress.Mode) string { return string(cmp.Or(mode, egress.Open)) })
}

// storedMode stores open as nothing. So the first release can still use a VM that has no policy, and refuses to start one that has.
func storedMode(_, given egress.Mode) egress.Mode {
	if given == egress.Open {
		return ""
	}
	return given
}

func ruleList() valueType[[]egress.Rule] {
	return valueType[[]egress.Rule]{form: List, parse: egress.ParseRules, format: formatAll[egress.Rule]}
}

func checkRuleCount(rules []egress.Rule) error {
	if len(rules) > egress.MaxRules {
		return fault.Invalid.Errorf("%d rules are too many; a list has at most %d", len(rules), egress.MaxRules)
	}
	return nil
}

// impliedEgress returns the mode of a VM after a change. Rules that allow mean nothing under open,
// so they close it unless the change asks for open. The result is stored: taking the rules away opens nothing.
func (c Change) impliedEgress(mode egress.Mode) egress.Mode {
	if allow, _ := Allow.In(c); len(allow) > 0 && mode == "" && !c.Has(Egress) {
		return egress.None
	}
	return mode
}

// checkAllowIsOnline refuses new rules that could never apply.
func (c Change) checkAllowIsOnline(s Spec) error {
	if allow, _ := Allow.In(c); len(allow) > 0 && s.Offline {
		return fault.Invalid.Errorf("%s lets nothing out, so %s would allow nothing; give %s in its place", Offline.Name, Allow.Name, Offline.Name.Is("false"))
	}
	return nil
}

// checkEgress refuses a policy that nothing would enforce. A clone's inherited one counts too, so that it is not lost unseen.
func (c Config) checkEgress() error {
	restricted := c.Egress != "" || len(c.Allow) > 0 || len(c.Deny) > 0
	if restricted && c.Net.Mode != network.User {
		return fault.Invalid.Errorf("%s, %s and %s are for %s; under %s the guest's traffic does not pass them, so give %s and no rules",
			Egress.Name, Allow.Name, Deny.Name, Net.Name.Is(string(network.User)), Net.Name.Is(string(c.Net.Mode)), Egress.Name.Is(string(egress.Open)))
	}
	return nil
}
