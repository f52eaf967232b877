package gitlab

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/image"
	"cocoon-macos/internal/runner"
	"cocoon-macos/internal/vm/spec"
)

// Sources are what the operator lets a job's `image:` name.
type Sources struct {
	allowed  []pattern
	warm     []string
	fallback runner.Source // for a job that names none
}

// ParseSources takes patterns of images, the names of suspended VMs, and the default, which is an image or one of those VMs.
func ParseSources(allowed, warm []string, fallback string) (Sources, error) {
	var s Sources
	for _, text := range allowed {
		p, err := parsePattern(text)
		if err != nil {
			return Sources{}, err
		}
		s.allowed = append(s.allowed, p)
	}
	for _, name := range warm {
		name = strings.TrimSpace(name)
		if err := spec.CheckName("name", name); err != nil {
			return Sources{}, fmt.Errorf("--warm takes a suspended VM: %w", err)
		}
		s.warm = append(s.warm, name)
	}
	fallback = strings.TrimSpace(fallback)
	switch {
	case slices.Contains(s.warm, fallback):
		s.fallback.Warm = fallback
	case fallback != "":
		ref, err := image.ParseReference(fallback)
		if err != nil {
			return Sources{}, fmt.Errorf("--default-image: %w", err)
		}
		s.fallback.Image = ref.String()
	case len(allowed)+len(warm) == 0:
		return Sources{}, fault.Invalid.Errorf("no job could run; give --allow-image, --warm or --default-image in prepare_args")
	}
	return s, nil
}

// hasImages reports whether any job can get a VM that boots.
func (s Sources) hasImages() bool { return len(s.allowed) > 0 || s.fallback.Image != "" }

// choose returns what a job's `image:` stands for.
func (s Sources) choose(name string) (runner.Source, error) {
	switch {
	case name == "" && s.fallback == runner.Source{}:
		return runner.Source{}, s.refuse(errors.New("the job has no `image:`, and this runner has no default"))
	case name == "":
		return s.fallback, nil
	case slices.Contains(s.warm, name):
		return runner.Source{Warm: name}, nil
	}
	ref, err := image.ParseReference(name)
	if err != nil {
		return runner.Source{}, s.refuse(err)
	}
	source := runner.Source{Image: ref.String()}
	if source == s.fallback || slices.ContainsFunc(s.allowed, func(p pattern) bool { return p.matches(ref) }) {
		return source, nil
	}
	return runner.Source{}, s.refuse(fmt.Errorf("the image %s is not allowed", ref))
}

func (s Sources) refuse(reason error) error {
	choices := slices.Clone(s.warm)
	if s.fallback.Image != "" {
		choices = append(choices, s.fallback.Image)
	}
	for _, p := range s.allowed {
		choices = append(choices, p.text)
	}
	return jobError{fault.Invalid.Errorf("%w; on this runner `image:` may be %s", reason, strings.Join(choices, ", "))}
}
