package registry

import (
	"cmp"
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/layer"
	"cocoon-macos/internal/size"
)

// MaxManifest is the size of the largest manifest or index, as in the OCI distribution specification.
const MaxManifest = 4 * size.MiB

const (
	layeredArtifact = "application/vnd.cocoon.macos.image.v1"
	// warmArtifact begins like layeredArtifact, so that the first release asks for an upgrade.
	warmArtifact = layeredArtifact + ".warm"
	warmPartType = "application/vnd.cocoon.macos.warm.part.v1"
	flatArtifact = "application/vnd.cocoonstack.os-image.v1+json"
	partType     = "application/vnd.cocoon.macos.layer.part.v1"
	flatType     = "application/octet-stream"
	flatTitle    = "disk.qcow2"

	layerAnnotation  = "vnd.cocoon.macos.layer.digest"
	offsetAnnotation = "vnd.cocoon.macos.layer.offset"

	dockerManifest = "application/vnd.docker.distribution.manifest.v2+json"
	dockerList     = "application/vnd.docker.distribution.manifest.list.v2+json"
	dockerConfig   = "application/vnd.docker.container.image.v1+json"

	maxLayers = layer.MaxDepth / 2
)

// Blob is a run of bytes that a registry stores.
type Blob struct {
	Digest digest.Digest `json:"digest"`
	Size   int64         `json:"size"`
}

// Layer is one file of an image, stored as the blobs that make it up.
type Layer struct {
	Digest digest.Digest
	Parts  []Blob
	Title  string // the name of its file, if a flat artifact gives one
}

// Size is the length of the file.
func (l Layer) Size() (total int64) {
	for _, part := range l.Parts {
		total += part.Size
	}
	return total
}

// document is a manifest or an index, Docker's or OCI's.
type document struct {
	v1.Manifest
	Manifests []v1.Descriptor `json:"manifests"`
}

func parseDocument(data []byte) (document, error) {
	var doc document
	if err := json.Unmarshal(data, &doc); err != nil {
		return doc, fault.Invalid.Errorf("its manifest is not valid: %w", err)
	}
	if doc.SchemaVersion != 2 {
		return doc, fault.Invalid.Errorf("its manifest has the schema version %d, and only 2 is known", doc.SchemaVersion)
	}
	return doc, nil
}

func (d document) isIndex() bool {
	return d.MediaType == v1.MediaTypeImageIndex || d.MediaType == dockerList || d.MediaType == "" && d.Manifests != nil
}

// choose returns the entry of an index that is most likely an x86 Mac's disk.
func (d document) choose() (digest.Digest, error) {
	rank := func(entry v1.Descriptor) int {
		platform := cmp.Or(entry.Platform, &v1.Platform{})
		switch {
		case entry.Annotations["vnd.docker.reference.type"] != "", platform.OS == "unknown", // attestations
			platform.Architecture != "" && platform.Architecture != "amd64":
			return 0
		case platform.OS == "darwin", strings.HasPrefix(entry.ArtifactType, "application/vnd.cocoon"):
			return 3
		case entry.ArtifactType != "": // most likely a signature or a bill of materials
			return 1
		}
		return 2
	}
	if len(d.Manifests) > 0 {
		if best := slices.MaxFunc(d.Manifests, func(a, b v1.Descriptor) int { return rank(a) - rank(b) }); rank(best) > 0 {
			return best.Digest, checkDigest(best.Digest)
		}
	}
	if platforms := d.platforms(); len(platforms) > 0 {
		return "", fault.Invalid.Errorf("its index lists no image for amd64, only for %.200q", strings.Join(platforms, ", "))
	}
	return "", fault.Invalid.Errorf("its index lists no image for amd64")
}

