package gc

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"cocoon-macos/internal/event"
	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/image"
	"cocoon-macos/internal/layer"
	"cocoon-macos/internal/lazy"
	"cocoon-macos/internal/supervisor"
	"cocoon-macos/internal/vm/power"
	"cocoon-macos/internal/vm/store"
	"cocoon-macos/internal/vocab"
)

// lockTimeout is how long Verify waits for the lock of a VM that looks damaged.
const lockTimeout = 30 * time.Second

// Problem is one damaged thing, and the VMs and images that it affects.
type Problem struct {
	What       string   `json:"what" jsonschema:"the layer, record or VM that is damaged"`
	Detail     string   `json:"detail" jsonschema:"what is wrong with it"`
	VMs        []string `json:"vms" jsonschema:"the names of the VMs that it affects"`
	Images     []string `json:"images" jsonschema:"the names of the images that it affects"`
	BuildCache bool     `json:"build_cache,omitempty" jsonschema:"a cached step of a build has the layer"`
}

// Verdict is the outcome of Verify.
type Verdict struct {
	Layers   int       `json:"layers" jsonschema:"how many layers and files of saved RAM were checked"`
	VMs      int       `json:"vms" jsonschema:"how many VMs were checked"`
	Images   int       `json:"images" jsonschema:"how many images were checked"`
	Problems []Problem `json:"problems" jsonschema:"the damage that was found; empty if all is well"`
}

// finding is something that looks wrong with one VM.
type finding struct {
	what string
	err  error
}

type verifier struct {
	store *store.Store
	// checked has the files whose outcome stands: they passed, or failed while nothing could change them.
	checked   map[layer.Name]error
	downloads map[lazy.Key]error
	Verdict
}

// Verify checks every record and every file: an image's layer against its digest, saved RAM against
// its checksums, and a VM's layer for its length and the soundness of its qcow2 tables. It repairs nothing.
//
// It reads without a lease or a lock, and so works where nothing can be written. Another command's
// work can then look like damage, so it takes a second look at whatever fails.
func Verify(ctx context.Context, s *store.Store) (Verdict, error) {
	v := &verifier{store: s, checked: map[layer.Name]error{}, downloads: map[lazy.Key]error{}, Verdict: Verdict{Problems: []Problem{}}}
	if !s.Dir.Exists() {
		return v.Verdict, nil
	}
	if err := v.images(ctx); err != nil {
		return Verdict{}, err
	}
	if err := v.buildCache(ctx); err != nil {
		return Verdict{}, err
	}
	names, err := s.Names()
	if err != nil {
		return Verdict{}, err
	}
	for _, name := range names {
		v.machine(ctx, name)
		if ctx.Err() != nil {
			return Verdict{}, context.Cause(ctx)
		}
	}
	v.Layers = len(v.checked) + len(v.downloads)
	return v.Verdict, context.Cause(ctx)
}

// problem returns the entry for what, which it adds if need be.
func (v *verifier) problem(ctx context.Context, what string, err error) *Problem {
	i := slices.IndexFunc(v.Problems, func(p Problem) bool { return p.What == what })
	if i < 0 {
		i = len(v.Problems)
		v.Problems = append(v.Problems, Problem{What: what, Detail: vocab.Explain(ctx, err), VMs: []string{}, Images: []string{}})
	}
	return &v.Problems[i]
}

// check verifies a file once. Unless settled is set, another command may be changing or removing it.
func (v *verifier) check(ctx context.Context, name layer.Name, settled bool) error {
	if err, known := v.checked[name]; known {
		return err
	}
	err := v.store.Layers.Verify(ctx, name, event.Reporter(ctx))
	if err == nil || settled || name.IsImage() && !errors.Is(err, layer.ErrMissing) {
		v.checked[name] = err
	}
	return err
}

// checkOrDownload is check for a file that may be still downloading, as one of these keys.
func (v *verifier) checkOrDownload(ctx context.Context, keys lazy.Keys, name layer.Name, settled bool) error {
	if !v.store.Downloads.IsPartial(keys, name) {
		return v.check(ctx, name, settled)
	}
	key := keys[name]
	if _, known := v.downloads[key]; !known {
		v.downloads[key] = v.store.Downloads.Verify(ctx, key)
	}
	if !v.store.Downloads.IsPartial(keys, name) { // it has ended meanwhile
		delete(v.downloads, key)
		return v.check(ctx, name, settled)
	}
	return v.downloads[key]
}

