//go:build linux

package node

import (
	"context"

	"cocoon-macos/internal/cmdline"
	"cocoon-macos/internal/image"
	"cocoon-macos/internal/vm/spec"
	"cocoon-macos/internal/vocab"
)

const (
	containerPath  = "spec.containers[0]"
	containerField = containerPath + "."
)

func annotationField(key string) string { return "metadata.annotations[" + key + "]" }

// podFields says where a pod gives each of the engine's fields. The others are the operator's to set.
var podFields = map[vocab.Field]string{
	"image":           containerField + "image",
	image.LazyField:   annotationField(lazyKey),
	"warm":            annotationField(warmKey),
	spec.CPUs.Name:    containerField + "resources[cpu]",
	spec.Memory.Name:  containerField + "resources[memory]",
	spec.Storage.Name: annotationField(diskKey),
	spec.Net.Name:     annotationField(networkKey),
	spec.Offline.Name: annotationField(networkKey),
	spec.Egress.Name:  annotationField(egressKey),
	spec.Allow.Name:   annotationField(allowKey),
	spec.Mounts.Name:  annotationField(mountsKey),
	spec.Deny.Name:    annotationField(denyKey),
}

// podWords spell a message for a pod's author: with the pod's field where
// there is one, and otherwise with the operator's flag or command.
type podWords struct{ cmdline.Words }

func (w podWords) Argument(a vocab.Argument) string {
	field, ok := podFields[a.Field]
	switch {
	case !ok:
		return w.Words.Argument(a)
	case a.Field == spec.Offline.Name:
		return field + "=" + offlineNetwork
	case a.Value == "":
		return field
	}
	return field + "=" + a.Value
}

// blameField turns the engine's refusal of a value into an error about the pod's field,
// or about the whole container if the engine names none that a pod has.
func blameField(err error) unsupportedError {
	field, ok := podFields[vocab.FieldOf(err)]
	if !ok {
		field = containerPath
	}
	return unsupportedError{field, err}
}

// forOperator returns a context whose messages name flags and commands.
func forOperator(ctx context.Context) context.Context { return vocab.With(ctx, cmdline.Words{}) }
