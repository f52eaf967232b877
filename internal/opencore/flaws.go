package opencore

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path"
	"slices"
	"strings"

	"cocoon-macos/internal/event"
)

// The levels at which OpenCore logs a bad file. They are bits of Misc/Security/HaltLevel.
const (
	notLogged    = 0
	warningLevel = 0x2
	errorLevel   = 0x80000000
)

// maxFlawsShown keeps a sample configuration, which enables many files, from filling the screen.
const maxFlawsShown = 5

// flaw is a file of a loader that is missing or wrong.
type flaw struct {
	text  string
	fatal bool // the boot ends there
}

// enabledFile is a file that config.plist tells OpenCore to load.
type enabledFile struct {
	name  string
	level int                 // at which OpenCore logs that it is missing, or that check fails
	check func(sample) string // nil if OpenCore takes any content
}

// findFlaws checks OpenCore's own programs, and the files that the configuration enables.
func findFlaws(config *node, open openFile) (flaws []flaw) {
	for _, name := range []string{bootFile, mainFile} {
		file, _ := open(name)
		if problem := checkProgram(file); problem != "" {
			// What else the firmware can load is for the firmware to say.
			flaws = append(flaws, flaw{text: name + " " + problem, fatal: problem != notAProgram})
		}
	}
	halts := haltLevel(config)
	for _, enabled := range enabledFiles(config) {
		file, found := open(enabled.name)
		level := enabled.level
		var problem string
		switch {
		case !found:
			problem = "is missing"
		case enabled.check != nil:
			problem = enabled.check(file)
		default:
			problem = checkContent(file)
			level = notLogged
		}
		if problem != "" {
			text := fmt.Sprintf("%s is enabled in config.plist, but %s", enabled.name, problem)
			flaws = append(flaws, flaw{text: text, fatal: level&halts != 0})
		}
	}
	return flaws
}

// haltLevel returns the levels of message at which OpenCore halts. With its log off it never does.
func haltLevel(config *node) int {
	level := config.get("Misc", "Security", "HaltLevel")
	switch {
	case config.get("Misc", "Debug", "Target").number()&logEnabled == 0:
		return 0
	case level.tag != "integer":
		return errorLevel
	}
	return level.number()
}

func enabledFiles(config *node) (files []enabledFile) {
	add := func(folder string, name *node, level int, check func(sample) string) {
		if text := strings.TrimSpace(name.text); text != "" {
			files = append(files, enabledFile{path.Clean(strings.ReplaceAll(folder+"/"+text, `\`, "/")), level, check})
		}
	}
	for _, driver := range enabledEntries(config, "UEFI", "Drivers") {
		level := errorLevel
		if addsOnlyATool(driver) { // most starts turn it off
			level = notLogged
		}
		add("OC/Drivers", driver.get("Path"), level, checkProgram)
	}
	for _, kext := range enabledEntries(config, "Kernel", "Add") {
		if kext.get("Arch").text == "i386" { // a 64-bit kernel skips it
			continue
		}
		bundle := "OC/Kexts/" + strings.TrimSpace(kext.get("BundlePath").text)
		add(bundle, kext.get("PlistPath"), errorLevel, nil)
		add(bundle, kext.get("ExecutablePath"), errorLevel, nil)
	}
	for _, table := range enabledEntries(config, "ACPI", "Add") {
		add("OC/ACPI", table.get("Path"), warningLevel, checkTable)
	}
	for _, tool := range enabledEntries(config, "Misc", "Tools") {
		add("OC/Tools", tool.get("Path"), notLogged, checkProgram) // it is read only when chosen
	}
	return files
}

func enabledEntries(config *node, keys ...string) []*node {
	entries := slices.Clone(config.get(keys...).children)
	return slices.DeleteFunc(entries, func(entry *node) bool { return entry.get("Enabled").tag != "true" })
}

// summarize joins the first flaws, and counts the rest.
func summarize(flaws []flaw) string {
	var texts []string
	for _, f := range flaws[:min(len(flaws), maxFlawsShown)] {
		texts = append(texts, f.text)
	}
	if more := len(flaws) - len(texts); more > 0 {
		texts = append(texts, fmt.Sprintf("%d more files are missing or wrong", more))
	}
	return strings.Join(texts, "; ")
}

// refuseFatalFlaws is for a loader that is about to be stored.
func refuseFatalFlaws(config *node, open openFile) error {
	fatal := slices.DeleteFunc(findFlaws(config, open), func(f flaw) bool { return !f.fatal })
	if len(fatal) == 0 {
		return nil
	}
	return errors.New("its boot would halt: " + summarize(fatal))
}

// warnOfFlaws is for a stored loader. It refuses nothing, since an earlier release may have stored it.
func (s *Store) warnOfFlaws(ctx context.Context, l Loader) {
	config, err := s.config(l)
	if err != nil { // whatever uses the loader reports this
		slog.Debug("cannot check the loader: " + err.Error())
		return
	}
	if flaws := findFlaws(config, s.opener(l)); len(flaws) > 0 {
		event.Warnf(ctx, "macOS may not boot with this loader: %s", summarize(flaws))
	}
}
