package api

import (
	"reflect"

	"github.com/google/jsonschema-go/jsonschema"

	"cocoon-macos/internal/egress"
	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/gc"
	"cocoon-macos/internal/host"
	"cocoon-macos/internal/image"
	"cocoon-macos/internal/job/joblist"
	"cocoon-macos/internal/lazy"
	"cocoon-macos/internal/network"
	"cocoon-macos/internal/vm/spec"
)

// typeSchemas holds the schemas that do not follow from a Go type alone.
type typeSchemas map[reflect.Type]*jsonschema.Schema

// enums returns the schemas of the string types that have a fixed set of values.
func enums() typeSchemas {
	var kinds []fault.Kind
	for _, k := range errorKinds() {
		kinds = append(kinds, k.kind)
	}
	all := typeSchemas{}
	addEnum(all, kinds...)
	addEnum(all, vmStates()...)
	addEnum(all, spec.ExitReasons()...)
	addEnum(all, spec.Auto, spec.KVM, spec.TCG)
	addEnum(all, network.User, network.Tap, network.Bridge, network.CNI)
	addEnum(all, egress.Open, egress.Public, egress.None)
	addEnum(all, image.PullAlways, image.PullMissing, image.PullNever)
	addEnum(all, joblist.States()...)
	addEnum(all, lazy.States()...)
	addEnum(all, joblist.Command, joblist.GitHub, joblist.GitLab)
	addEnum(all, taskRunning, taskSucceeded, taskFailed, taskCancelled)
	addEnum(all, host.OK, host.Warn, host.Fail)
	addEnum(all, gc.KindImage, gc.KindVM, gc.KindSnapshot, gc.KindRAM, gc.KindBuildCache, gc.KindLoaders, gc.KindFailures, gc.KindGarbage)
	return all
}

func addEnum[T ~string](all typeSchemas, values ...T) {
	schema := &jsonschema.Schema{Type: "string"}
	for _, value := range values {
		schema.Enum = append(schema.Enum, string(value))
	}
	all[reflect.TypeFor[T]()] = schema
}