// platforms lists those of an index's entries, without the attestations.
func (d document) platforms() []string {
	var names []string
	for _, entry := range d.Manifests {
		if platform := entry.Platform; platform != nil && platform.OS != "unknown" {
			names = append(names, platform.OS+"/"+platform.Architecture)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func checkDigest(d digest.Digest) error {
	if d.Validate() != nil || d.Algorithm() != digest.SHA256 {
		return fault.Invalid.Errorf("its manifest has %.80q where a SHA-256 digest belongs", d)
	}
	return nil
}

// layers returns the disk that a manifest describes, bottom first.
func (d document) layers() ([]Layer, error) {
	if kind := d.newerType(); kind != "" {
		return nil, fault.Invalid.Errorf("it has the format %.100q, which this build does not know; upgrade cocoon-macos", kind)
	}
	if len(d.Layers) == 0 {
		return nil, fault.Invalid.Errorf("its manifest has no layers")
	}
	if slices.ContainsFunc(d.Layers, func(blob v1.Descriptor) bool { return blob.MediaType == partType }) {
		return joinParts(slices.DeleteFunc(slices.Clone(d.Layers), isWarmPart), partType)
	}
	disk, err := d.systemDisk()
	if err != nil {
		return nil, err
	}
	blob, err := blobOf(disk)
	return []Layer{{Digest: blob.Digest, Parts: []Blob{blob}, Title: titleOf(disk)}}, err
}

func isWarmPart(blob v1.Descriptor) bool { return blob.MediaType == warmPartType }

// warmFiles returns the files of the image's RAM, if it has any.
func (d document) warmFiles() ([]Layer, error) {
	parts := slices.DeleteFunc(slices.Clone(d.Layers), func(blob v1.Descriptor) bool { return !isWarmPart(blob) })
	return joinParts(parts, warmPartType)
}

// newerType returns a media type of the manifest that is ours but for its version, or "".
func (d document) newerType() string {
	kinds := []string{d.ArtifactType, d.Config.MediaType}
	for _, blob := range d.Layers {
		kinds = append(kinds, blob.MediaType)
	}
	ours := []string{layeredArtifact, warmArtifact, partType, warmPartType, configType}
	for _, kind := range kinds {
		for _, known := range ours {
			stem, _, _ := strings.Cut(known, ".v1")
			if !slices.Contains(ours, kind) && strings.HasPrefix(kind, stem+".v") {
				return kind
			}
		}
	}
	return ""
}

func errLayerType(blob v1.Descriptor) error {
	return fault.Invalid.Errorf("it has a layer of the unknown type %.100q, not a qcow2 disk", blob.MediaType)
}

func blobOf(desc v1.Descriptor) (Blob, error) {
	if desc.Size <= 0 || desc.Size > layer.MaxSize {
		return Blob{}, fault.Invalid.Errorf("its manifest gives a layer the impossible size %d", desc.Size)
	}
	return Blob{desc.Digest, desc.Size}, checkDigest(desc.Digest)
}

func joinParts(parts []v1.Descriptor, mediaType string) ([]Layer, error) {
	var layers []Layer
	var offset int64
	for _, part := range parts {
		if part.MediaType != mediaType {
			return nil, errLayerType(part)
		}
		whole := digest.Digest(part.Annotations[layerAnnotation])
		blob, err := blobOf(part)
		if err != nil {
			return nil, err
		}
		if err := checkDigest(whole); err != nil {
			return nil, err
		}
		if len(layers) == 0 || layers[len(layers)-1].Digest != whole {
			layers = append(layers, Layer{Digest: whole})
			offset = 0
		}
		if part.Annotations[offsetAnnotation] != strconv.FormatInt(offset, 10) {
			return nil, fault.Invalid.Errorf("the parts of its layer %s are out of order or incomplete", whole)
		}
		offset += blob.Size
		if len(layers) > maxLayers || offset > layer.MaxSize {
			return nil, fault.Invalid.Errorf("it passes the limit of %d layers of %s", maxLayers, size.Format(layer.MaxSize))
		}
		last := &layers[len(layers)-1]
		last.Parts = append(last.Parts, blob)
	}
	return layers, nil
}
