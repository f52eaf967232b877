package capacity

import "slices"

// IsStarting reports whether a start of the VM with this name waits for a place, or has just got one.
func (h Host) IsStarting(name string) (bool, error) {
	tickets, err := readTickets(h.Dir)
	return slices.ContainsFunc(tickets, func(t ticket) bool { return t.Name == name && t.counts() }), err
}
