package spec

import (
	"slices"

	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/mount"
	"cocoon-macos/internal/network"
	"cocoon-macos/internal/vocab"
)

// mountList is a list of mounts, in which None adds no mount.
func mountList() valueType[[]mount.Mount] {
	t := listOf(mount.Parse)
	parseAll := t.parse
	t.parse = func(texts []string) ([]mount.Mount, error) {
		return parseAll(slices.DeleteFunc(slices.Clone(texts), isNone))
	}
	return t
}

// namesShare reports whether the host's side of a mount could be the name of a share.
func namesShare(text string) bool {
	m, err := mount.Parse(text)
	return err == nil && mount.IsShareName(m.Host)
}

func (c Config) checkMounts() error {
	if len(c.Mounts) > 0 && c.Net.Mode != network.User {
		return vocab.About(Mounts.Name, fault.Invalid.Errorf("%s is for %s, since that network serves the folders; under %s, copy the files instead",
			Mounts.Name, Net.Name.Is(string(network.User)), Net.Name.Is(string(c.Net.Mode))))
	}
	return nil
}
