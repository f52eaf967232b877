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
	allowed    []pattern
	warm       []string
	warmImages []string
	fallback   runner.Source // for a job that names none
}

// ParseSources takes patterns of images, the names of suspended VMs and of warm images, and the default, which is an image or one of those VMs.
func ParseSources(allowed, warm, warmImages []string, fallback string) (Sources, error) {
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
	for _, name := range warmImages {
		ref, err := image.ParseReference(name)
		if err != nil {
			return Sources{}, fmt.Errorf("--warm-image: %w", err)
		}
		s.warmImages = append(s.warmImages, ref.String())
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
		s.fallback = s.imageSource(ref)
	case len(allowed)+len(warm)+len(warmImages) == 0:
		return Sources{}, fault.Invalid.Errorf("no job could run; give --allow-image, --warm, --warm-image or --default-image in prepare_args")
	}
	return s, nil
}

func (s Sources) imageSource(ref image.Reference) runner.Source {
	return runner.Source{Image: ref.String(), Resume: slices.Contains(s.warmImages, ref.String())}
}

// bootsImages reports whether any job can get a cold boot.
func (s Sources) bootsImages() bool {
	return len(s.allowed) > 0 || s.fallback.Image != "" && !s.fallback.Resume
}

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
	source := s.imageSource(ref)
	if source == s.fallback || source.Resume || slices.ContainsFunc(s.allowed, func(p pattern) bool { return p.matches(ref) }) {
		return source, nil
	}
	return runner.Source{}, s.refuse(fmt.Errorf("the image %s is not allowed", ref))
}

func (s Sources) refuse(reason error) error {
	choices := slices.Concat(s.warm, s.warmImages)
	if s.fallback.Image != "" && !s.fallback.Resume {
		choices = append(choices, s.fallback.Image)
	}
	for _, p := range s.allowed {
		choices = append(choices, p.text)
	}
	return jobError{fault.Invalid.Errorf("%w; on this runner `image:` may be %s", reason, strings.Join(choices, ", "))}
}
