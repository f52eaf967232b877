package registry

import (
	"encoding/json"
	"fmt"
	"strconv"

	"github.com/opencontainers/image-spec/specs-go"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"cocoon-macos/internal/size"
)

// encode returns a manifest with no date in it, so that the same content has the same digest.
func encode(artifactType string, config v1.Descriptor, blobs []v1.Descriptor) ([]byte, error) {
	config.Data = nil
	data, err := json.Marshal(v1.Manifest{
		Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: v1.MediaTypeImageManifest,
		ArtifactType: artifactType, Config: config, Layers: blobs,
	})
	if int64(len(data)) > MaxManifest {
		return nil, fmt.Errorf("its manifest would pass the limit of %s", size.Format(MaxManifest))
	}
	return data, err
}

func encodeLayered(config v1.Descriptor, layers, warm []Layer) ([]byte, error) {
	artifactType := layeredArtifact
	if len(warm) > 0 {
		artifactType = warmArtifact
	}
	return encode(artifactType, config, append(partsOf(layers, partType), partsOf(warm, warmPartType)...))
}

func partsOf(layers []Layer, mediaType string) (blobs []v1.Descriptor) {
	for _, l := range layers {
		var offset int64
		for _, part := range l.Parts {
			blobs = append(blobs, v1.Descriptor{MediaType: mediaType, Digest: part.Digest, Size: part.Size, Annotations: map[string]string{
				layerAnnotation: l.Digest.String(), offsetAnnotation: strconv.FormatInt(offset, 10),
			}})
			offset += part.Size
		}
	}
	return blobs
}

func encodeFlat(disk Blob) ([]byte, error) {
	return encode(flatArtifact, configDescriptor(nil), []v1.Descriptor{{
		MediaType: flatType, Digest: disk.Digest, Size: disk.Size, Annotations: map[string]string{v1.AnnotationTitle: flatTitle},
	}})
}
