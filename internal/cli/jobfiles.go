package cli

import (
	"strings"

	"github.com/spf13/pflag"

	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/guest"
	"cocoon-macos/internal/job"
)

// jobFileFlags say what a job copies in and out.
type jobFileFlags struct {
	copyIn, copyOut []string
	options         guest.Copy
}

func (f *jobFileFlags) add(flags *pflag.FlagSet) {
	flags.StringArrayVar(&f.copyIn, "copy-in", nil, "copy `HOST:GUEST` before the command; repeatable")
	flags.StringArrayVar(&f.copyOut, "copy-out", nil, "copy `GUEST:HOST` after the command, even if it failed; GUEST may be a glob; repeatable")
	addCopyFlags(flags, &f.options)
}

func (f jobFileFlags) parse() (job.Files, error) {
	if len(f.copyIn) == 0 && !f.options.Ignore.IsZero() {
		return job.Files{}, fault.Invalid.Errorf("--exclude and --gitignore filter what --copy-in copies, and there is none")
	}
	// Only the host's side may hold a colon.
	copyIn, err := f.parseCopies("--copy-in HOST:GUEST", f.copyIn, strings.LastIndex)
	if err != nil {
		return job.Files{}, err
	}
	copyOut, err := f.parseCopies("--copy-out GUEST:HOST", f.copyOut, strings.Index)
	if err != nil {
		return job.Files{}, err
	}
	return job.Files{In: copyIn, Out: copyOut}, nil
}

func (f jobFileFlags) parseCopies(usage string, pairs []string, find func(text, colon string) int) (copies []guest.Copy, err error) {
	for _, pair := range pairs {
		colon := find(pair, ":")
		if colon <= 0 || colon == len(pair)-1 {
			return nil, fault.Invalid.Errorf("%q is not two paths; write %s, with . for the current or the home folder", pair, usage)
		}
		files := f.options
		files.From = pair[:colon]
		files.To = pair[colon+1:]
		copies = append(copies, files)
	}
	return copies, nil
}
