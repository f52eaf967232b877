package cli

import (
	"context"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"cocoon-macos/internal/cmdline"
	"cocoon-macos/internal/guest"
	"cocoon-macos/internal/vm/spec"
)

// shorthands are the one-letter flags of settings.
var shorthands = map[spec.Setting]string{spec.Memory: "m", spec.Publish: "p", spec.Mounts: "v"}

// settingFlags are the flags of a VM's settings, as package spec declares them.
type settingFlags []*settingFlag

// settingFlag collects what is typed for one setting.
type settingFlag struct {
	setting spec.Setting
	texts   []string
}

func (*settingFlag) String() string { return "" }

func (f *settingFlag) Type() string {
	if f.setting.Describe().Form == spec.Switch {
		return "bool"
	}
	return "string"
}

func (f *settingFlag) Set(text string) error {
	if !f.setting.Describe().Form.Repeats() {
		f.texts = nil // the last one counts
	}
	f.texts = append(f.texts, text)
	return nil
}

func addSettingFlags(flags *pflag.FlagSet, settings []spec.Setting) (added settingFlags) {
	flags.SortFlags = false
	for _, setting := range settings {
		about := setting.Describe()
		value := &settingFlag{setting: setting}
		flag := flags.VarPF(value, cmdline.Flag(about.Name), shorthands[setting], settingUsage(setting))
		setGroup(flag, about.Group)
		if about.Form == spec.Switch {
			flag.NoOptDefVal = "true"
		}
		added = append(added, value)
	}
	return added
}

func settingUsage(setting spec.Setting) string {
	about := setting.Describe()
	usage := about.Help
	if about.Form == spec.Content {
		usage += ", from `FILE`"
	}
	var notes []string
	if about.Form.Repeats() {
		notes = append(notes, "repeatable")
	}
	if about.Env != "" {
		notes = append(notes, "or $"+string(about.Env))
	}
	if preset := spec.DefaultText(setting); preset != "" {
		notes = append(notes, "a new VM has "+preset)
	}
	if len(notes) == 0 {
		return usage
	}
	return usage + " (" + strings.Join(notes, "; ") + ")"
}

// given reports whether any of the flags was typed.
func (flags settingFlags) given() bool {
	return slices.ContainsFunc(flags, func(f *settingFlag) bool { return f.texts != nil })
}

// change returns what the flags say. The engine adds the environment's defaults where they apply.
func (flags settingFlags) change(ctx context.Context) (change spec.Change, err error) {
	for _, flag := range flags {
		texts := flag.texts
		if texts == nil {
			continue
		}
		if flag.setting.Describe().Form == spec.Content {
			content, err := guest.ReadKey(ctx, texts[0])
			if err != nil {
				return change, err
			}
			texts = []string{string(content)}
		}
		if err := flag.setting.Parse(&change, texts...); err != nil {
			return change, err
		}
	}
	return change, nil
}
