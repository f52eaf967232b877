package mount

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"
)

func TestParse(t *testing.T) {
	for text, want := range map[string]Mount{
		".:src":             {Host: ".", Guest: "src"},
		"/a:b:~/x/../y/:RO": {Host: "/a:b", Guest: "y", ReadOnly: true},
		"a:/Volumes/a b:rw": {Host: "a", Guest: "/Volumes/a b"},
		"a:ro:rw":           {Host: "a", Guest: "ro"},
	} {
		if got, err := Parse(text); err != nil || got != want {
			t.Errorf("%q gives %+v and %v, want %+v", text, got, err, want)
		}
	}
	for _, text := range []string{"", "ro", "a", "a:", ":b", "a:ro", "a:~", "a:/", "a:../b", "a:b\nc", "a:" + strings.Repeat("b", maxPath+1)} {
		if got, err := Parse(text); err == nil {
			t.Errorf("%q gives %+v", text, got)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, text := range []string{".:src", "a:b:c:ro", "a:./ro", "a:./RW", "a:./~", "a:./~/b"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		m, err := Parse(text)
		if err != nil {
			return
		}
		if again, err := Parse(m.String()); err != nil || again != m {
			t.Errorf("%q gives %+v, whose text gives %+v and %v", text, m, again, err)
		}
	})
}

func TestANewMountGetsNoNumberOfTheListThatItReplaces(t *testing.T) {
	var old, next []Mount
	for i := range Max {
		old = append(old, Mount{Host: "/old", Guest: fmt.Sprint(i)})
		next = append(next, Mount{Host: "/new", Guest: fmt.Sprint(i)})
	}
	old = Numbered(nil, old)
	next[3] = Mount{Host: "/old", Guest: "3"}
	for i, m := range Numbered(old, next) {
		number, served := NumberAt(m.Number.Server())
		if !served || number != m.Number || (m.Number < Max) != (i == 3) {
			t.Errorf("%s has the number %d", m, m.Number)
		}
	}
	for _, server := range []string{"10.0.2.4:2048", "10.0.2.4:2081", "10.0.2.2:2049"} {
		if _, served := NumberAt(netip.MustParseAddrPort(server)); served {
			t.Errorf("%s is taken for a mount's server", server)
		}
	}
}

func TestAReadOnlyShareStaysSo(t *testing.T) {
	folder, err := Resolve(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	shares, err := ParseShares([]string{"sdk=" + folder + ":ro"})
	if err != nil {
		t.Fatal(err)
	}
	got, err := shares.Resolve(Mount{Host: "sdk", Guest: "sdk"})
	if err != nil || got != (Mount{Host: folder, Guest: "sdk", ReadOnly: true}) {
		t.Errorf("got %+v and %v", got, err)
	}
	for _, bad := range [][]string{{"sdk"}, {"=" + folder}, {"a/b=" + folder}, {"a=" + folder + "/absent"}, {"a=" + folder, "a=" + folder}} {
		if _, err := ParseShares(bad); err == nil {
			t.Errorf("%q is accepted", bad)
		}
	}
}
