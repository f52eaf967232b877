// Package vocab lets a message refer to a field or a verb without knowing who will read it.
//
// The same remedy is `vm stop --force` in the CLI and a route in the API. So a package below
// the fronts passes a Field or a Verb as an argument of its message, and each front brings the
// Words for them.
package vocab

import (
	"context"
	"strings"
)

// Field is a setting, or an option of a verb, by its name in JSON.
type Field string

// The options that several verbs have. Package spec names the settings.
const (
	Name  Field = "name"
	Tag   Field = "tag"
	Force Field = "force"
)

// Is returns the field together with a value, as in "net is user".
func (f Field) Is(value string) Argument { return Argument{Field: f, Value: value} }

func (f Field) String() string { return string(f) }

// Argument is a field with the value to give it.
type Argument struct {
	Field Field
	Value string // empty where the name says it all
}

func (a Argument) String() string {
	if a.Value == "" {
		return string(a.Field)
	}
	return string(a.Field) + "=" + a.Value
}

// Verb is something that a user can ask for.
type Verb string

// The verbs that messages point to.
const (
	Start         Verb = "start"
	Stop          Verb = "stop"
	Suspend       Verb = "suspend"
	Remove        Verb = "remove"
	Set           Verb = "set"
	Unmount       Verb = "unmount"
	Exec          Verb = "exec"
	Copy          Verb = "copy"
	Shell         Verb = "shell"
	Key           Verb = "key"
	Snapshot      Verb = "snapshot"
	ListSnapshots Verb = "list snapshots"
	Compact       Verb = "compact"
	Commit        Verb = "commit"
	ListImages    Verb = "list images"
	PullImage     Verb = "pull image"
	TagImage      Verb = "tag image"
	RemoveImage   Verb = "remove image"
	InstallLoader Verb = "install loader"
	Login         Verb = "log in"
	Logout        Verb = "log out"
	Collect       Verb = "collect garbage"
	Doctor        Verb = "check host"
	ShowLimits    Verb = "show limits"
	SetLimits     Verb = "set limits"
)

// On returns a call of the verb for one VM, image or registry.
func (v Verb) On(target string) Call { return Call{Verb: v, Target: target} }

// With returns a call of the verb with a field.
func (v Verb) With(field Field, value string) Call { return Call{Verb: v}.With(field, value) }

// Forced returns a call of the verb with Force.
func (v Verb) Forced() Call { return v.With(Force, "") }

func (v Verb) String() string { return Call{Verb: v}.String() }

// Call is a verb with what to give it.
type Call struct {
	Verb     Verb
	Target   string   // may be empty
	Argument Argument // may be zero
}

// With returns the call with a field. The value is empty for a switch.
func (c Call) With(field Field, value string) Call {
	c.Argument = field.Is(value)
	return c
}

func (c Call) String() string {
	words := []string{string(c.Verb)}
	if c.Target != "" {
		words = append(words, c.Target)
	}
	if c.Argument.Field != "" {
		words = append(words, "with", c.Argument.String())
	}
	return "`" + strings.Join(words, " ") + "`"
}

// Words are how one front spells fields and verbs.
type Words interface {
	Argument(Argument) string
	Call(Call) string
}

type wordsKey struct{}

// With returns a context whose messages are spelled in words.
func With(ctx context.Context, words Words) context.Context {
	return context.WithValue(ctx, wordsKey{}, words)
}
