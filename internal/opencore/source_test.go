package opencore

import (
	"archive/zip"
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/state"
	"cocoon-macos/internal/vocab"
)

func TestEveryFormGivesTheSameLoader(t *testing.T) {
	bare := loaderFiles(t)
	efi := bare.under("EFI/")
	release := efi.under("EFI_RELEASE/").with(efi.with(files{"EFI/OC/OpenCore.efi": "debug"}).under("EFI_DEBUG/")).with(files{"README": "x"})
	s, lease := newStore(t)
	want, err := s.Resolve(t.Context(), lease, bare.folder(t), nil)
	must(t, err)
	for name, content := range bare.with(files{"BOOT/.contentVisibility": "Disabled", "OC/.contentVisibility": "Disabled"}) {
		if string(read(t, filepath.Join(s.Path(want), "EFI", name))) != content {
			t.Errorf("%s differs", name)
		}
	}
	for name, source := range map[string]func(*testing.T) string{
		"parent folder":     func(t *testing.T) string { return efi.folder(t) },
		"release and debug": func(t *testing.T) string { return release.folder(t) },
		"other case": func(t *testing.T) string {
			return bare.without(bootFile).without(configFile).with(files{"boot/bootx64.EFI": "boot", "OC/Config.plist": bare[configFile]}).zip(t)
		},
		"zip from the Finder": func(t *testing.T) string {
			return efi.with(efi.under("__MACOSX/")).with(files{"EFI/OC/.DS_Store": "x", "EFI/OC/._config.plist": "x"}).zip(t)
		},
		"zip from Windows": func(t *testing.T) string {
			windows := files{`EFI\OC\`: ""}
			for name, content := range efi {
				windows[strings.ReplaceAll(name, "/", `\`)] = content
			}
			return windows.zip(t)
		},
		"Joliet ISO":     func(t *testing.T) string { return release.iso(t, "off") },
		"Rock Ridge ISO": func(t *testing.T) string { return efi.iso(t, "on") },
		"GPT and FAT32":  func(t *testing.T) string { return efi.disk(t, "gpt", "32") },
		"MBR and FAT16":  func(t *testing.T) string { return efi.disk(t, "dos", "16") },
		"bare FAT12":     func(t *testing.T) string { return efi.disk(t, "", "12") },
		"qcow2":          func(t *testing.T) string { return qcow2(t, efi.disk(t, "gpt", "32")) },
	} {
		t.Run(name, func(t *testing.T) {
			if got, err := s.Resolve(t.Context(), lease, source(t), nil); got != want || err != nil {
				t.Errorf("got %s, %v; want %s", got, err, want)
			}
		})
	}
}

func TestBadLoadersAreRefusedAndLeaveNothing(t *testing.T) {
	efi := loaderFiles(t).under("EFI/")
	zipWith := func(name, content string) func(*testing.T) string {
		return func(t *testing.T) string { return efi.with(files{name: content}).zip(t) }
	}
	cut := func(t *testing.T, path, at string) string {
		start, _, _ := bytes.Cut(read(t, path), []byte(at))
		return save(t, start)
	}
	newQcow2 := func(options ...string) func(*testing.T) string {
		return func(t *testing.T) string {
			dir := files{"secret": "x"}.folder(t)
			run(t, dir, "", "qemu-img", append([]string{"create", "-f", "qcow2", "loader"}, options...)...)
			return filepath.Join(dir, "loader")
		}
	}
	for name, c := range map[string]struct {
		source  func(*testing.T) string
		message string
	}{
		"empty file":     {func(t *testing.T) string { return save(t, nil) }, "not an ISO"},
		"web page":       {func(t *testing.T) string { return save(t, bytes.Repeat([]byte("<html>"), 9000)) }, "not an ISO"},
		"URL":            {func(*testing.T) string { return "http://127.0.0.1:1/x.iso" }, vocab.InstallLoader.With(fromField, "URL").String()},
		"no config":      {func(t *testing.T) string { return efi.without("EFI/" + configFile).folder(t) }, "no EFI/OC/config.plist"},
		"no boot file":   {func(t *testing.T) string { return efi.without("EFI/" + bootFile).folder(t) }, "missing or empty"},
		"two loaders":    {func(t *testing.T) string { return efi.under("a/").with(efi.under("b/")).zip(t) }, "2 loaders"},
		"bad config":     {zipWith("EFI/"+configFile, "<plist><dict>"), "ends inside <dict>"},
		"signed vault":   {zipWith("EFI/OC/vault.sig", "x"), "vault"},
		"climbing":       {zipWith("EFI/OC/../../../../escaped", "x"), "points outside"},
		"absolute":       {zipWith("/OC/escaped", "x"), "points outside"},
		"case twins":     {zipWith("EFI/OC/opencore.efi", "x"), "twice"},
		"file as dir":    {zipWith("EFI/OC/OpenCore.efi/x", "x"), "twice"},
		"not a FAT name": {zipWith("EFI/OC/a:b", "x"), "FAT"},
		"too deep":       {zipWith("EFI/OC/"+strings.Repeat("d/", maxDepth)+"x", "x"), "levels"},
		"too large": {func(t *testing.T) string {
			return efi.zip(t, &zip.FileHeader{Name: "EFI/OC/big", UncompressedSize64: uint64(maxTreeSize)})
		}, "256MiB"},
		"too many": {func(t *testing.T) string {
			many := files{}
			for i := range maxEntries {
				many[strconv.Itoa(i)] = ""
			}
			return efi.with(many).zip(t)
		}, "entries"},
		"link in a zip": {func(t *testing.T) string {
			link := &zip.FileHeader{Name: "EFI/OC/link"}
			link.SetMode(fs.ModeSymlink)
			return efi.zip(t, link)
		}, "not a plain file"},
		"pipe in a folder": {func(t *testing.T) string {
			dir := efi.folder(t)
			must(t, syscall.Mkfifo(filepath.Join(dir, "EFI/OC/pipe"), 0o600))
			return dir
		}, "not a plain file"},
		"loop of links": {func(t *testing.T) string {
			dir := efi.folder(t)
			must(t, os.Symlink(".", filepath.Join(dir, "EFI/OC/again")))
			return dir
		}, "levels"},
		"cut zip":   {func(t *testing.T) string { return cut(t, efi.zip(t), "PK\x01\x02") }, "truncated"},
		"cut ISO":   {func(t *testing.T) string { return cut(t, efi.iso(t, "off"), "clusters") }, "truncated"},
		"cut disk":  {func(t *testing.T) string { return cut(t, efi.disk(t, "gpt", "32"), "clusters") }, "truncated"},
		"cut qcow2": {func(t *testing.T) string { return cut(t, qcow2(t, efi.disk(t, "gpt", "32")), "EFI PART") }, "truncated"},
		"loop of FAT folders": {func(t *testing.T) string {
			data := read(t, efi.disk(t, "", "12"))
			const clusterAt = 26
			copy(data[bytes.Index(data, []byte("ACPI       "))+clusterAt:][:2], data[bytes.Index(data, []byte("OC         "))+clusterAt:])
			return save(t, data)
		}, "levels"},
		"backing file": {newQcow2("-b", "secret", "-F", "raw"), "points at the host file"},
		"data file":    {newQcow2("-o", "data_file=data", "1M"), "in another file"},
		"macOS disk":   {newQcow2("80G"), "macOS disk"},
	} {
		t.Run(name, func(t *testing.T) {
			s, lease := newStore(t)
			_, err := s.Resolve(t.Context(), lease, c.source(t), nil)
			wantError(t, err, fault.Invalid, c.message)
			scratch, _ := lease.Scratch()
			for _, folder := range []string{s.dir.Loaders(), s.dir.Cache(), scratch} {
				if left, _ := state.Names(folder); len(left) > 0 {
					t.Errorf("%s holds %v", folder, left)
				}
			}
		})
	}
	s, lease := newStore(t)
	_, err := s.Resolve(t.Context(), lease, filepath.Join(t.TempDir(), "gone"), nil)
	wantError(t, err, fault.NotFound, "does not exist")
}

// fuzzSource checks that whatever is accepted stays inside the loader's folder.
func fuzzSource(f *testing.F, seed string, length int, collect func(*collector, *bytes.Reader) error) {
	data := read(f, seed)
	f.Add(data[:min(len(data), length)])
	f.Fuzz(func(t *testing.T, data []byte) {
		c := newCollector(t.Context())
		if collect(c, bytes.NewReader(data)) != nil {
			return
		}
		found, err := c.tree()
		for name := range found {
			if err == nil && (!filepath.IsLocal(name) || !strings.HasPrefix(name, "BOOT/") && !strings.HasPrefix(name, "OC/")) {
				t.Errorf("accepted %q", name)
			}
		}
	})
}

func smallLoader(f *testing.F) files {
	return loaderFiles(f).with(files{mainFile: "x"}).under("EFI/")
}

func FuzzDisk(f *testing.F) {
	fuzzSource(f, smallLoader(f).disk(f, "", "12"), 64<<10, func(c *collector, disk *bytes.Reader) error {
		_, err := collectDisk(c, disk)
		return err
	})
}

func FuzzZip(f *testing.F) {
	fuzzSource(f, smallLoader(f).zip(f), 64<<10, func(c *collector, file *bytes.Reader) error { return collectZip(c, file, file.Size()) })
}
