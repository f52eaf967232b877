package mount

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"

	"cocoon-macos/internal/fault"
)

// Shares are the folders that an operator offers by name, to callers who may name no path on the host.
type Shares map[string]Share

// Share is one offered folder.
type Share struct {
	Folder   string // absolute, and without links
	ReadOnly bool
}

var shareName = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^[a-zA-Z0-9][a-zA-Z0-9._-]{0,62}$`)
})

// IsShareName reports whether a share can have this name.
func IsShareName(text string) bool { return shareName().MatchString(text) }

// ParseShares reads texts of the form NAME=DIR[:ro], and finds their folders.
func ParseShares(texts []string) (Shares, error) {
	shares := Shares{}
	for _, text := range texts {
		name, rest, _ := strings.Cut(text, "=")
		folder, readOnly := cutAccess(rest)
		if !IsShareName(name) || folder == "" {
			return nil, fault.Invalid.Errorf("%q is not a share; write NAME=DIR or NAME=DIR:ro, with letters, digits, dots, dashes and underscores in NAME", text)
		}
		if _, taken := shares[name]; taken {
			return nil, fault.Invalid.Errorf("the share %q is given twice", name)
		}
		resolved, err := Resolve(folder)
		if err != nil {
			return nil, err
		}
		shares[name] = Share{Folder: resolved, ReadOnly: readOnly}
	}
	return shares, nil
}

// Resolve returns a mount whose host side names a share, with that share's folder in its place.
func (s Shares) Resolve(m Mount) (Mount, error) {
	share, offered := s[m.Host]
	switch {
	case !IsShareName(m.Host):
		return Mount{}, fault.Invalid.Errorf("%s is a path, and no request can name a folder on the host; %s", m.Host, s.offer())
	case !offered:
		return Mount{}, fault.Invalid.Errorf("there is no share %q; %s", m.Host, s.offer())
	}
	m.Host = share.Folder
	m.ReadOnly = m.ReadOnly || share.ReadOnly
	return m, nil
}

func (s Shares) offer() string {
	if len(s) == 0 {
		return "this host's operator offers no shares"
	}
	return "this host's shares are " + strings.Join(slices.Sorted(maps.Keys(s)), ", ")
}
