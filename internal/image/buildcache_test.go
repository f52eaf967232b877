package image

import (
	"os"
	"slices"
	"testing"
	"time"

	"github.com/opencontainers/go-digest"

	"cocoon-macos/internal/layer"
	"cocoon-macos/internal/state"
)

// stepCache is a store whose only roots are its cached steps.
type stepCache struct {
	*Store
	t *testing.T
}

func newStepCache(t *testing.T) stepCache {
	dir, err := state.Open(t.TempDir())
	if err == nil {
		err = dir.Init()
	}
	if err != nil {
		t.Fatal(err)
	}
	s := &Store{dir: dir}
	s.layers = layer.NewStore(dir, s.CachedFiles)
	return stepCache{s, t}
}

func layerOf(content string) layer.Name { return layer.ImageName(digest.FromString(content)) }

// put caches a step that gave a layer with this content, and returns its outcome.
func (c stepCache) put(key, content string, after digest.Digest) digest.Digest {
	c.t.Helper()
	step := CachedStep{After: after, Layers: layer.Stack{layerOf(content)}}
	if err := os.WriteFile(c.layers.Path(layerOf(content)), []byte(content), 0o600); err != nil {
		c.t.Fatal(err)
	}
	if err := c.PutStep(c.t.Context(), digest.FromString(key), step); err != nil {
		c.t.Fatal(err)
	}
	return step.Outcome(digest.FromString(key))
}

func TestAReplacedStepTakesItsSuccessorsWithIt(t *testing.T) {
	c := newStepCache(t)
	c.put("third", "c", c.put("second", "b", c.put("first", "a", "")))
	c.put("unrelated", "d", "")
	c.put("first", "a again", "")
	left, _ := c.layers.List()
	steps, _ := c.readSteps()
	if len(steps) != 2 || len(left) != 2 || !slices.Contains(left, layerOf("d")) || !slices.Contains(left, layerOf("a again")) {
		t.Errorf("the steps %v and the layers %v are left", steps, left)
	}
}

func TestASweepRemovesStepsThatAreOldOrUnusable(t *testing.T) {
	c := newStepCache(t)
	for _, name := range []string{"fresh", "old", "old in an image", "damaged", "without its layer"} {
		c.put(name, name, "")
	}
	path := func(key string) string { return c.stepPath(digest.FromString(key)) }
	longAgo := time.Now().Add(-BuildCacheLife - time.Hour)
	img := Image{Name: "app:latest", Layers: layer.Stack{layerOf("old in an image")}}
	for _, err := range []error{
		os.Chtimes(path("old"), longAgo, longAgo), os.Chtimes(path("old in an image"), longAgo, longAgo), c.write(t.Context(), img),
		os.WriteFile(path("damaged"), []byte("{"), 0o600), os.Remove(c.layers.Path(layerOf("without its layer"))),
	} {
		if err != nil {
			t.Fatal(err)
		}
	}
	swept, kept, err := c.SweepSteps(false, false)
	if err != nil || len(swept) != 3 || len(kept) != 2 || !slices.Contains(kept, layerOf("fresh")) || !slices.Contains(kept, img.Layers[0]) {
		t.Errorf("the sweep removed %v and kept %v: %v", swept, kept, err)
	}
}
