package capacity

import (
	"slices"
	"time"
)

// Occupancy is the host's limits, what counts against them, and who waits.
type Occupancy struct {
	Limits  Limits   `json:"limits" jsonschema:"what all running VMs may take together; 0 is no limit"`
	Used    Amount   `json:"used" jsonschema:"what the VMs with a place take together"`
	Places  []Holder `json:"places" jsonschema:"the VMs that run, or have a place and are starting"`
	Waiting []Waiter `json:"waiting" jsonschema:"the starts that wait for a place, in the order of their turns"`
}

// Holder is a VM that has a place.
type Holder struct {
	VM
	Starting bool `json:"starting,omitempty" jsonschema:"its QEMU does not run yet"`
}

// Waiter is a start that waits for a place.
type Waiter struct {
	VM
	Since      time.Time `json:"since" jsonschema:"when it began to wait"`
	WaitingFor string    `json:"waiting_for" jsonschema:"why it has no place yet, in words"`
}

// Occupancy describes the host. It takes no lock and changes nothing.
func (h Host) Occupancy() (Occupancy, error) {
	q, err := h.readQueue()
	if err != nil {
		return Occupancy{}, err
	}
	occupancy := Occupancy{Limits: q.limits, Used: q.taken.total(), Places: []Holder{}, Waiting: []Waiter{}}
	for _, vm := range q.running {
		occupancy.Places = append(occupancy.Places, Holder{VM: vm.VM})
	}
	for _, t := range q.granted {
		if !slices.ContainsFunc(occupancy.Places, func(h Holder) bool { return h.VMID == t.VMID }) {
			occupancy.Places = append(occupancy.Places, Holder{VM: t.VM, Starting: true})
		}
	}
	for i, t := range q.waiting {
		occupancy.Waiting = append(occupancy.Waiting, Waiter{VM: t.VM, Since: time.Unix(0, t.number).UTC(), WaitingFor: q.obstacle(i).Error()})
	}
	return occupancy, nil
}
