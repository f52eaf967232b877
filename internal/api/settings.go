package api

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"

	"cocoon-macos/internal/vm/spec"
	"cocoon-macos/internal/vocab"
)

// settingsCarrier is a request whose JSON holds VM settings beside the fields of its struct.
// Decoding and the OpenAPI document take these fields from package spec.
type settingsCarrier interface {
	offered() []spec.Setting
	receive(spec.Change)
}

// newSettings, embedded in a request, gives it the settings of a new VM.
type newSettings struct{ change spec.Change }

func (*newSettings) offered() []spec.Setting      { return withoutPaths(spec.Settings()) }
func (s *newSettings) receive(change spec.Change) { s.change = change }

// changedSettings, embedded in a request, gives it the settings that can change later.
type changedSettings struct{ newSettings }

func (*changedSettings) offered() []spec.Setting { return withoutPaths(spec.Changeable()) }

// withoutPaths drops the settings that can only be a path on the host, which no request may name.
func withoutPaths(settings []spec.Setting) []spec.Setting {
	return slices.DeleteFunc(settings, func(setting spec.Setting) bool {
		about := setting.Describe()
		return about.HostFile && about.NoFile == nil
	})
}

// addSettings gives an object's schema a property for each setting.
func addSettings(object *jsonschema.Schema, settings []spec.Setting) {
	if object.Properties == nil {
		object.Properties = map[string]*jsonschema.Schema{}
	}
	for _, setting := range settings {
		name := string(setting.Describe().Name)
		object.Properties[name] = settingSchema(setting)
		object.PropertyOrder = append(object.PropertyOrder, name)
	}
}

// pendingSchema describes the settings that wait for a VM's next start.
func pendingSchema() *jsonschema.Schema {
	pending := &jsonschema.Schema{Type: "object"}
	addSettings(pending, spec.Changeable())
	for _, setting := range pending.Properties {
		forbidNull(setting)
	}
	return pending
}

// describeShownSettings gives each property that has no description the help of the setting that it shows.
func describeShownSettings(object *jsonschema.Schema) {
	// Upstream's output has its own names for these.
	shownAs := map[vocab.Field]vocab.Field{spec.Net.Name: "net_mode", spec.Bridge.Name: "bridge_dev"}
	for _, setting := range spec.Settings() {
		about := setting.Describe()
		property := object.Properties[string(cmp.Or(shownAs[about.Name], about.Name))]
		if property != nil && property.Description == "" {
			property.Description = fmt.Sprintf("the setting %s: %s", about.Name, plainHelp(about))
		}
	}
}

func plainHelp(about spec.Description) string { return strings.ReplaceAll(about.Help, "`", "") }

// choices returns the values that a setting's help lists as `a|b|c`, and null. It returns nil if the help lists none.
func choices(about spec.Description) (values []any) {
	_, rest, _ := strings.Cut(about.Help, "`")
	placeholder, _, _ := strings.Cut(rest, "`")
	if !strings.Contains(placeholder, "|") {
		return nil
	}
	for value := range strings.SplitSeq(placeholder, "|") {
		values = append(values, value)
	}
	return append(values, nil)
}

func settingSchema(setting spec.Setting) *jsonschema.Schema {
	about := setting.Describe()
	schema := &jsonschema.Schema{Description: plainHelp(about), Enum: choices(about)}
	if about.HostFile {
		schema.Description += "; a request cannot name a file on the host"
	}
	if preset := spec.DefaultText(setting); preset != "" {
		schema.Description += "; a new VM has " + preset
	}
	// Null counts as a field that is left out.
	switch about.Form {
	case spec.Switch:
		schema.Types = []string{"null", "boolean"}
	case spec.Number:
		schema.Types = []string{"null", "integer"}
	case spec.Quantity:
		schema.Types = []string{"null", "string", "number"}
	case spec.Text, spec.Content:
		schema.Types = []string{"null", "string"}
	case spec.List:
		schema.Types = []string{"null", "array"}
		schema.Items = &jsonschema.Schema{Type: "string"}
	case spec.Map:
		schema.Types = []string{"null", "object"}
		schema.AdditionalProperties = &jsonschema.Schema{Types: []string{"null", "string"}}
	}
	return schema
}
