package size

import "testing"

func TestParse(t *testing.T) {
	for text, want := range map[string]int64{
		"100Gi": 100 * GiB, "100GiB": 100 * GiB, "100G": 100 * GiB, "100GB": 100 * GiB, "100g": 100 * GiB, "  100 gb\r\n  ": 100 * GiB,
		"1.5T": 1536 * GiB, ".5k": 512, "0.1K": 102, "512B": 512, "8192": 8192 * MiB, "010M": 10 * MiB,
	} {
		if got, err := Parse(text, MiB); got != want || err != nil {
			t.Errorf("Parse(%q) = %d, %v; want %d", text, got, err, want)
		}
	}
	for _, text := range []string{"", "G", "-1G", "1,5G", "1e9", "0x10", "8 gigs", "1.2.3", "8192P", "99999999999999999999"} {
		if got, err := Parse(text, 1); err == nil {
			t.Errorf("Parse(%q) = %d, want an error", text, got)
		}
	}
}

func TestFormat(t *testing.T) {
	for bytes, want := range map[int64]string{0: "0B", 1023: "1023B", KiB: "1KiB", 1536 * MiB: "1.5GiB", 64 * TiB: "64TiB"} {
		if got := Format(bytes); got != want {
			t.Errorf("Format(%d) = %q, want %q", bytes, got, want)
		}
	}
}
