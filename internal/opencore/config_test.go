package opencore

import (
	"bytes"
	"encoding/binary"
	"flag"
	"os"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"

	"cocoon-macos/internal/fault"
)

var update = flag.Bool("update", false, "rewrite the golden files")

func configured(t *testing.T, source string, boot Boot) *node {
	t.Helper()
	config, err := parsePlist([]byte(source))
	must(t, err)
	boot.Identity = testIdentity()
	must(t, boot.apply(config))
	return config
}

func TestGoldenConfig(t *testing.T) {
	source := string(read(t, "testdata/config.plist"))
	for name, boot := range map[string]Boot{
		"testdata/default.golden.plist": {},
		"testdata/options.golden.plist": {ShowPicker: true, BootArgs: " -v\tdebug=0x100\r\n", Resolution: "1920 X 1080"},
	} {
		got := configured(t, source, boot).encode()
		if *update {
			must(t, os.WriteFile(name, got, 0o644))
		}
		if !bytes.Equal(got, read(t, name)) {
			t.Errorf("%s differs; review it with -update:\n%s", name, got)
		}
	}
}

func TestConfigAsPeopleSaveIt(t *testing.T) {
	source := string(read(t, "testdata/config.plist"))
	wide := func(order binary.ByteOrder) string {
		data, err := binary.Append(nil, order, utf16.Encode([]rune("\ufeff"+strings.Replace(source, "UTF-8", "UTF-16", 1))))
		must(t, err)
		return string(data)
	}
	want := configured(t, source, Boot{BootArgs: "-v"}).encode()
	for name, saved := range map[string]string{
		"BOM and CRLF":      "\ufeff" + strings.ReplaceAll(source, "\n", "\r\n"),
		"UTF-16LE":          wide(binary.LittleEndian),
		"UTF-16BE":          wide(binary.BigEndian),
		"one line":          strings.NewReplacer("\n\t\t\t\tAQ==\n\t\t\t\t", "\n\t\t\t\tAQ==\n\t\t\t\t", "\n", "", "\t", "").Replace(source),
		"blank first line":  "\n  " + source + "\n\n",
		"no prologue":       strings.SplitN(source, "\n", 3)[2],
		"comments":          strings.ReplaceAll(source, "<key>", "<!-- <key>off</key> --><key>"),
		"long empty tags":   strings.NewReplacer("<true/>", "<true></true>", "<false/>", "<false />", "<array/>", "<array>\n</array>").Replace(source),
		"repeated key":      strings.Replace(source, "<key>Timeout</key>", "<key>ShowPicker</key><true/><key>Timeout</key>", 1),
		"boot-args as data": strings.Replace(source, "<string>keepsyms=1</string>", "<data>\n a2VlcHN5\n bXM9MQA=\n</data>", 1),
	} {
		if got := configured(t, saved, Boot{BootArgs: "-v"}).encode(); !bytes.Equal(got, want) {
			t.Errorf("%s gives\n%s", name, got)
		}
	}
	if got := configured(t, strings.Replace(source, "&amp;", "& \xe9", 1), Boot{}).get("#Note").text; !strings.Contains(got, "Q & ? A") {
		t.Errorf("a bare & and a Latin-1 byte give %q", got)
	}
}

func TestBadConfig(t *testing.T) {
	for source, message := range map[string]string{
		"":                                       "not a property list",
		"{}":                                     "not a property list",
		"bplist00":                               "plutil",
		"<plist><array/></plist>":                "not a property list",
		"<plist><dict>\n</array></plist>":        "line 2: </array>",
		"<plist><dict><key/></dict></plist>":     "alternate",
		"</plist><plist><dict/></plist>":         "out of place",
		strings.Repeat("<array>", 100_000):       "nested",
		strings.Repeat(" ", int(maxPlistSize)+1): "over 4MiB",
	} {
		_, err := parsePlist([]byte(source))
		wantError(t, err, fault.Failed, message)
	}
}

func TestBootCheck(t *testing.T) {
	for boot, message := range map[Boot]string{
		{BootArgs: "</string>"}:               "'<'",
		{BootArgs: "–v"}:                      "'–'",
		{BootArgs: "a\x00"}:                   "ASCII",
		{BootArgs: strings.Repeat("x", 2000)}: "768",
		{Resolution: "1920"}:                  "1920x1080",
		{Resolution: "1234x777"}:              "640x480",
		{Resolution: "3840x2160"}:             "2560x1600",
	} {
		wantError(t, boot.Check(), fault.Invalid, message)
	}
}

func TestEmulatesSMC(t *testing.T) {
	s, lease := newStore(t)
	on := loaderFiles(t)
	before, after, _ := strings.Cut(on[configFile], "VirtualSMC")
	off := on.with(files{configFile: before + "VirtualSMC" + strings.Replace(after, "<true/>", "<false/>", 1)})
	for want, tree := range map[bool]files{true: on, false: off} {
		l, err := s.Resolve(t.Context(), lease, tree.folder(t), nil)
		must(t, err)
		if got, err := s.EmulatesSMC(l); got != want || err != nil {
			t.Errorf("got %v, %v; want %v", got, err, want)
		}
	}
}

func FuzzPlist(f *testing.F) {
	f.Add(read(f, "testdata/config.plist"))
	f.Fuzz(func(t *testing.T, data []byte) {
		config, err := parsePlist(data)
		if err != nil {
			return
		}
		must(t, Boot{Identity: testIdentity(), BootArgs: "-v"}.apply(config))
		again, err := parsePlist(config.encode())
		must(t, err)
		if again.get("PlatformInfo", "Generic", "MLB").text != testIdentity().MLB ||
			!slices.Contains(strings.Fields(again.get("NVRAM", "Add", appleBootGUID, "boot-args").text), "-v") {
			t.Errorf("the changes are lost in\n%s", config.encode())
		}
	})
}
