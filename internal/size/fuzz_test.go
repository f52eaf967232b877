package size

import (
	"strconv"
	"testing"
)

func FuzzParse(f *testing.F) {
	for _, seed := range []string{"100Gi", " 1.5 tb\r\n", ".5k", "8192", "512B", "8191.99999999999999999P", "-1", "1e3", "0x10"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		bytes, err := Parse(text, MiB)
		if err != nil {
			return
		}
		if again, err := Parse(strconv.FormatInt(bytes, 10)+"B", MiB); bytes < 0 || again != bytes || err != nil {
			t.Errorf("%q is %d bytes, and that is %d (%v)", text, bytes, again, err)
		}
		// What people are shown can be typed back, and is off by no more than its rounding.
		if shown, err := Parse(Format(bytes), 1); bytes < 1<<62 && (err != nil || max(shown-bytes, bytes-shown) > bytes/19) {
			t.Errorf("%d bytes are shown as %s, which is %d (%v)", bytes, Format(bytes), shown, err)
		}
	})
}
