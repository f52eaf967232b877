package plaintext

import "testing"

func TestLines(t *testing.T) {
	for saved, want := range map[string]string{
		"":                              "",
		"a":                             "a",
		"\ufeff":                        "",
		"\ufeffé\r\nb\rc\n":             "é\nb\nc\n",
		"\xff\xfe\xe9\x00\r\x00\n\x00":  "é\n",
		"\xfe\xff\x00\xe9\x00\r\x00\n":  "é\n",
		"caf\xe9, in Latin-1 \xef\xbb.": "caf\xe9, in Latin-1 \xef\xbb.",
	} {
		if got := Lines([]byte(saved)); got != want {
			t.Errorf("%q reads as %q, want %q", saved, got, want)
		}
	}
}
