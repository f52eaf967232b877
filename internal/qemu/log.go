package qemu

import (
	"io"
	"os"
	"strings"
)

// IsNoise reports whether a line of QEMU's output is a warning that is expected: about
// the dozens of CPU features that the emulator lacks, or about the spare slirp.
func IsNoise(line string) bool {
	return strings.Contains(line, "TCG doesn't support requested feature") || strings.Contains(line, "netdev "+spareSlirpID+" has no peer")
}

// LastError returns the end of QEMU's log at path, as one line.
func LastError(path string) string {
	const maxBytes = 64 << 10
	const maxLines = 3
	file, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer file.Close()
	_, _ = file.Seek(-maxBytes, io.SeekEnd) // fails on a shorter log, which is read whole
	text, _ := io.ReadAll(file)
	var lines []string
	for line := range strings.Lines(string(text)) {
		line = strings.TrimSpace(line)
		// A dump of the CPU's registers follows the line that says what went wrong in KVM.
		if strings.HasPrefix(line, "EAX=") || strings.HasPrefix(line, "RAX=") {
			break
		}
		if line != "" && !IsNoise(line) && !strings.Contains(line, "warning: host doesn't support") {
			lines = append(lines, line)
		}
	}
	return strings.Join(lines[max(0, len(lines)-maxLines):], "; ")
}
