package image

import (
	"os"
	"slices"

	"cocoon-macos/internal/layer"
)

// unrecorded stands for the step that made a layer of an image without a config.
const unrecorded = "(not recorded)"

// History returns the steps that made an image, oldest first. A layer that no step claims gets one of its own.
func (s *Store) History(img Image) []Step {
	var recorded []Step
	if img.Config != nil {
		recorded = img.Config.History
	}
	steps := []Step{}
	for _, name := range img.Layers {
		if slices.ContainsFunc(recorded, func(step Step) bool { return step.Layer == name.Digest() }) {
			break
		}
		steps = append(steps, s.StepFor(name, Step{By: unrecorded}))
	}
	return append(steps, recorded...)
}

// StepFor returns step as the one that made a stored layer.
func (s *Store) StepFor(name layer.Name, step Step) Step {
	step.Layer = name.Digest()
	if info, err := os.Stat(s.layers.Path(name)); err == nil { // verify reports a missing one
		step.Size = info.Size()
	}
	return step
}
