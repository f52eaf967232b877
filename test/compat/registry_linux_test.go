package compat

import (
	"testing"

	"cocoon-macos/internal/image"
	"cocoon-macos/test/harness"
	"cocoon-macos/test/remote"
)

// The hosts of a fleet are not upgraded at once, so images travel in both directions.
func TestImagesTravelBetweenReleases(t *testing.T) {
	forEachRelease(t, func(t *testing.T, r release) {
		registry := remote.Distribution(t, remote.Options{})
		t.Run("today pulls what the release pushed", func(t *testing.T) {
			pushAndPull(r.host(t), harness.New(t), registry.Ref("released"))
		})
		t.Run("the release pulls what today pushed", func(t *testing.T) {
			pushAndPull(harness.New(t), r.host(t), registry.Ref("today"))
		})
	})
}

// pushAndPull sends a disk through a registry in both forms: as layers, and as one flat blob.
func pushAndPull(author, reader *harness.Host, ref string) {
	layered := ref + "-layered"
	flat := ref + "-flat"
	author.OK(harness.Small("create", "mac", harness.BlankDisk(author.TB), "--opencore", "none")...)
	writeMark(author, "mac", 1)
	author.OK("vm", "commit", "mac", layered)
	// The digest of the top layer names an image in every release, with a config or without.
	layers := harness.JSON[image.View](author, "image", "inspect", layered).Layers
	digest := layers[len(layers)-1].String()
	author.OK("image", "push", "--plain-http", layered)
	writeMark(author, "mac", 2)
	author.OK("vm", "export", "--plain-http", "mac", flat)

	reader.OK("image", "pull", "--plain-http", layered)
	reader.OK("image", "pull", "--plain-http", flat)
	wantImageMarks(reader, layered, 1)
	wantImageMarks(reader, digest, 1)
	wantImageMarks(reader, flat, 1, 2)
	reader.OK("verify")
}
