package cli

import (
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/guest"
)

func TestEnvFilesAsPeopleSaveThem(t *testing.T) {
	const plain = "# note\nA=1\n\n  B=two words # kept\nexport C=\"q\"\nD\nE =\n"
	want := []string{"A=1", "B=two words # kept", `C="q"`, "D", "E="}
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(plain)
	for _, text := range []string{plain, "\ufeff" + plain, strings.ReplaceAll(plain, "\n", "\r\n"), strings.TrimSpace(plain), wide} {
		if got, err := readEnvFile(strings.NewReader(text)); err != nil || !slices.Equal(got, want) {
			t.Errorf("%q gave %q and %v", text, got, err)
		}
	}
	for _, text := range []string{"KEY=-----BEGIN\nhidden+/\n", "=hidden", "A=" + strings.Repeat("hidden", int(guest.MaxCommand))} {
		if _, err := readEnvFile(strings.NewReader(text)); fault.KindOf(err) != fault.Invalid || strings.Contains(err.Error(), "hidden") {
			t.Errorf("%.30q gave %v", text, err)
		}
	}
}

func TestEnvFileValuesArriveWholeOrAreRefusedByLine(t *testing.T) {
	for text, want := range map[string][]string{
		"A = b c":                 {"A=b c"},
		"export\tA\t=\tb":         {"A=b"},
		"A= b ":                   {"A= b "},
		"A=\"b\nC=\"d\"":          {`A="b`, `C="d"`},
		"A='b' # it's\nC=it's":    {"A='b' # it's", "C=it's"},
		"A=\"C:\\\"\nB=C:\\\nC=d": {`A="C:\"`, `B=C:\`, "C=d"},
	} {
		if got, err := readEnvFile(strings.NewReader(text)); err != nil || !slices.Equal(got, want) {
			t.Errorf("%q gave %q and %v", text, got, err)
		}
	}
	for _, value := range []string{
		"\"hidden\nB=c\"", "'hidden\nmore\nYQ=='", " \"hidden\n\n# more\"", "\"hidden \\\"a\\\"\nB=c\"", "\"\nhidden\n\"",
		"`hidden\nB=c`", "hidden\\\nmore", "hidden \\\n  B=c",
	} {
		_, err := readEnvFile(strings.NewReader("FIRST=1\nA=" + value + "\n"))
		if fault.KindOf(err) != fault.Invalid || !strings.Contains(err.Error(), "value on line 2") || strings.Contains(err.Error(), "hidden") {
			t.Errorf("%q gave %v", value, err)
		}
	}
}

func FuzzReadEnvFile(f *testing.F) {
	f.Add("\ufeffA=1\r\nexport B\n#c")
	f.Fuzz(func(t *testing.T, text string) {
		entries, _ := readEnvFile(strings.NewReader(text))
		for _, entry := range entries {
			if name, _, _ := strings.Cut(entry, "="); !guest.IsVariable(name) || strings.ContainsAny(entry, "\r\n") {
				t.Errorf("%q gave the entry %q", text, entry)
			}
		}
	})
}
