package guest

import (
	"fmt"
	"path"
	"slices"
	"strings"
)

// A command starts by a short exchange with the guest, the startup protocol:
//
//  1. The account's shell, whichever it is, gets a fixed line that starts a POSIX shell.
//  2. That shell prints a hello marker with its pid, reads one line of script from
//     standard input, and runs it.
//  3. The script prints a ready marker, and execs the command.
//
// So one way of quoting serves every guest, and variables are in no argv. Whatever
// a profile prints comes before a marker, and is dropped.
//
// For sudo, the first script starts a second /bin/sh as root. The password is sent
// only in answer to sudo's prompt, so the command can never read it from its input.
// For the desktop, root's script starts a third shell in the desktop's session.

// The markers, written <cocoon:KIND:NUMBER>.
const (
	markerHello    = "hello"
	markerPassword = "password"
	markerReady    = "ready"
)

const (
	printReady = `printf "<cocoon:%s:0>" ` + markerReady
	readScript = `printf "<cocoon:%s:%s>" ` + markerHello + ` $$ >&2; IFS= read -r cocoon_script && eval "$cocoon_script"`

	// systemPath finds the system's own tools without the cost of a login shell.
	systemPath = "PATH=/usr/bin:/bin:/usr/sbin:/sbin"
)

// plainShell starts the protocol without reading a profile.
func plainShell() string { return "exec /bin/sh -c " + Quote(readScript) }

// zshProfile makes a login shell of the system's zsh, which sshd has already started:
// it reads the files that `zsh -l` would, in that order. A second zsh would take as
// long again as the rest of a short command.
const zshProfile = `setopt login; for cocoon_file in /etc/{,zsh/}zprofile .zprofile /etc/{,zsh/}zlogin .zlogin; do ` +
	`if [[ $cocoon_file == .* ]]; then cocoon_file=${ZDOTDIR:-$HOME}/$cocoon_file; elif [[ ! -o globalrcs ]]; then continue; fi; ` +
	`if [[ -o rcs && -r $cocoon_file ]]; then source "$cocoon_file"; fi; done </dev/null >/dev/null; `

// zshAsSh makes that zsh act as /bin/sh, without the profile's functions and aliases.
const zshAsSh = `builtin unfunction -m "*"; emulate -R sh; setopt no_aliases; ` + readScript + "; exit"

// loginShell reads the user's profile and then starts the protocol.
// The profile gets neither the command's input nor its output.
func (c Command) loginShell() string {
	next := zshAsSh
	if len(c.Env) > 0 {
		next = plainShell() // to zsh, names such as path, status and USERNAME are special
	}
	return `test "$SHELL" = /bin/zsh && eval ` + Quote(zshProfile+next) + "; " +
		`exec "$SHELL" -l -c ` + Quote(plainShell()+" <&8 >&9 8<&- 9>&-") + " 8<&0 9>&1 </dev/null >/dev/null"
}

// sudoScript restarts the protocol as root, and keeps PATH from sudo's secure_path.
// With -k, sudo caches no credentials.
func sudoScript() string {
	return `cd; exec sudo -k -S -p "<cocoon:` + markerPassword + `:0>" /bin/sh -c ` + Quote(`PATH=$1; `+readScript) + ` sh "$PATH"`
}

// scripts returns the script for each shell of the protocol in turn.
func (c Command) scripts(sudo bool) []string {
	var scripts []string
	if sudo {
		scripts = append(scripts, sudoScript())
	}
	if c.Desktop {
		scripts = append(scripts, c.desktopScript())
	}
	return append(scripts, c.script(sudo && c.Sudo))
}

// script returns the shell script that execs the command.
// It starts in the home folder, even if a profile changed folders.
func (c Command) script(afterSudo bool) string {
	var steps []string
	if !afterSudo {
		steps = append(steps, "{ cd || :; }")
	}
	if c.TTY != nil {
		steps = append(steps, "stty echo icanon")
	}
	if c.Dir != "" {
		steps = append(steps, "cd "+Quote(pathArgument(c.Dir)))
	}
	exported, launcher := exports(c.Env)
	steps = append(steps, exported...)
	if c.TTY == nil {
		steps = append(steps, printReady)
	}
	words := slices.Concat(launcher, c.Args)
	for i, word := range words {
		words[i] = Quote(word)
	}
	run := "exec " + strings.Join(words, " ")
	if c.inline {
		run = "set -- " + strings.Join(words[1:], " ") + " && eval " + words[0]
	}
	return strings.Join(append(steps, printReady+" >&2", run), " && ")
}

// pathArgument turns a user's guest path into one that no tool takes for a flag.
// Commands start in the home folder, so that is what ~ and a relative path mean.
func pathArgument(name string) string {
	if path.IsAbs(name) {
		return name
	}
	if name == "~" || strings.HasPrefix(name, "~/") {
		return "." + name[1:]
	}
	return "./" + name
}

// Quote makes any text one word for a shell. It adds no backslash, which fish would read.
func Quote(text string) string {
	return "'" + strings.ReplaceAll(text, "'", `'"'"'`) + "'"
}

// oneLine rewrites a script as a line of printable ASCII, which passes
// unchanged through a terminal and through `read` in any locale.
func oneLine(script string) string {
	if !strings.ContainsFunc(script, func(r rune) bool { return r < ' ' || r > '~' }) {
		return script + "\n"
	}
	var escaped strings.Builder
	for _, b := range []byte(script) {
		if b < ' ' || b > '~' || b == '\\' || b == '%' || b == '\'' {
			fmt.Fprintf(&escaped, `\%03o`, b)
		} else {
			escaped.WriteByte(b)
		}
	}
	return `eval "$(printf '` + escaped.String() + "')\"\n"
}
