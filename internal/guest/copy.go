package guest

import (
	"archive/tar"
	"io"
	"path"
	"strings"

	"cocoon-macos/internal/progress"
)

// stagePrefix starts the name of the hidden folder, beside its destination, in
// which a copy arrives. Nothing leaves that folder until all of the copy is there.
const stagePrefix = ".cocoon-macos-"

// Copy is one copy between the host and the guest, by the rules of cp: a source goes
// into a destination that is a folder, or else takes its name; of a source that ends
// in "/." only the contents go. A link given as the source is followed, and links
// inside it are kept. A guest path is absolute, or relative to the home folder.
type Copy struct {
	From, To string
	// Exact makes a folder become To whether or not that exists, and makes missing parents.
	Exact    bool
	Progress progress.Func
}

// placement is where a copied tree goes: to name in folder, where "." is the folder itself.
type placement struct{ folder, name string }

func (c Copy) place(to string, fromFolder, toFolder bool) placement {
	name := c.From
	if trimmed := strings.TrimRight(name, "/"); trimmed != "" {
		name = trimmed[strings.LastIndexByte(trimmed, '/')+1:]
	}
	nameless := name == "." || name == ".." || name == "~" || strings.Trim(name, "/") == ""
	switch {
	case toFolder && fromFolder && (nameless || c.Exact):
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
