package spec

import (
	"slices"

	"cocoon-macos/internal/env"
	"cocoon-macos/internal/vocab"
)

// Setting is a declared setting, whatever the type of its value.
type Setting interface {
	// Describe returns what the fronts need to offer it.
	Describe() Description
	// Parse reads its value, as a user wrote it, into a change. Only a List or a Map takes several texts.
	Parse(change *Change, texts ...string) error
	// Format writes its value in a spec as Parse reads it.
	Format(s Spec) []string

	reset(s *Spec)
	copy(to, from *Spec)
	apply(s, given *Spec)
	inherit(clone, source *Spec)
	equal(a, b *Spec) bool
	validate(s *Spec) error
	show(status *Status, s *Spec)
}

// Description is all that is declared about a setting apart from its value.
type Description struct {
	Name  vocab.Field
	Item  string // what one entry of a List or a Map is called, if Name is a plural
	Group Group
	// Help says what it does. The words in backquotes stand for its value.
	Help string
	Env  env.Variable // gives new VMs their default, if it is set

	When     When
	Clone    CloneRule
	SavedRAM bool // saved RAM depends on it, so a warm clone cannot change it
	Secret   bool // it is never shown

	// HostFile is set if its value can be a path on the host, which only a local caller may give.
	HostFile bool
	// NoFile tells those values of a HostFile that are not paths. It is nil if all are.
	NoFile func(text string) bool

	Form Form // filled in from its type
}

// Group is the heading under which a setting is listed.
type Group string

// The groups.
const (
	GroupGeneral  Group = "General"
	GroupHardware Group = "Hardware"
	GroupDisks    Group = "Disk"
	GroupBoot     Group = "Boot"
	GroupNetwork  Group = "Network"
	GroupLogin    Group = "Login"
)

// When says when a change to a setting takes effect.
type When string

// The times at which a setting can change.
const (
	AtOnce       When = "at once"
	AtNextStart  When = "at the next start"
	WhileStopped When = "only while stopped"
	Never        When = "never" // it is given when the VM is made
)

// CloneRule says what a clone gets of its source's value.
type CloneRule string

// The clone rules.
const (
	// Inherited passes the value on.
	Inherited CloneRule = "inherited"
	// AutomaticPorts passes on the host ports that are picked at each start. A fixed one would clash with the source's.
	AutomaticPorts CloneRule = "only automatic ports"
	// Exclusive passes nothing on, since two VMs cannot share the value, or must not unless asked to.
	Exclusive CloneRule = "not inherited"
)

// Typed is a setting whose value is a T.
type Typed[T any] struct {
	Description
	Default T

	valueType valueType[T]
	field     func(*Spec) *T
	check     func(T) error        // may be nil
	merge     func(old, given T) T // nil if a given value replaces the old one
	forClone  func(T) T            // for the rule AutomaticPorts
	shown     func(*Status, T)     // nil for a secret
}

// all holds the settings in the order of their declarations.
var all []Setting

func declare[T any](setting Typed[T]) *Typed[T] {
	setting.Form = setting.valueType.form
	all = append(all, &setting)
	return &setting
}

// Settings returns every setting.
func Settings() []Setting { return slices.Clone(all) }

// Changeable returns the settings that can change once a VM is made.
func Changeable() []Setting {
	return slices.DeleteFunc(Settings(), func(s Setting) bool { return s.Describe().When == Never })
}

// Describe implements Setting.
func (t *Typed[T]) Describe() Description { return t.Description }

// Set puts a value in a change.
func (t *Typed[T]) Set(change *Change, value T) {
	*t.field(&change.values) = value
	change.add(t)
}

// In returns the setting's value in a change, and whether it is given there.
func (t *Typed[T]) In(change Change) (value T, given bool) {
	if !change.Has(t) {
		return value, false
	}
	return *t.field(&change.values), true
}

// Parse implements Setting.
func (t *Typed[T]) Parse(change *Change, texts ...string) error {
	if t.valueType.emptyIsUnset && texts[0] == "" {
		return nil
	}
	value, err := t.valueType.parse(texts)
	if err != nil {
		return namingField(t.Name, err)
	}
	t.Set(change, value)
	return nil
}

// namingField makes sure that the message of a bad value says which setting it was for.
func namingField(name vocab.Field, err error) error {
	if vocab.FieldOf(err) == name {
		return err
	}
	return vocab.Errorf("%s: %w", name, err)
}

// Format implements Setting.
func (t *Typed[T]) Format(s Spec) []string { return t.format(&s) }

func (t *Typed[T]) format(s *Spec) []string { return t.valueType.format(*t.field(s)) }

func (t *Typed[T]) reset(s *Spec) { *t.field(s) = t.Default }

func (t *Typed[T]) copy(to, from *Spec) { *t.field(to) = *t.field(from) }

func (t *Typed[T]) apply(s, given *Spec) {
	value := *t.field(given)
	if t.merge != nil {
		value = t.merge(*t.field(s), value)
	}
	*t.field(s) = value
}

func (t *Typed[T]) inherit(clone, source *Spec) {
	switch t.Clone {
	case Inherited:
		t.copy(clone, source)
	case AutomaticPorts:
		*t.field(clone) = t.forClone(*t.field(source))
	case Exclusive:
		t.reset(clone)
	}
}

func (t *Typed[T]) equal(a, b *Spec) bool { return slices.Equal(t.format(a), t.format(b)) }

func (t *Typed[T]) validate(s *Spec) error {
	if t.check == nil {
		return nil
	}
	return vocab.About(t.Name, t.check(*t.field(s)))
}

func (t *Typed[T]) show(status *Status, s *Spec) {
	switch {
	case !t.Secret:
		t.shown(status, *t.field(s))
	case t.format(s)[0] != "":
		status.Secrets = append(status.Secrets, t.Name)
	}
}
