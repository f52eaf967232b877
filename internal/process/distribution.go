package process

import (
	"os"
	"strings"
)

// family is a group of Linux distributions that share their package names.
type family struct {
	install string            // the command that installs a package
	renamed map[string]string // its names for Debian's packages, where they differ
}

var (
	fedora = family{"dnf install", map[string]string{
		"qemu-utils": "qemu-img", "libarchive-tools": "bsdtar", "ovmf": "edk2-ovmf", "tesseract-ocr": "tesseract",
	}}
	rhel = family{"dnf install", map[string]string{
		"qemu-system-x86": "qemu-kvm", "qemu-utils": "qemu-img", "libarchive-tools": "bsdtar", "ovmf": "edk2-ovmf", "tesseract-ocr": "tesseract",
	}}
	arch = family{"pacman -S", map[string]string{
		"qemu-utils": "qemu-img", "libarchive-tools": "libarchive", "ovmf": "edk2-ovmf", "containernetworking-plugins": "cni-plugins",
		"tesseract-ocr": "tesseract tesseract-data-eng",
	}}
	suse = family{"zypper install", map[string]string{
		"qemu-system-x86": "qemu-x86", "qemu-utils": "qemu-tools", "libarchive-tools": "bsdtar", "ovmf": "qemu-ovmf-x86_64",
		"containernetworking-plugins": "cni-plugins",
	}}

	// families are keyed by the IDs of os-release(5).
	families = map[string]family{
		"debian": {install: "apt-get install"}, "ubuntu": {install: "apt-get install"},
		"fedora": fedora, "rhel": rhel, "centos": rhel, "ol": rhel, "arch": arch, "suse": suse,
	}
)

// InstallAdvice says how to install, on this host's distribution, what Debian packages under the given name.
func InstallAdvice(debianPackage string) string {
	osRelease, _ := os.ReadFile("/etc/os-release") // without it, the distribution is unknown
	return installAdvice(string(osRelease), debianPackage)
}

func installAdvice(osRelease, debianPackage string) string {
	for _, id := range distributionIDs(osRelease) {
		family, known := families[id]
		if !known {
			continue
		}
		name, renamed := family.renamed[debianPackage]
		if !renamed {
			name = debianPackage
		}
		return "install it (" + family.install + " " + name + ")"
	}
	return "install it (on Debian: apt-get install " + debianPackage + ")"
}

// distributionIDs returns a distribution's ID, then those of the ones that it derives from, closest first.
func distributionIDs(osRelease string) []string {
	values := map[string]string{}
	for line := range strings.Lines(osRelease) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		values[key] = strings.Trim(value, `"'`)
	}
	return strings.Fields(values["ID"] + " " + values["ID_LIKE"])
}
