// Package build makes an image from a Dockerfile. Each step that changes the disk gives a cached layer,
// and one VM runs all the steps that are not cached.
package build

import (
	"cmp"
	"context"
	"io"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/opencontainers/go-digest"

	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/guest"
	"cocoon-macos/internal/image"
	"cocoon-macos/internal/layer"
	"cocoon-macos/internal/state"
	"cocoon-macos/internal/vm/disk"
	"cocoon-macos/internal/vm/provision"
	"cocoon-macos/internal/vm/spec"
	"cocoon-macos/internal/vm/store"
	"cocoon-macos/internal/vocab"
)

// The options that messages name.
const (
	ArgField    vocab.Field = "build_arg"
	FileField   vocab.Field = "file"
	SecretField vocab.Field = "secret"
)

// Request describes a build.
type Request struct {
	Ref     string // the name of the image
	File    File
	Context *Context
	Args    map[string]string // the values of ARGs, by name
	Secrets map[string]string // by id
	NoCache bool              // run every step, and replace its cached result

	// VM says how the steps are run. Its settings also become the image's defaults, as in a commit.
	// The build sets its Image.
	VM         provision.Request
	Start      spec.Start
	RunTimeout time.Duration // of each RUN; none if 0

	// Contents say what the image holds beyond its disk and its defaults. Its Steps and NoClobber are not used.
	Contents disk.CommitOptions
	// Output gets the steps and what their commands print. Nothing is written until the request has been checked.
	Output io.Writer
}

// Settings returns the settings that a build takes. It leaves out the disks that neither its cache nor an image could hold.
func Settings() []spec.Setting {
	return slices.DeleteFunc(spec.Settings(), func(setting spec.Setting) bool {
		return setting == spec.DataDisks || setting == spec.Installer
	})
}

// builder is one build.
type builder struct {
	Request
	store  *store.Store
	work   *layer.Work // keeps every layer that the build reads or makes
	output *output
	recipe *recipe
	base   image.Image

	position position
	history  []image.Step
	logins   map[digest.Digest]map[string]string // what readLogin has found, by key
	frozen   []layer.Name                        // the layers of its VMs that work has kept
	vm       *machine                            // nil until the guest is needed
}

// Run builds an image. It leaves no VM, unless the request is to keep that of a failed step.
func Run(ctx context.Context, s *store.Store, request Request) (built image.Image, err error) {
	began := time.Now()
	if err := request.check(); err != nil {
		return image.Image{}, err
	}
	b := &builder{Request: request, store: s, output: &output{to: cmp.Or(request.Output, io.Discard)}}
	b.logins = map[digest.Digest]map[string]string{}
	b.VM.Name = cmp.Or(b.VM.Name, "build-"+state.RandomID()[:8])
	if b.Contents.Warm {
		spec.Suspendable.Set(&b.VM.Settings, true)
	}
	if b.recipe, err = parseRecipe(request.File); err != nil {
		return image.Image{}, err
	}
	if b.work, err = s.Layers.Begin(); err != nil {
		return image.Image{}, err
	}
	defer b.endWork(ctx)
	scope, err := b.prepare(ctx)
	if err != nil {
		return image.Image{}, err
	}
	defer func() { b.endMachine(ctx, err != nil) }()
	if err := b.runInstructions(ctx, scope); err != nil {
		return image.Image{}, err
	}
	if built, err = b.finish(ctx, scope.spec); err != nil {
		return image.Image{}, err
	}
	b.output.linef("Built %s (%s) in %s", built.Name, image.ShortDigest(built.Digest()), since(began))
	return built, nil
}

func (r Request) check() error {
	if err := image.CheckName(r.Ref); err != nil {
		return err
	}
	if err := r.VM.Pull.Check(); err != nil {
		return err
	}
	for name, value := range r.Args {
		switch {
		case !guest.IsVariable(name):
			return vocab.About(ArgField, fault.Invalid.Errorf("%s %.80q is not a valid name; use letters, digits and _", ArgField, name))
		case !utf8.ValidString(value) || strings.ContainsRune(value, 0):
			return vocab.About(ArgField, fault.Invalid.Errorf("the value of %s %s is not text", ArgField, name))
		}
	}
	for id, value := range r.Secrets {
		if strings.ContainsRune(value, 0) {
			return vocab.About(SecretField, fault.Invalid.Errorf("the secret %.80q holds a NUL byte, which no variable can; encode it, as with base64", id))
		}
	}
	return nil
}

// runInstructions takes each instruction in turn, from the cache or in the guest.
func (b *builder) runInstructions(ctx context.Context, scope *scope) error {
	total := len(b.recipe.instructions) + 1
	b.output.linef("Step 1/%d : %s", total, b.recipe.from.heading())
	b.output.resultf("%s (%s)", b.base.Name, image.ShortDigest(b.base.Digest()))
	if err := b.growDisk(ctx, scope.spec.Resources.Storage); err != nil {
		return err
	}
	scope.login = func(asRoot bool) (map[string]string, error) { return b.readLogin(ctx, asRoot) }
	for i, in := range b.recipe.instructions {
		b.output.linef("Step %d/%d : %s", i+2, total, in.heading())
		if err := b.runInstruction(ctx, scope, in); err != nil {
			return b.recipe.errorAt(in.line, err)
		}
	}
	return nil
}

func (b *builder) runInstruction(ctx context.Context, scope *scope, in instruction) error {
	const maxHistoryText = 1000
	text := shorten(in.fullText(), maxHistoryText)
	action, err := in.evaluate(scope)
	switch {
	case err != nil:
		return err
	case action == nil:
		b.history = append(b.history, image.Step{By: text})
		return nil
	}
	return b.runAction(ctx, text, action)
}