func (v *verifier) images(ctx context.Context) error {
	if _, err := image.Roots(v.store.Dir); err != nil {
		v.problem(ctx, "an image's record", err)
	}
	images, err := v.store.Images.List(ctx)
	if err != nil {
		return err
	}
	for _, listed := range images {
		v.Images++
		// A pull for a cold boot leaves an image's RAM out, so only those of its files count that are there.
		files := slices.DeleteFunc(listed.Files(), func(name layer.Name) bool {
			return slices.Contains(listed.WarmFiles(), name) && !v.store.Layers.Has(name)
		})
		for _, name := range files {
			if v.checkOrDownload(ctx, listed.Downloads, name, false) == nil {
				continue
			}
			if now, err := v.store.Images.Get(listed.Name); err != nil || now.Digest() != listed.Digest() {
				break // it has just been removed or replaced
			}
			if err := v.checkOrDownload(ctx, listed.Downloads, name, true); err != nil {
				p := v.problem(ctx, "layer "+string(name), err)
				p.Images = append(p.Images, listed.Name)
			}
		}
	}
	return nil
}

// buildCache checks the files of cached steps. A missing one is no damage, since its step then runs again.
func (v *verifier) buildCache(ctx context.Context) error {
	files, err := v.store.Images.CachedFiles()
	for _, name := range files {
		if damage := v.check(ctx, name, false); damage != nil && !errors.Is(damage, layer.ErrMissing) {
			v.problem(ctx, "layer "+string(name), damage).BuildCache = true
		}
	}
	return err
}

func (v *verifier) machine(ctx context.Context, name string) {
	findings := v.examine(ctx, name, false)
	if len(findings) > 0 || v.hasLeftovers(name) {
		findings = v.examineLocked(ctx, name)
	}
	if _, err := v.store.Read(name); errors.Is(err, store.ErrMissing) {
		return
	}
	v.VMs++
	for _, found := range findings {
		p := v.problem(ctx, found.what, found.err)
		if !slices.Contains(p.VMs, name) {
			p.VMs = append(p.VMs, name)
		}
	}
}

// hasLeftovers reports whether a VM that seems stopped may have a QEMU that its run file does not name.
func (v *verifier) hasLeftovers(name string) bool {
	return len(supervisor.Leftovers(v.store.Dir.Machine(name))) > 0 && !v.store.Run(name).QEMU.Alive()
}

// examineLocked is examine while no other command can change the VM, if that can be had.
func (v *verifier) examineLocked(ctx context.Context, name string) []finding {
	locking, cancel := context.WithTimeout(ctx, lockTimeout)
	defer cancel()
	vm, err := power.Acquire(locking, v.store, name)
	switch {
	case err == nil:
		defer vm.Unlock()
	case locking.Err() != nil && ctx.Err() == nil:
		event.Warnf(ctx, "vm %q was busy for %s, so what looks like damage to it may be another command's work", name, lockTimeout)
	case fault.KindOf(err) == fault.Conflict:
		return []finding{{fmt.Sprintf("vm %q", name), err}}
	}
	// Where no lock can be made, no other command has one either.
	return v.examine(ctx, name, true)
}

func (v *verifier) examine(ctx context.Context, name string, settled bool) (findings []finding) {
	add := func(what string, err error) {
		if err != nil {
			findings = append(findings, finding{what, err})
		}
	}
	vm := fmt.Sprintf("vm %q", name)
	record, err := v.store.Read(name)
	if errors.Is(err, store.ErrMissing) {
		return nil
	}
	if err != nil {
		return []finding{{vm, err}}
	}
	running := v.store.Run(name).QEMU.Alive()
	for _, file := range record.Files() {
		if running && record.Writes(file) { // its tables are changing
			_, err = layer.Inspect(v.store.Layers.Path(file))
		} else {
			err = v.checkOrDownload(ctx, record.Downloads, file, settled)
		}
		if err != nil && slices.Contains(record.Saved.Files(), file) {
			err = vocab.Errorf("%w; %s discards this saved RAM", err, vocab.Stop.Forced())
		}
		add("layer "+string(file), err)
	}
	for _, stack := range record.Stacks() {
		add("the disks of "+vm, v.store.Layers.CheckLinks(stack))
	}
	add(vm, v.checkLoaderAndSecrets(record))
	return findings
}

func (v *verifier) checkLoaderAndSecrets(record store.Record) error {
	if record.HasLoader() {
		if _, err := os.Stat(v.store.Loaders.Path(record.Hardware.Loader)); err != nil {
			return fmt.Errorf("its loader is missing: %w", err)
		}
	}
	_, err := v.store.Secrets(record.Name)
	return err
}
