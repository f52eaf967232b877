package opencore

import (
	"encoding/base64"
	"strings"
)

// Install says whether install media is attached, and whether the system disk is blank.
type Install int

// The cases.
const (
	NoInstaller Install = iota
	OnBlankDisk         // the system disk was never written, so only the media can boot
	OnUsedDisk          // the system disk may boot too
)

// The picker's timeouts, in seconds.
const (
	waitForChoice = 0
	// fallbackTimeout is for a hidden picker, which OpenCore shows after all if it finds only auxiliary entries.
	fallbackTimeout = 5
	installTimeout  = 10
)

// setPicker's settings apply to every reboot until QEMU ends, so an installer must never meet a picker that
// waits. After the timeout, or with no picker, OpenCore boots the entry that NVRAM names, which
// is how macOS's installer leads from each of its stages to the next.
func (b Boot) setPicker(config *node) {
	picker := config.dict("Misc", "Boot")
	show := false
	timeout := fallbackTimeout
	switch {
	case b.ShowPicker:
		show = true
		timeout = waitForChoice
	case b.Install == OnUsedDisk:
		show = true
		timeout = installTimeout
		// The graphical picker is reported to take USB enumeration for input, which cancels the timeout.
		picker.set("PickerMode", text("Builtin"))
	}
	picker.set("ShowPicker", boolean(show))
	picker.set("HideAuxiliary", boolean(!show)) // Recovery is auxiliary
	picker.set("Timeout", integer(timeout))
	if !show && b.Install == NoInstaller {
		disableToolEntries(config)
	}
}

// disableToolEntries turns off the drivers that only add a tool to the picker. With a tool to offer,
// OpenCore shows a hidden picker when it finds no system, and logs nothing. Without one it reports the failure.
func disableToolEntries(config *node) {
	for _, driver := range config.get("UEFI", "Drivers").children {
		if addsOnlyATool(driver) {
			driver.set("Enabled", boolean(false))
		}
	}
}

func addsOnlyATool(driver *node) bool {
	name := strings.ToLower(driver.get("Path").text)
	return name == "resetnvramentry.efi" || name == "togglesipentry.efi"
}

// setInstallLanguage spares Recovery its language chooser, unless the loader names a language
// itself. OpenCore adds only what NVRAM lacks, so a choice made in the guest stays.
func setInstallLanguage(config *node) {
	const key, english = "prev-lang:kbd", "en-US:0"
	variables := config.dict("NVRAM", "Add", appleBootGUID)
	if strings.TrimSpace(variables.get(key).text) == "" {
		variables.set(key, &node{tag: "data", text: base64.StdEncoding.EncodeToString([]byte(english))})
	}
}
