package registry

import (
	"bytes"
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/size"
	"cocoon-macos/test/remote"
)

func open(t *testing.T, text string, opts Options) *Repository {
	t.Helper()
	ref, err := ParseReference(text)
	if err != nil {
		t.Fatal(err)
	}
	repo, err := Open(t.Context(), ref, opts)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(repo.Close)
	return repo
}

func anonymous() Options { return Options{Credentials: Anonymous} }

func marshal(t *testing.T, mediaType, configType string, layers, manifests []v1.Descriptor) []byte {
	t.Helper()
	doc := document{Manifest: v1.Manifest{MediaType: mediaType, Config: v1.Descriptor{MediaType: configType}, Layers: layers}, Manifests: manifests}
	doc.SchemaVersion = 2
	data, err := json.Marshal(doc)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func TestResolve(t *testing.T) {
	s := remote.New(t, remote.Options{Tokens: true})
	with := func(desc v1.Descriptor, change func(*v1.Descriptor)) v1.Descriptor {
		change(&desc)
		return desc
	}
	titled := func(desc v1.Descriptor, title string) v1.Descriptor {
		return with(desc, func(d *v1.Descriptor) { d.Annotations = map[string]string{v1.AnnotationTitle: title} })
	}
	on := func(desc v1.Descriptor, os, architecture string) v1.Descriptor {
		return with(desc, func(d *v1.Descriptor) { d.Platform = &v1.Platform{OS: os, Architecture: architecture} })
	}
	index := func(tag, mediaType string, entries ...v1.Descriptor) v1.Descriptor {
		return s.Manifest(tag, mediaType, marshal(t, mediaType, "", nil, entries))
	}
	manifest := func(tag, mediaType, configType string, layers ...v1.Descriptor) {
		s.Manifest(tag, mediaType, marshal(t, mediaType, configType, layers, nil))
	}
	disk := s.Blob(flatType, []byte("the disk"))
	small := s.Blob(flatType, []byte("x"))
	large := s.Blob(flatType, []byte("something larger"))
	typed := func(mediaType string) v1.Descriptor {
		return with(disk, func(d *v1.Descriptor) { d.MediaType = mediaType })
	}
	right := s.Artifact("largest", small, disk)
	wrong := s.Artifact("wrong", large)
	attestation := with(wrong, func(d *v1.Descriptor) {
		d.Annotations = map[string]string{"vnd.docker.reference.type": "attestation-manifest"}
	})

	s.Artifact("titled", large, titled(disk, "tahoe.qcow2"))
	s.Artifact("oras-default", titled(typed(v1.MediaTypeImageLayer), "disk.qcow2"))
	manifest("docker", dockerManifest, dockerConfig, disk)
	nested := index("index", v1.MediaTypeImageIndex, attestation, on(wrong, "unknown", "unknown"), on(wrong, "darwin", "arm64"), right)
	index("docker-list", dockerList, on(wrong, "linux", "amd64"), on(right, "darwin", "amd64"))
	index("nested", v1.MediaTypeImageIndex, nested)
	for _, ref := range []string{"largest", "titled", "oras-default", "docker", "index", "docker-list", "nested", "x@" + right.Digest.String(), "x@" + nested.Digest.String()} {
		got, err := open(t, s.Ref(ref), anonymous()).Resolve(t.Context())
		if want := []Blob{{disk.Digest, disk.Size}}; err != nil || len(got.Layers) != 1 || got.Layers[0].Digest != disk.Digest || !reflect.DeepEqual(got.Layers[0].Parts, want) {
			t.Errorf("%s: got %v, %v; want %v", ref, got, err, want)
		}
	}

	manifest("container", v1.MediaTypeImageManifest, v1.MediaTypeImageConfig, typed(v1.MediaTypeImageLayerGzip))
	manifest("docker-container", dockerManifest, dockerConfig, typed("application/vnd.docker.image.rootfs.diff.tar.gzip"))
	s.Artifact("unknown", typed("application/vnd.example"))
	s.Artifact("empty")
	s.Artifact("negative", with(disk, func(d *v1.Descriptor) { d.Size = -1 }))
	s.Artifact("path", with(disk, func(d *v1.Descriptor) { d.Digest = "sha256:../../x" }))
	s.Artifact("mixed", typed(partType), disk)
	index("arm", v1.MediaTypeImageIndex, on(right, "darwin", "arm64"), attestation)
	for range maxIndexDepth {
		nested = index("deep", v1.MediaTypeImageIndex, nested)
	}
	s.Manifest("huge", v1.MediaTypeImageManifest, bytes.Repeat([]byte(" "), int(MaxManifest)+1))
	s.Manifest("html", "text/html", []byte("<html>"))
	s.Manifest("schema1", dockerManifest, []byte(`{"schemaVersion":1}`))
	for tag, message := range map[string]string{
		"container": `container image (its layers are "` + v1.MediaTypeImageLayerGzip, "docker-container": "container image",
		"unknown": `unknown type "application/vnd.example`, "empty": "no layers", "negative": "impossible size", "path": "SHA-256 digest",
		"mixed": "SHA-256 digest", "arm": `no image for amd64, only for "darwin/arm64"`, "deep": "nested more than 4", "huge": "limit of 4MiB",
		"html": "not valid", "schema1": "schema version 1",
	} {
		if _, err := open(t, s.Ref(tag), anonymous()).Resolve(t.Context()); fault.KindOf(err) != fault.Invalid || !strings.Contains(err.Error(), message) {
			t.Errorf("%s: got %v, want a refusal with %q", tag, err, message)
		}
	}

	if _, err := open(t, s.Ref("missing"), anonymous()).Resolve(t.Context()); fault.KindOf(err) != fault.NotFound {
		t.Errorf("a missing tag gave %v", err)
	}
	forged := digest.FromString("another manifest")
	s.Artifact(forged.String(), disk)
	if _, err := open(t, s.Ref("x@"+forged.String()), anonymous()).Resolve(t.Context()); err == nil || !strings.Contains(err.Error(), forged.String()) {
		t.Errorf("a manifest with the wrong digest gave %v", err)
	}
}

func TestPartSize(t *testing.T) {
	for length, want := range map[int64]int64{1: minPart, size.GiB: 64 * size.MiB, size.GiB + 1: 64*size.MiB + 1, 80 * size.GiB: 512 * size.MiB} {
		if got := partSize(length); got != want {
			t.Errorf("partSize(%d) = %d, want %d", length, got, want)
		}
	}
}

func FuzzManifest(f *testing.F) {
	var layers []Layer
	for i := range 2 {
		same := Blob{digest.FromString("parts may repeat"), 7}
		layers = append(layers, Layer{Digest: digest.FromString(fmt.Sprint(i)), Parts: []Blob{same, same}})
	}
	data, _ := encodeLayered(configDescriptor(nil), layers, nil)
	doc, _ := parseDocument(data)
	if got, err := doc.layers(); !reflect.DeepEqual(got, layers) {
		f.Errorf("read back %v, %v; want %v", got, err, layers)
	}
	if got, err := joinParts(doc.Layers[1:], partType); err == nil {
		f.Errorf("a layer without its first part reads as %v", got)
	}
	f.Add(data)
	f.Add([]byte(`{"schemaVersion":2,"manifests":[{"digest":"sha256:0"}]}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		doc, _ := parseDocument(data)
		if d, err := doc.choose(); err == nil && d.Validate() != nil {
			t.Errorf("chose %q", d)
		}
		layers, err := doc.layers()
		for _, l := range layers {
			if err == nil && (l.Digest.Validate() != nil || l.Size() <= 0) {
				t.Errorf("accepted %+v", l)
			}
		}
	})
}
