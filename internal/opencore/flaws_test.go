package opencore

import (
	"context"
	"encoding/binary"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"cocoon-macos/internal/event"
	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/state"
)

const (
	pointer = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n"
	x64     = 0x8664
)

// program is the headers of a PE file for a machine, and one section that ends with the file.
func program(machine uint16) string {
	const header, section = 0x40, 0x40 + 24
	data := make([]byte, 256)
	copy(data, "MZ")
	data[0x3c] = header
	copy(data[header:], "PE")
	binary.LittleEndian.PutUint16(data[header+4:], machine)
	data[header+6] = 1
	data[section+16] = 128
	data[section+20] = 128
	return string(data)
}

// soundLoader enables a file of each kind, in other case than on the disk, and lists others that it does not enable.
func soundLoader(target, haltLevel int) files {
	const config = `<plist><dict>
	<key>ACPI</key><dict><key>Add</key><array><dict>ON<key>Path</key><string>ssdt.aml</string></dict></array></dict>
	<key>Kernel</key><dict><key>Add</key><array>
		<dict>ON<key>BundlePath</key><string>lilu.kext</string><key>PlistPath</key><string>Contents\Info.plist</string>
			<key>ExecutablePath</key><string>Contents/MacOS/Lilu</string></dict>
		<dict>ON<key>Arch</key><string>i386</string><key>BundlePath</key><string>Old.kext</string><key>PlistPath</key><string>a</string></dict>
	</array></dict>
	<key>Misc</key><dict>
		<key>Debug</key><dict><key>Target</key><integer>%d</integer></dict>
		<key>Security</key><dict><key>HaltLevel</key><integer>%d</integer></dict>
		<key>Tools</key><array><dict>ON<key>Path</key><string>Shell.efi</string></dict></array>
	</dict>
	<key>UEFI</key><dict><key>Drivers</key><array>
		<dict>ON<key>Path</key><string>HfsPlus.efi</string></dict>
		<dict>ON<key>Path</key><string>ResetNvramEntry.efi</string></dict>
		<dict><key>Enabled</key><false/><key>Path</key><string>Off.efi</string></dict>
	</array></dict></dict></plist>`
	return files{
		bootFile:                         program(x64),
		mainFile:                         program(x64),
		configFile:                       strings.ReplaceAll(fmt.Sprintf(config, target, haltLevel), "ON", "<key>Enabled</key><true/>"),
		"OC/ACPI/SSDT.aml":               "SSDT\x08\x00\x00\x00",
		"OC/Drivers/HFSPlus.efi":         program(x64),
		"OC/Drivers/ResetNvramEntry.efi": program(x64),
		"OC/Tools/Shell.efi":             program(x64),

		"OC/Kexts/Lilu.kext/Contents/Info.plist": "plist",
		"OC/Kexts/Lilu.kext/Contents/MacOS/Lilu": "code",
	}
}

func collectWarnings(t *testing.T) (context.Context, *strings.Builder) {
	var warnings strings.Builder
	return event.With(t.Context(), func(e event.Event) { warnings.WriteString(e.Message) }), &warnings
}

