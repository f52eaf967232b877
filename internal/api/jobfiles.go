package api

import (
	"io"
	"strings"

	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/guest"
	"cocoon-macos/internal/job"
	"cocoon-macos/internal/vocab"
)

const (
	copyInField  vocab.Field = "copy_in"
	copyOutField vocab.Field = "copy_out"
)

// jobFileFields say what a job copies. Where the CLI has a host path, they have a part of the request or a path in the response's archive.
type jobFileFields struct {
	CopyIn        []string `json:"copy_in,omitempty" jsonschema:"each PART:GUEST unpacks the tar in that part of the form into that folder"`
	CopyOut       []string `json:"copy_out,omitempty" jsonschema:"each GUEST:PATH adds a file, a folder or a glob's matches to the tar in archive_base64"`
	IgnoreMissing bool     `json:"ignore_missing,omitempty" jsonschema:"skip an entry of copy_out that does not exist or matches nothing"`

	uploads map[string]*io.SectionReader // by the names of their parts
}

// splitCopy cuts an entry of copy_in or copy_out at its colon.
func splitCopy(field vocab.Field, form, pair string) (from, to string, err error) {
	from, to, _ = strings.Cut(pair, ":")
	if from == "" || to == "" {
		return "", "", fault.Invalid.Errorf("write each entry of %s as %s, not %.80q", field, form, pair)
	}
	return from, to, nil
}

// eachCopyIn calls use with the part and the guest's folder of each entry of copy_in.
func (f jobFileFields) eachCopyIn(use func(part, folder string) error) error {
	for _, pair := range f.CopyIn {
		part, folder, err := splitCopy(copyInField, "PART:GUEST", pair)
		if err != nil {
			return err
		}
		if err := use(part, folder); err != nil {
			return err
		}
	}
	return nil
}

func (f jobFileFields) copiesOut() ([]guest.Copy, error) {
	var copies []guest.Copy
	for _, pair := range f.CopyOut {
		from, to, err := splitCopy(copyOutField, "GUEST:PATH", pair)
		if err != nil {
			return nil, err
		}
		if err := guest.CheckArchivePath(to); err != nil {
			return nil, vocab.About(copyOutField, err)
		}
		copies = append(copies, guest.Copy{From: from, To: to, IgnoreMissing: f.IgnoreMissing})
	}
	return copies, nil
}

// files returns the job's copies. Those out are written to archive.
func (f jobFileFields) files(archive io.Writer) (job.Files, error) {
	out, err := f.copiesOut()
	if err != nil {
		return job.Files{}, err
	}
	files := job.Files{Out: out}
	if len(out) > 0 {
		files.OutArchive = archive
	}
	err = f.eachCopyIn(func(part, folder string) error {
		upload := f.uploads[part]
		if upload == nil {
			return fault.Invalid.Errorf("%s names the part %.80q, which the request lacks; send %s, with a tar in that part", copyInField, part, formType)
		}
		files.Archives = append(files.Archives, job.Archive{Content: io.NewSectionReader(upload, 0, upload.Size()), Folder: folder})
		return nil
	})
	return files, err
}

// archiveChunk is a multiple of 3, so only the last line is padded, and the lines together are one text in base64.
const archiveChunk = 48 << 10

// archiveLines sends a tar stream as lines. A write waits for the client, so a slow one costs no memory.
type archiveLines struct {
	call    *call
	pending []byte
}

func (a *archiveLines) Write(p []byte) (int, error) {
	for rest := p; len(rest) > 0; {
		n := min(len(rest), archiveChunk-len(a.pending))
		a.pending = append(a.pending, rest[:n]...)
		rest = rest[n:]
		if len(a.pending) < archiveChunk {
			break
		}
		if err := a.flush(); err != nil {
			return 0, err
		}
	}
	return len(p), nil
}

func (a *archiveLines) flush() error {
	if len(a.pending) == 0 {
		return nil
	}
	err := writeLine(a.call, line[none]{ArchiveBase64: a.pending})
	a.pending = a.pending[:0]
	return err
}
