package registry

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strings"

	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"cocoon-macos/internal/fault"
)

// This file reads the artifacts that other tools push: it finds the system disk, or says what is there instead.

const (
	tartVM    = "a Tart VM, which is for Apple silicon and cannot run here"
	lumeVM    = "a Lume VM, which is for Apple silicon and cannot run here"
	signature = "a signature or an attestation, not a disk"
	bill      = "a bill of materials, not a disk"

	// unpackAnnotation marks a folder that oras has packed.
	unpackAnnotation = "io.deis.oras.content.unpack"
)

// foreignTypes say what an artifact is, by a part of one of its media types.
var foreignTypes = []struct{ part, what string }{
	{"vnd.cirruslabs.tart.", tartVM},
	{"vnd.trycua.lume.", lumeVM},
	{"part.number=", lumeVM},
	{"vnd.agoda.macosvz.", "a VM for Apple silicon, which cannot run here"},
	{"vnd.cncf.helm.", "a Helm chart, not a disk"},
	{"vnd.dev.cosign.", signature},
	{"vnd.dev.sigstore.", signature},
	{"vnd.cncf.notary.", signature},
	{"vnd.dsse.", signature},
	{"vnd.in-toto", signature},
	{"spdx", bill},
	{"cyclonedx", bill},
}

var (
	diskExtensions = []string{".qcow2", ".qcow", ".img", ".raw", ".vmdk", ".vdi", ".vhd", ".vhdx"}
	// companionTitle matches the disks that people publish beside a system disk.
	companionTitle = regexp.MustCompile(`^(opencore|ovmf|nvram|efi|basesystem|install|installer|recovery|data)[^a-z]`)
	// pieceTitle matches what split(1) and its like make of a disk.
	pieceTitle = regexp.MustCompile(`\.(qcow2|img)[._-](part[._-]?\w+|[0-9]+|a[a-z])$`)
)

func titleOf(blob v1.Descriptor) string { return blob.Annotations[v1.AnnotationTitle] }

func fileName(blob v1.Descriptor) string { return strings.ToLower(path.Base(titleOf(blob))) }

func looksLikeDisk(blob v1.Descriptor) bool {
	return slices.Contains(diskExtensions, path.Ext(fileName(blob))) ||
		strings.HasSuffix(blob.MediaType, "qcow2") || blob.MediaType == "application/x-qemu-disk"
}

// diskRank is the higher, the surer it is that a blob is the system disk.
func diskRank(blob v1.Descriptor) int {
	switch name := fileName(blob); {
	case !looksLikeDisk(blob), companionTitle.MatchString(name):
		return 0
	case path.Ext(name) == ".qcow2":
		return 2
	}
	return 1
}

// mayBeQcow2 reports whether a blob is a plain file, whose first bytes then tell.
func mayBeQcow2(blob v1.Descriptor) bool {
	switch blob.MediaType {
	case flatType:
		return true
	case v1.MediaTypeImageLayer: // `oras push` calls any file a tar
		return titleOf(blob) != ""
	}
	return looksLikeDisk(blob) && !strings.Contains(blob.MediaType, "+")
}

// systemDisk returns the file of a flat artifact to boot from. The manifest has at least one layer.
func (d document) systemDisk() (v1.Descriptor, error) {
	disk := slices.MaxFunc(d.Layers, func(a, b v1.Descriptor) int {
		return cmp.Or(cmp.Compare(diskRank(a), diskRank(b)), cmp.Compare(a.Size, b.Size))
	})
	isPiece := pieceTitle.MatchString(fileName(disk)) && len(d.Layers) > 1
	if mayBeQcow2(disk) && !isPiece {
		return disk, nil
	}
	what := d.foreignKind()
	switch {
	case what != "" && d.Subject != nil:
		return disk, fault.Invalid.Errorf("it is %s; it is about the image with the digest %.80q", what, d.Subject.Digest)
	case what != "":
		return disk, fault.Invalid.Errorf("it is %s", what)
	case isPiece:
		return disk, fault.Invalid.Errorf("its disk is split into files such as %.100q; fetch them with oras pull, join them and import the result", titleOf(disk))
	case disk.Annotations[unpackAnnotation] == "true":
		return disk, fault.Invalid.Errorf("it is the packed folder %.100q; fetch it with oras pull, and import the disk in it", titleOf(disk))
	case d.Config.MediaType == v1.MediaTypeImageConfig, d.Config.MediaType == dockerConfig:
		// Only the layers' content tells a containerDisk from any other container.
		return disk, fault.Invalid.Errorf("it is a container image (its layers are %.100q), not a disk; "+
			"if it holds one, as a KubeVirt containerDisk does in /disk, copy that out and import it", disk.MediaType)
	}
	return disk, errLayerType(disk)
}

// foreignKind says what a well-known artifact is, or returns "".
func (d document) foreignKind() string {
	kinds := []string{d.ArtifactType, d.Config.MediaType}
	for _, blob := range d.Layers {
		kinds = append(kinds, blob.MediaType)
	}
	for _, foreign := range foreignTypes {
		if slices.ContainsFunc(kinds, func(kind string) bool { return strings.Contains(kind, foreign.part) }) {
			return foreign.what
		}
	}
	return ""
}

// countDisks returns how many of the manifest's files look like disks.
func (d document) countDisks() (count int) {
	for _, blob := range d.Layers {
		if looksLikeDisk(blob) {
			count++
		}
	}
	return count
}
