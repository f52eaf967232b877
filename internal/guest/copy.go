package guest

import (
	"archive/tar"
	"context"
	"errors"
	"io"
	"path"
	"strings"

	"cocoon-macos/internal/event"
	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/ignore"
	"cocoon-macos/internal/progress"
)

// stagePrefix starts the name of the hidden folder, beside its destination, in
// which a copy arrives. Nothing leaves that folder until all of the copy is there.
const stagePrefix = ".cocoon-macos-"

// Copy is one copy between the host and the guest, by the rules of cp: a source goes
// into a destination that is a folder, or else takes its name; of a source that ends
// in "/." only the contents go. A link given as the source is followed, and links
// inside it are kept. A guest path is absolute, or relative to the home folder.
//
// A source in the guest that does not exist is tried as a glob. Its matches go into the destination,
// a folder that is made if need be, with their paths from the first wildcard on.
type Copy struct {
	From, To string
	// Exact makes a folder become To whether or not that exists, and makes missing parents.
	Exact bool
	// Parents makes the missing folders of To, which is itself one if it ends in a slash.
	Parents bool
	// IgnoreMissing makes a source that does not exist a notice.
	IgnoreMissing bool
	Ignore        ignore.Rules // what an upload leaves out of a folder
	Progress      progress.Func
}

// CopyingAsRoot returns a client on the same connection whose copies read and write as root, if on is true.
func (c *Client) CopyingAsRoot(on bool) *Client {
	client := *c
	client.copiesAsRoot = on
	return &client
}

// Sharing returns a client on the same connection that knows the host's folders in which the guest can write.
// They are absolute, and without links. A download follows no link out of one, since the guest may have made it.
func (c *Client) Sharing(folders []string) *Client {
	client := *c
	client.shared = folders
	return &client
}

// runCopyTask runs a step of a copy.
func (c *Client) runCopyTask(ctx context.Context, t task) error {
	t.sudo = c.copiesAsRoot
	return c.runTask(ctx, t)
}

// missingSourceError tells a source that does not exist from a destination that does not.
type missingSourceError struct{ error }

func (e missingSourceError) Unwrap() error { return e.error }

func missingSource(format, name string) error {
	return missingSourceError{fault.NotFound.Errorf(format, name)}
}

func isMissingSource(err error) bool {
	_, ok := errors.AsType[missingSourceError](err)
	return ok
}

// allowMissing returns err, unless that is a missing source which the copy can do without.
func (c Copy) allowMissing(ctx context.Context, err error) error {
	if !c.IgnoreMissing || !isMissingSource(err) {
		return err
	}
	event.Noticef(ctx, "skipped a copy: %v", err)
	return nil
}

// sourceName returns the name that a source has in a folder. One like "." has none, and only its contents go.
func sourceName(source string) (name string, named bool) {
	name = strings.TrimRight(source, "/")
	name = name[strings.LastIndexByte(name, '/')+1:]
	return name, name != "" && name != "." && name != ".." && name != "~"
}

// placement is where a copied tree goes: to name in folder, where "." is the folder itself.
type placement struct{ folder, name string }

func (c Copy) place(to string, fromFolder, toFolder bool) placement {
	name, named := sourceName(c.From)
	if c.Parents && strings.HasSuffix(to, "/") {
		toFolder = true
	}
	switch {
	case toFolder && fromFolder && (!named || c.Exact):
		return placement{to, "."}
	case toFolder, !fromFolder && strings.HasSuffix(to, "/"):
		return placement{to, name}
	}
	// Not path.Dir, which would read link/.. as no system does.
	folder, name := path.Split(strings.TrimRight(to, "/"))
	return placement{folder + ".", name}
}

// metered reports the bytes of content that are read from the tree.
func (t tree) metered(report progress.Func, label string, total int64) tree {
	return func(visit visitor) error {
		meter := &meter{report: report, label: label, total: total}
		err := t(func(entry *tar.Header, content io.Reader) error {
			if entry.Name == "." && entry.Typeflag == tar.TypeReg {
				meter.total = entry.Size
			}
			meter.content = content
			return visit(entry, meter)
		})
		if err == nil && meter.done != meter.total {
			report.Report(label, meter.done, meter.done)
		}
		return err
	}
}

type meter struct {
	content     io.Reader
	report      progress.Func
	label       string
	done, total int64
}

func (m *meter) Read(p []byte) (int, error) {
	n, err := m.content.Read(p)
	if n > 0 {
		m.done += int64(n)
		m.report.Report(m.label, m.done, m.total)
	}
	return n, err
}
