package image

import (
	"errors"
	"fmt"

	"github.com/opencontainers/go-digest"

	"cocoon-macos/internal/layer"
	"cocoon-macos/internal/opencore"
	"cocoon-macos/internal/size"
)

// Warm is a suspended guest in an image, with all that it depends on beyond the disk and the defaults.
type Warm struct {
	QEMU         string            `json:"qemu" jsonschema:"the version of QEMU that saved the guest"`
	Machine      string            `json:"machine" jsonschema:"QEMU's machine type, such as pc-q35-7.2"`
	CPU          string            `json:"cpu" jsonschema:"QEMU's CPU model, with its flags"`
	Accel        string            `json:"accel" jsonschema:"the accelerator that the guest ran under, kvm or tcg"`
	TSCFrequency int64             `json:"tsc_frequency,omitempty" jsonschema:"the rate of the guest's time-stamp counter, in Hz, if one was set"`
	Identity     opencore.Identity `json:"identity" jsonschema:"the guest's identity, which every VM that resumes it keeps"`

	RAM      File `json:"ram" jsonschema:"the guest's memory, packed"`
	Devices  File `json:"devices" jsonschema:"QEMU's migration stream without that memory, packed"`
	NVRAM    File `json:"nvram" jsonschema:"the UEFI variables, as a qcow2"`
	Firmware File `json:"firmware" jsonschema:"the UEFI firmware, as a qcow2"`
	Loader   File `json:"loader,omitzero" jsonschema:"a zip of OpenCore's EFI folder, if the guest booted through one"`
}

// File is one file of a warm image.
type File struct {
	Digest digest.Digest `json:"digest" jsonschema:"the SHA-256 digest of the file as it is stored"`
	Size   int64         `json:"size" jsonschema:"the length of that file, in bytes"`
}

// The limits on a warm image's files.
const (
	MaxDevices   = 256 * size.MiB // unpacked too; most of it is the screen's memory
	maxFlashFile = 16 * size.MiB
	maxLoaderZip = 256 * size.MiB
)

// warmFile is a File with its place in the store.
type warmFile struct {
	File
	what    string
	name    layer.Name
	maxSize int64
}

// files lists the files that travel with the image, the small ones first. Warm may be nil.
func (w *Warm) files() []warmFile {
	if w == nil {
		return nil
	}
	files := []warmFile{
		{w.NVRAM, "NVRAM", layer.ImageName(w.NVRAM.Digest), maxFlashFile},
		{w.Firmware, "firmware", layer.ImageName(w.Firmware.Digest), maxFlashFile},
		{w.Devices, "devices", layer.BlobName(w.Devices.Digest), MaxDevices},
	}
	if w.HasLoader() {
		files = append(files, warmFile{w.Loader, "loader", layer.BlobName(w.Loader.Digest), maxLoaderZip})
	}
	return append(files, warmFile{w.RAM, "RAM", layer.BlobName(w.RAM.Digest), layer.MaxSize})
}

// HasLoader reports whether the guest was booted through OpenCore.
func (w *Warm) HasLoader() bool { return w.Loader != File{} }

func (w *Warm) check(defaults Defaults) error {
	if defaults.CPUs == 0 || defaults.MemoryMiB <= 0 || defaults.MemoryMiB > layer.MaxSize/size.MiB {
		return errors.New("it has RAM, but no possible CPUs and memory for that")
	}
	if err := w.checkDigests(); err != nil {
		return err
	}
	for _, file := range w.files() {
		if file.Size <= 0 || file.Size > file.maxSize {
			return fmt.Errorf("its %s has %d bytes, and the limit is %s", file.what, file.Size, size.Format(file.maxSize))
		}
	}
	// zstd adds far less than this to what it cannot compress.
	if memory := defaults.MemoryMiB * size.MiB; w.RAM.Size > memory+memory/100 {
		return fmt.Errorf("its RAM of %s is more than its memory", size.Format(w.RAM.Size))
	}
	return w.Identity.Check()
}

func (w *Warm) checkDigests() error {
	digests := []digest.Digest{w.NVRAM.Digest, w.Firmware.Digest, w.Devices.Digest, w.RAM.Digest}
	if w.HasLoader() {
		digests = append(digests, w.Loader.Digest)
	}
	for _, d := range digests {
		if !isSHA256(d) {
			return fmt.Errorf("it has %.80q where a SHA-256 digest belongs", d)
		}
	}
	return nil
}

// Warm returns the image's suspended guest, or nil.
func (i Image) Warm() *Warm {
	if i.Config == nil {
		return nil
	}
	return i.Config.Warm
}

// WarmFiles lists the files of the image's RAM, and what they are unpacked to. The store may lack any of them.
func (i Image) WarmFiles() (names []layer.Name) {
	warm := i.Warm()
	if warm == nil {
		return nil
	}
	for _, file := range warm.files() {
		names = append(names, file.name)
	}
	return append(names, layer.UnpackedName(warm.RAM.Digest, layer.RAM), layer.UnpackedName(warm.Devices.Digest, layer.Stream))
}

// hasRAM reports whether the store has every file that travels with the image. A pull for a cold boot leaves them out.
func (s *Store) hasRAM(img Image) bool {
	for _, file := range img.Warm().files() {
		if !s.layers.Has(file.name) {
			return false
		}
	}
	return true
}
