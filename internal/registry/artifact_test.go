package registry

import (
	"slices"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"cocoon-macos/internal/fault"
)

func artifactFile(mediaType, title string, size int64) v1.Descriptor {
	return v1.Descriptor{MediaType: mediaType, Digest: digest.FromString(title), Size: size, Annotations: map[string]string{v1.AnnotationTitle: title}}
}

// orasFile is a file as `oras push` describes it.
func orasFile(title string, size int64) v1.Descriptor {
	return artifactFile(v1.MediaTypeImageLayer, title, size)
}

func TestTheSystemDiskIsChosenAmongFiles(t *testing.T) {
	for want, files := range map[string][]v1.Descriptor{
		"mac_hdd_ng.img":   {orasFile("mac_hdd_ng.img", 5), orasFile("OpenCore.qcow2", 6), orasFile("BaseSystem.img", 9), orasFile("OVMF_VARS.fd", 7)},
		"out/Tahoe.QCOW2":  {orasFile("out/Tahoe.QCOW2", 5), orasFile("scratch.img", 9), orasFile("data0.qcow2", 9)},
		"large.qcow2":      {orasFile("large.qcow2", 9), orasFile("small.qcow2", 5)},
		"installed.qcow2":  {orasFile("installed.qcow2", 5), orasFile("sources.tar", 9)},
		"install-26.qcow2": {orasFile("install-26.qcow2", 9), orasFile("README.md", 1)},
		"tahoe":            {orasFile("tahoe", 9), orasFile("OpenCore.qcow2", 5)},
		"typed":            {artifactFile("application/x-qemu-disk", "typed", 5), orasFile("notes.txt", 9)},
	} {
		for range 2 {
			layers, err := document{Manifest: v1.Manifest{Layers: files}}.layers()
			if err != nil || layers[0].Digest != digest.FromString(want) {
				t.Errorf("chose %+v, %v; want %s", layers, err, want)
			}
			slices.Reverse(files)
		}
	}
}

func TestAnArtifactThatIsNoDiskIsNamed(t *testing.T) {
	// Most of them have the config of a container.
	of := func(files ...v1.Descriptor) v1.Manifest {
		return v1.Manifest{Config: v1.Descriptor{MediaType: v1.MediaTypeImageConfig}, Layers: files}
	}
	typed := func(mediaType string) v1.Descriptor { return artifactFile(mediaType, "", 9) }
	folder := artifactFile(v1.MediaTypeImageLayerGzip, "vm", 9)
	folder.Annotations[unpackAnnotation] = "true"
	referrer := of(typed("application/jose+json"))
	referrer.ArtifactType = "application/vnd.cncf.notary.signature"
	referrer.Subject = &v1.Descriptor{Digest: digest.FromString("signed")}
	for _, c := range []struct {
		want     string
		manifest v1.Manifest
	}{
		{"a Tart VM", of(typed("application/vnd.cirruslabs.tart.config.v1"), typed("application/vnd.cirruslabs.tart.disk.v2"))},
		{"a Lume VM", of(typed("application/vnd.trycua.lume.disk.v1"))},
		{"a Lume VM", of(artifactFile(v1.MediaTypeImageLayer+";part.number=1", "disk.img.part.aa", 9), artifactFile(flatType, "nvram.bin", 1))},
		{"a Helm chart", of(typed("application/vnd.cncf.helm.chart.content.v1.tar+gzip"))},
		{"a signature", of(typed("application/vnd.dev.cosign.simplesigning.v1+json"))},
		{"an attestation", of(typed("application/vnd.in-toto+json"))},
		{referrer.Subject.Digest.String(), referrer},
		{"a bill of materials", of(artifactFile("application/spdx+json", "sbom.json", 9))},
		{"KubeVirt containerDisk", of(typed(v1.MediaTypeImageLayerGzip))},
		{"a container image", of(typed(v1.MediaTypeImageLayer))},
		{`split into files such as "mac.qcow2.00"`, of(orasFile("mac.qcow2.00", 9), orasFile("mac.qcow2.01", 5))},
		{`packed folder "vm"`, of(folder)},
	} {
		if _, err := (document{Manifest: c.manifest}).layers(); fault.KindOf(err) != fault.Invalid || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want a refusal with %q", err, c.want)
		}
	}
}
