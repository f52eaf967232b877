package opencore

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"cocoon-macos/internal/state"
)

// Files of a tree.
const (
	bootFile   = "BOOT/BOOTx64.efi"
	mainFile   = "OC/OpenCore.efi"
	configFile = "OC/config.plist"
)

// tree is the content of a loader's EFI folder, by path within it.
type tree map[string][]byte

// roots returns the collected folders that hold OpenCore and a configuration, as prefixes.
func (c *collector) roots() (roots []string) {
	has := map[string]bool{}
	for name := range c.files {
		has[strings.ToLower(name)] = true
	}
	for name := range c.files {
		root := name[:max(0, len(name)-len(configFile))]
		if strings.EqualFold(name[len(root):], configFile) && (root == "" || strings.HasSuffix(root, "/")) && has[strings.ToLower(root+mainFile)] {
			roots = append(roots, root)
		}
	}
	slices.Sort(roots)
	return roots
}

// whyNoRoot names the file that the likeliest folder lacks.
func (c *collector) whyNoRoot() error {
	names := slices.Sorted(maps.Keys(c.files))
	find := func(wanted string) (root string, found bool) {
		for _, name := range slices.Backward(names) { // X64 before IA32, and RELEASE before DEBUG
			if strings.HasSuffix(strings.ToLower("/"+name), strings.ToLower("/"+wanted)) {
				return name[:max(0, len(name)-len(wanted))], true
			}
		}
		return "", false
	}
	if root, found := find(mainFile); found {
		for _, name := range names {
			file := strings.ToLower(path.Base(name))
			looksLikeConfig := strings.HasPrefix(file, "config") || strings.HasPrefix(file, "sample")
			if looksLikeConfig && strings.EqualFold(path.Dir(name), root+"OC") {
				return fmt.Errorf("it has no %s; if %s is the configuration, rename it", root+configFile, name)
			}
		}
		return fmt.Errorf("it has no %s; OpenCore's own release has none, so make one from its Docs/Sample.plist", root+configFile)
	}
	if root, found := find(configFile); found {
		return fmt.Errorf("it has no %s", root+mainFile)
	}
	return errors.New("it has no EFI folder with " + mainFile + " and " + configFile)
}

// chooseRoot prefers a release build to a debug build, and does not guess further.
func chooseRoot(roots []string) (string, error) {
	release := slices.DeleteFunc(slices.Clone(roots), func(root string) bool { return strings.Contains(strings.ToLower(root), "debug") })
	if len(release) > 0 {
		roots = release
	}
	if len(roots) == 1 {
		return roots[0], nil
	}
	return "", fmt.Errorf("it has %d loaders, such as %q and %q; unpack it and name one of them", len(roots), roots[0], roots[1])
}

// tree picks the loader out of what was collected, and checks that it can boot from FAT.
func (c *collector) tree() (tree, error) {
	roots := c.roots()
	if len(roots) == 0 {
		return nil, c.whyNoRoot()
	}
	root, err := chooseRoot(roots)
	if err != nil {
		return nil, err
	}
	t := tree{}
	names := newSpellings()
	for _, full := range slices.Sorted(maps.Keys(c.files)) {
		name, ok := strings.CutPrefix(full, root)
		top, _, _ := strings.Cut(name, "/")
		if !ok || !insideLoader([]string{top}) {
			continue
		}
		if name, err = names.add(name); err != nil {
			return nil, err
		}
		t[name] = c.files[full]
	}
	return t, t.prepare()
}

// prepare checks the files that a boot needs, and adjusts the tree for a config.plist that changes at each start.
func (t tree) prepare() error {
	open := t.opener()
	if _, is32Bit := open("BOOT/BOOTIA32.efi"); is32Bit && len(t[bootFile]) == 0 {
		return errors.New("it has BOOT/BOOTIA32.efi but no " + bootFile + ", so it is 32-bit; take OpenCore's X64 folder")
	}
	for _, name := range []string{bootFile, mainFile} {
		if len(t[name]) == 0 {
			return errors.New("its " + name + " is missing or empty")
		}
	}
	if _, signed := t["OC/vault.sig"]; signed {
		return errors.New("its vault is signed, so config.plist cannot take a VM's identity; use a build without a vault")
	}
	config, err := parsePlist(t[configFile])
	if err != nil {
		return fmt.Errorf("its %s cannot be read: %w", configFile, err)
	}
	if err := refuseFatalFlaws(config, open); err != nil {
		return err
	}
	delete(t, "OC/vault.plist")
	// Without these, and with no picker, OpenCore can choose itself and hang.
	t["BOOT/.contentVisibility"], t["OC/.contentVisibility"] = []byte("Disabled"), []byte("Disabled")
	return nil
}

// spellings gives each path one spelling, as FAT ignores case.
type spellings struct {
	spelt  map[string]string // by lower case
	isFile map[string]bool   // of those seen
}

func newSpellings() spellings {
	s := spellings{map[string]string{}, map[string]bool{}}
	for _, name := range []string{"BOOT", "OC", bootFile, mainFile, configFile, "BOOT/.contentVisibility", "OC/.contentVisibility", "OC/vault.plist", "OC/vault.sig"} {
		s.spelt[strings.ToLower(name)] = name
	}
	return s
}

func (s spellings) add(name string) (spelt string, err error) {
	parts := strings.Split(name, "/")
	for i, part := range parts {
		if len(part) > 255 || strings.TrimRight(part, ". ") != part || strings.ContainsAny(part, `"*:<>?|`) || strings.ContainsFunc(part, notOnFAT) {
			return "", fmt.Errorf("the name %q cannot go on a FAT disk; rename it", name)
		}
		spelt = path.Join(spelt, part)
		key := strings.ToLower(spelt)
		last := i == len(parts)-1
		if wasFile, seen := s.isFile[key]; wasFile || seen && last {
			return "", fmt.Errorf("it has %q twice, in upper and lower case or as file and folder; remove one", spelt)
		}
		if known, ok := s.spelt[key]; ok {
			spelt = known
		}
		s.spelt[key] = spelt
		s.isFile[key] = last
	}
	return spelt, nil
}

func notOnFAT(r rune) bool { return unicode.IsControl(r) || r >= unicode.ReplacementChar }

// id names the tree by its content.
func (t tree) id() Loader {
	hash := sha256.New()
	for _, name := range slices.Sorted(maps.Keys(t)) {
		fmt.Fprintf(hash, "%q %x\n", name, sha256.Sum256(t[name]))
	}
	return Loader(fmt.Sprintf("%s%x", loaderPrefix, hash.Sum(nil)[:16]))
}

// write puts the tree on disk as folder/EFI.
func (t tree) write(folder string) error {
	for name, data := range t {
		target := filepath.Join(folder, "EFI", name)
		if err := os.MkdirAll(filepath.Dir(target), 0o700); err != nil {
			return err
		}
		if err := os.WriteFile(target, data, 0o600); err != nil {
			return err
		}
	}
	return filepath.WalkDir(folder, func(path string, _ fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		return state.Sync(path)
	})
}
