// Package mount describes a folder of the host that a guest mounts, and is the confined process that serves one.
//
// Each mount of a VM has a number. That gives it a port of one address in the user network, and a Unix socket in the
// VM's folder. The network process relays the one to the other, so no port opens on the host.
package mount

import (
	"net/netip"
	"path"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"cocoon-macos/internal/fault"
)

const (
	// Max is how many mounts a VM can have.
	Max = 16
	// firstPort is that of the mount with number 0.
	firstPort = 2049
	// maxPath is PATH_MAX on macOS.
	maxPath = 1024

	// numbers is twice Max, so that a new list of mounts need not reuse a number of the list that it replaces.
	numbers = 2 * Max
)

// Address is where the guest finds the servers of its mounts.
var Address = netip.AddrFrom4([4]byte{10, 0, 2, 4})

// Number tells a mount from the others of its VM.
type Number uint8

// Server returns where the guest finds NFS, and its MOUNT protocol, for the mount.
func (n Number) Server() netip.AddrPort { return netip.AddrPortFrom(Address, firstPort+uint16(n)) }

// NumberAt is the reverse of Server. It reports false for a destination that no mount can have.
func NumberAt(server netip.AddrPort) (Number, bool) {
	if server.Addr() != Address || server.Port() < firstPort || server.Port() >= firstPort+numbers {
		return 0, false
	}
	return Number(server.Port() - firstPort), true
}

// Export returns the name that begins the path which the guest mounts. A guest lists that path, but not the port.
func (n Number) Export() string { return "mount-" + strconv.Itoa(int(n)) }

// Mount is a folder of the host, and where the guest has it.
type Mount struct {
	// Host is as the user wrote it, until Resolve makes it an absolute path without links.
	Host     string `json:"host"`
	Guest    string `json:"guest"` // absolute, or relative to the home folder
	ReadOnly bool   `json:"read_only,omitempty"`
	Number   Number `json:"number"`
}

// String returns the mount as Parse reads it.
func (m Mount) String() string {
	guest := m.Guest
	if strings.EqualFold(guest, "ro") || strings.EqualFold(guest, "rw") || holds("~", guest) { // these mean something else
		guest = "./" + guest
	}
	if m.ReadOnly {
		return m.Host + ":" + guest + ":ro"
	}
	return m.Host + ":" + guest
}

// Parse reads HOST:GUEST[:ro]. Only the host's side may hold a colon.
func Parse(text string) (Mount, error) {
	paths, readOnly := cutAccess(text)
	colon := strings.LastIndex(paths, ":")
	if colon <= 0 || colon == len(paths)-1 {
		return Mount{}, fault.Invalid.Errorf("%q is not two folders; write HOST:GUEST or HOST:GUEST:ro, such as .:src", text)
	}
	guest, err := ParseGuestPath(paths[colon+1:])
	if err != nil {
		return Mount{}, err
	}
	return Mount{Host: paths[:colon], Guest: guest, ReadOnly: readOnly}, nil
}

// cutAccess removes a final :ro or :rw.
func cutAccess(text string) (rest string, readOnly bool) {
	colon := strings.LastIndex(text, ":")
	switch strings.ToLower(text[colon+1:]) {
	case "ro":
		return text[:max(colon, 0)], true
	case "rw":
		return text[:max(colon, 0)], false
	}
	return text, false
}

// ParseGuestPath returns the one spelling of a folder in the guest that a mount may cover.
func ParseGuestPath(text string) (string, error) {
	cleaned := text
	if text == "~" || strings.HasPrefix(text, "~/") {
		cleaned = "." + text[1:]
	}
	cleaned = path.Clean(cleaned)
	switch {
	case len(text) > maxPath:
		return "", fault.Invalid.Errorf("the guest's folder %.40q... is longer than %d bytes", text, maxPath)
	case !utf8.ValidString(text) || strings.ContainsFunc(text, unicode.IsControl):
		return "", fault.Invalid.Errorf("the guest's folder %q must be text, without control characters", text)
	case cleaned == "." || cleaned == "/":
		return "", fault.Invalid.Errorf("a mount on %q would hide the guest's home folder; name a folder in it, such as src", text)
	case cleaned == ".." || strings.HasPrefix(cleaned, "../"):
		return "", fault.Invalid.Errorf("the guest's folder %q is outside the home folder; write it as an absolute path", text)
	}
	return cleaned, nil
}

// Check reports why one VM cannot have all these mounts.
func Check(mounts []Mount) error {
	if len(mounts) > Max {
		return fault.Invalid.Errorf("%d mounts are too many; a VM has at most %d", len(mounts), Max)
	}
	for i, m := range mounts {
		for _, other := range mounts[:i] {
			// The guest's file system may ignore case.
			a, b := strings.ToLower(m.Guest), strings.ToLower(other.Guest)
			switch {
			case a == b:
				return fault.Invalid.Errorf("the guest's folder %s cannot have two mounts, %s and %s", m.Guest, other, m)
			case holds(a, b) || holds(b, a):
				return fault.Invalid.Errorf("the guest's folders %s and %s are one inside the other; mount them side by side", other.Guest, m.Guest)
			}
		}
	}
	return nil
}

// holds reports whether inner is the folder outer, or is below it. Both must be clean paths.
func holds(outer, inner string) bool {
	return strings.HasPrefix(inner+"/", strings.TrimSuffix(outer, "/")+"/")
}

// Numbered returns the wanted mounts with their numbers. One that is among the old keeps its number.
// Each other gets a number that no old one has, so that the guest cannot take it for one that has gone.
func Numbered(old, wanted []Mount) []Mount {
	var numbered []Mount
	next := Number(0)
	for _, m := range wanted {
		if kept := slices.IndexFunc(old, func(other Mount) bool { return other.String() == m.String() }); kept >= 0 {
			numbered = append(numbered, old[kept])
			continue
		}
		for slices.ContainsFunc(old, func(other Mount) bool { return other.Number == next }) {
			next++
		}
		m.Number = next
		next++
		numbered = append(numbered, m)
	}
	return numbered
}

// Without returns the mounts that are not among the others.
func Without(mounts, others []Mount) []Mount {
	return slices.DeleteFunc(slices.Clone(mounts), func(m Mount) bool { return slices.Contains(others, m) })
}
