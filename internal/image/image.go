// Package image gives names to stacks of layers, and moves them to and from files,
// URLs and registries. Every method of Store may be called from many goroutines and processes.
package image

import (
	"cmp"
	"slices"
	"time"

	"github.com/opencontainers/go-digest"

	"cocoon-macos/internal/layer"
	"cocoon-macos/internal/lazy"
	"cocoon-macos/internal/progress"
	"cocoon-macos/internal/registry"
)

// Image is a read-only disk, and perhaps a config that describes it.
type Image struct {
	Name        string
	Layers      layer.Stack
	Size        int64 // of its layers' files
	VirtualSize int64 // of the disk
	Created     time.Time
	Source      digest.Digest // of the manifest, file or chunklist that it was pulled as, if it was
	ISO         bool          // only from ImportUnnamed: it is to be attached as a CD
	Config      *Config       // nil if it has none

	// Downloads names those of its layers that guests may use before they are whole.
	Downloads lazy.Keys

	// configJSON is exactly as it was written, since the image's digest is that of these bytes.
	// For an image with an index that goes for indexedJSON, and configJSON is the same without the index.
	configJSON    string
	configDigest  digest.Digest
	indexedDigest digest.Digest
	// These two are set only until the image is stored.
	indexedJSON []byte
	index       []layerIndex
}

// Digest identifies the image: its config, which names its disk and its RAM, or without one its disk.
func (i Image) Digest() digest.Digest {
	return cmp.Or(i.indexedDigest, i.configDigest, i.Layers.Top().Digest())
}

// Files lists every file in the layer store that the image keeps.
func (i Image) Files() []layer.Name { return slices.Concat(i.Layers, i.indexFiles(), i.WarmFiles()) }

// View is an image as the CLI and the HTTP API print it.
type View struct {
	ID          digest.Digest   `json:"id" jsonschema:"the digest of the image's config, or without one of its top layer"`
	Name        string          `json:"name" jsonschema:"the image's name, such as tahoe:26"`
	Type        string          `json:"type" jsonschema:"always cloudimg, as cocoonstack/cocoon-macos calls a disk image"`
	Size        int64           `json:"size" jsonschema:"the length of its layers together, in bytes"`
	CreatedAt   time.Time       `json:"created_at" jsonschema:"when it was stored on this host; for an image in a registry, when it was built"`
	VirtualSize int64           `json:"virtual_size" jsonschema:"the disk's size as the guest sees it, in bytes"`
	Layers      []digest.Digest `json:"layers" jsonschema:"the digests of its layers, from the base to the top"`
	Source      digest.Digest   `json:"source_digest,omitempty" jsonschema:"the digest of the manifest or the file that it was pulled or pushed as"`
	Config      *Config         `json:"config,omitempty" jsonschema:"what the image says about itself, without its password; a plain disk has none"`
	HasPassword bool            `json:"has_password,omitempty" jsonschema:"the config holds the login's password"`
	RAMStored   bool            `json:"ram_stored,omitempty" jsonschema:"it is a warm image, and this host has its RAM"`
	Indexed     bool            `json:"indexed,omitempty" jsonschema:"it has an index, so a guest can start before its download has ended"`
	Download    *lazy.Progress  `json:"download,omitempty" jsonschema:"how far its layers are, while guests may use them before they are whole"`
}

// viewType is what cocoonstack/cocoon-macos calls every disk image.
const viewType = "cloudimg"

// View returns the printed form of a stored image.
func (s *Store) View(img Image) View {
	view := img.view()
	view.RAMStored = img.Warm() != nil && s.hasRAM(img)
	view.Download = s.downloads.Progress(img.Downloads)
	return view
}

func (i Image) view() View {
	view := View{
		ID: i.Digest(), Name: i.Name, Type: viewType, Size: i.Size, CreatedAt: i.Created,
		VirtualSize: i.VirtualSize, Source: i.Source, Indexed: i.HasIndex(),
	}
	for _, name := range i.Layers {
		view.Layers = append(view.Layers, name.Digest())
	}
	if i.Config != nil {
		view.Config = new(*i.Config)
		view.Config.Password = ""
		view.HasPassword = i.Config.Password != ""
	}
	return view
}

// PullOptions adjusts a pull. The zero value is the usual one.
type PullOptions struct {
	Force       bool   // ask again for a stored name, and replace damaged layers
	Refresh     bool   // ask again for a stored name, and trust the stored layers
	NoRAM       bool   // leave a warm image's RAM in the registry
	Lazy        bool   // return once guests can use the image, and leave its download to fetchers
	PlainHTTP   bool   // speak to the registry without TLS
	Connections int    // 0 for the default
	SHA256      string // what the file at a URL, or an image's manifest or top layer, must hash to
	Progress    progress.Func
	Credentials registry.Credentials // nil for Docker's config file and helpers
}

// Pulled is the result of a pull.
type Pulled struct {
	Image
	Asked       bool // false if the stored name was taken as it is, with no request
	Transferred bool // false if every layer was stored already
}

// Pushed is the result of a push or an export.
type Pushed struct {
	Manifest    digest.Digest
	Transferred bool // false if the registry had every layer already
}

// ImportOptions adjusts an import. The zero value is the usual one.
type ImportOptions struct {
	NoClobber bool // fail with ErrNameTaken rather than take the name from another image
	Progress  progress.Func
}

// PushOptions adjusts a push or an export. The zero value is the usual one.
type PushOptions struct {
	Index       bool // give an image without an index one, and so a new digest
	PlainHTTP   bool
	Connections int
	Progress    progress.Func
	Credentials registry.Credentials
}

// ResolveOptions says where Resolve may look.
type ResolveOptions struct {
	AllowFiles bool // only for a caller who may read this host's files
	Policy     PullPolicy
	RAMFirst   bool // a pull fetches a warm image's RAM too, which is otherwise left to PullRAM
	Pull       PullOptions
}

// ShortDigest returns as much of a digest as people need to tell images apart.
func ShortDigest(d digest.Digest) string { return registry.Short(d) }
