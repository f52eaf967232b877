//go:build linux

package node

import (
	"fmt"
	"strings"

	"cocoon-macos/internal/mount"
)

func (f *flags) parseShares(c *config) (err error) {
	if c.shares, err = mount.ParseShares(f.shares); err != nil {
		return fmt.Errorf("--share: %w", err)
	}
	return nil
}

// parseMounts reads a pod's list of SHARE:GUEST[:ro], with commas or line ends between them.
func (c *config) parseMounts(list string) (mounts []mount.Mount, err error) {
	isSeparator := func(r rune) bool { return r == ',' || r == '\n' }
	for _, text := range trimmed(strings.FieldsFunc(list, isSeparator)) {
		m, err := mount.Parse(text)
		if err != nil {
			return nil, err
		}
		if _, err := c.shares.Resolve(m); err != nil {
			return nil, err
		}
		mounts = append(mounts, m)
	}
	return mounts, mount.Check(mounts)
}
