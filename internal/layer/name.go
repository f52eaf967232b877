// Package layer keeps the files that disks are made of. A disk is a stack of
// qcow2 layers, and only the top one changes.
package layer

import (
	_ "crypto/sha256" // registers the algorithm with package digest
	"path"
	"regexp"
	"strings"
	"sync"

	"github.com/opencontainers/go-digest"
)

// Name is the bare name of a file in the store: "sha256-HEX.qcow2" for an image's layer, "sha256-HEX.blob" for
// its other files, "unpacked-HEX.ram" for what such a blob holds, and a random name for a VM's layer or saved RAM.
type Name string

// Extension tells what a file holds.
type Extension string

// The extensions.
const (
	Disk   Extension = ".qcow2"
	Stream Extension = ".stream" // QEMU's migration stream
	RAM    Extension = ".ram"    // guest memory, byte for byte
	Blob   Extension = ".blob"   // a file of a warm image, as it travels
)

const (
	imagePrefix    = "sha256-"
	unpackedPrefix = "unpacked-"
)

var namePattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(sha256-[0-9a-f]{64}\.(qcow2|blob)|unpacked-[0-9a-f]{64}\.(stream|ram)|[0-9a-f]{16}\.(qcow2|stream|ram))$`)
})

// ImageName returns the name of the image layer with this SHA-256 digest.
func ImageName(d digest.Digest) Name { return Name(imagePrefix + d.Encoded() + string(Disk)) }

// BlobName returns the name of an image's file that is no disk, and has this SHA-256 digest.
func BlobName(d digest.Digest) Name { return Name(imagePrefix + d.Encoded() + string(Blob)) }

// UnpackedName returns the name of the saved RAM or stream that the blob with this digest holds.
func UnpackedName(blob digest.Digest, ext Extension) Name {
	return Name(unpackedPrefix + blob.Encoded() + string(ext))
}

// IsDisk reports whether the file is a qcow2.
func (n Name) IsDisk() bool { return strings.HasSuffix(string(n), string(Disk)) }

// Valid reports whether the store could have made this name.
func (n Name) Valid() bool { return namePattern().MatchString(string(n)) }

// IsImage reports whether the file is named by its content.
func (n Name) IsImage() bool { return strings.HasPrefix(string(n), imagePrefix) }

// Digest returns the digest of an image's file, or "" for any other file.
func (n Name) Digest() digest.Digest {
	if !n.IsImage() {
		return ""
	}
	return digest.NewDigestFromEncoded(digest.SHA256, strings.TrimSuffix(string(n[len(imagePrefix):]), path.Ext(string(n))))
}

// Stack is the layers of one disk, bottom first.
type Stack []Name

// Limits on a stack's depth. Opening and reading slow down with every layer.
const (
	WarnDepth = 50
	MaxDepth  = 128
)

// Top returns the last layer, or "" for an empty stack.
func (s Stack) Top() Name {
	if len(s) == 0 {
		return ""
	}
	return s[len(s)-1]
}

// With returns a new stack that has top above these layers.
func (s Stack) With(top Name) Stack { return append(s[:len(s):len(s)], top) }

// Image returns the image's layers at the bottom of the stack.
func (s Stack) Image() Stack {
	n := 0
	for n < len(s) && s[n].IsImage() {
		n++
	}
	return s[:n:n]
}