func TestALoadersBadFileIsNamed(t *testing.T) {
	const driver, kext, table = "OC/Drivers/HFSPlus.efi", "OC/Kexts/Lilu.kext/Contents/MacOS/Lilu", "OC/ACPI/SSDT.aml"
	halting := soundLoader(3, errorLevel)
	renamed := func(from, to string) files { return halting.without(from).with(files{to: halting[from]}) }
	for name, c := range map[string]struct {
		loader  files
		refused bool
		want    string
	}{
		"sound":             {halting, false, ""},
		"no driver":         {halting.without(driver), true, "OC/Drivers/HfsPlus.efi is enabled in config.plist, but is missing"},
		"with the log off":  {soundLoader(0, errorLevel).without(driver), false, "HfsPlus.efi"},
		"with no halting":   {soundLoader(3, 0).without(driver), false, "HfsPlus.efi"},
		"web page":          {halting.with(files{driver: "<html>"}), true, "HfsPlus.efi is enabled in config.plist, but is not an EFI program"},
		"cut driver":        {halting.with(files{driver: program(x64)[:200]}), true, "is cut short"},
		"32-bit driver":     {halting.with(files{driver: program(0x14c)}), true, "32-bit"},
		"no picker tool":    {halting.without("OC/Drivers/ResetNvramEntry.efi"), false, "ResetNvramEntry.efi"},
		"no kext plist":     {halting.without("OC/Kexts/Lilu.kext/Contents/Info.plist"), true, "lilu.kext/Contents/Info.plist"},
		"no kext code":      {halting.without(kext), true, "Contents/MacOS/Lilu"},
		"kext in LFS":       {halting.with(files{kext: pointer}), false, "git lfs pull"},
		"no table":          {halting.without(table), false, "ssdt.aml"},
		"halts on warnings": {soundLoader(3, errorLevel|warningLevel).without(table), true, "ssdt.aml"},
		"table's source":    {halting.with(files{table: "DefinitionBlock"}), false, "compiled ACPI table"},
		"no tool":           {halting.without("OC/Tools/Shell.efi"), false, "OC/Tools/Shell.efi"},
		"OpenCore in LFS":   {halting.with(files{mainFile: pointer}), true, "OpenCore.efi is a Git LFS pointer"},
		"32-bit OpenCore":   {halting.with(files{mainFile: program(0x14c)}), true, "OpenCore.efi is a 32-bit"},
		"unknown OpenCore":  {halting.with(files{mainFile: "text"}), false, "OpenCore.efi is not an EFI program"},
		"no OpenCore":       {halting.without(mainFile), true, "it has no OC/OpenCore.efi"},
		"32-bit tree":       {renamed(bootFile, "BOOT/BOOTIA32.efi"), true, "X64"},
		"config in LFS":     {halting.with(files{configFile: pointer}), true, "git lfs pull"},
		"sample":            {renamed(configFile, "OC/Sample.plist"), true, "if OC/Sample.plist is the configuration, rename it"},
		"from Notepad":      {renamed(configFile, "OC/config.plist.txt"), true, "config.plist.txt"},
	} {
		t.Run(name, func(t *testing.T) {
			s, lease := newStore(t)
			folder := c.loader.folder(t)
			for range 2 { // the second finds it stored
				ctx, warnings := collectWarnings(t)
				_, err := s.Resolve(ctx, lease, folder, nil)
				if c.refused {
					wantError(t, err, fault.Invalid, c.want)
				} else if err != nil || !strings.Contains(warnings.String(), c.want) || c.want == "" && warnings.Len() > 0 {
					t.Errorf("got %v and the warnings %q, want the warning %q", err, warnings, c.want)
				}
			}
		})
	}
}

func TestAStoredLoaderWithFlawsStillStarts(t *testing.T) {
	s, lease := newStore(t)
	unchecked := tree{}
	for name, content := range soundLoader(3, errorLevel).without("OC/Drivers/HFSPlus.efi") {
		unchecked[name] = []byte(content)
	}
	l, err := s.add(lease, unchecked)
	must(t, err)
	must(t, state.WriteRecord(s.dir, filepath.Join(s.dir.Loaders(), installedFile), installation{recordVersion, l, "earlier"}))
	ctx, warnings := collectWarnings(t)
	if got, err := s.Resolve(ctx, lease, "", nil); got != l || err != nil || !strings.Contains(warnings.String(), "HfsPlus.efi") {
		t.Errorf("got %s, %v and the warnings %q", got, err, warnings)
	}
	must(t, s.WriteBootDisk(ctx, l, Boot{Identity: testIdentity()}, filepath.Join(t.TempDir(), "boot")))
}

func TestAPlistThatOpenCoreReadsIsAccepted(t *testing.T) {
	const start, pair, end = "<plist><dict>", "<key>A</key><string>b\x01 & &#0; c</string>", "</dict></plist>"
	for _, source := range []string{
		start + "<!-- made with --flag, <? and <key> --->" + pair + end,
		start + pair + end + "\x00\x00",
		start + pair + end + "\x1a",
		start + pair + end + "ing></dict></plist>", // the end of a longer file that it was written over
		`<?xml version="1.1" encoding="latin1"?>` + start + pair + end,
	} {
		config, err := parsePlist([]byte(source))
		if err != nil || len(config.children) != 2 || config.get("A").text != "b\x01 & &#0; c" {
			t.Errorf("%q gave %+v and %v", source, config, err)
		}
	}
	_, err := parsePlist([]byte("<plist><!--\n\n--></array>"))
	wantError(t, err, fault.Failed, "line 3")
}
