package api

import (
	"errors"
	"fmt"
	"io"
	"mime"
	"mime/multipart"

	"github.com/google/jsonschema-go/jsonschema"

	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/job"
)

const (
	formType = "multipart/form-data"
	// jobPart comes first in a job's form, and holds what is otherwise the JSON body.
	jobPart = "job"
	// maxEpilogue bounds what may follow a form's last part.
	maxEpilogue = 64 << 10
)

// jobOp runs a job that is sent as JSON, or as a form that has its archives too.
func (s *Server) jobOp() operation {
	op := jsonOp(s.runJob).responding(linesType)
	op.describeForm = describeJobForm
	runJSON := op.run
	op.run = func(c *call) error {
		media, parameters, _ := mime.ParseMediaType(c.r.Header.Get("Content-Type")) // any other body is taken for JSON
		if media != formType {
			return runJSON(c)
		}
		c.op.upload = formType
		return s.runJobForm(c, multipart.NewReader(c, parameters["boundary"]))
	}
	return op
}

func describeJobForm(request *jsonschema.Schema, example routeExample) content {
	request.Description = "the job, as JSON"
	form := &jsonschema.Schema{
		Type: "object", Required: []string{jobPart}, Properties: map[string]*jsonschema.Schema{jobPart: request},
		Description:          "First the part " + jobPart + ", and then each part that its copy_in names",
		AdditionalProperties: tarPartSchema("a tar that copy_in names"),
	}
	return content{Schema: form, Example: example.parts(jobPart, "source")}
}

// tarPartSchema describes a part of a form that holds a tar. It has no type, since bytes are not a JSON string.
func tarPartSchema(description string) *jsonschema.Schema {
	return &jsonschema.Schema{ContentMediaType: tarType, Description: description + "; may be compressed with gzip or bzip2"}
}

// runJobForm reads the whole form before it responds, since many clients and proxies cannot do both at once.
func (s *Server) runJobForm(c *call, form *multipart.Reader) error {
	in, err := decodeJobPart(c, form)
	if err != nil {
		return err
	}
	spool, err := s.engine.NewSpool()
	if err != nil {
		return err
	}
	defer spool.Close()
	in.uploads, err = spoolParts(c, form, in.jobFileFields, spool)
	if err != nil {
		return err
	}
	// net/http notices that a client has left only once its body has been read to the end.
	if _, err := io.CopyN(io.Discard, c, maxEpilogue); !errors.Is(err, io.EOF) {
		return fault.Invalid.Errorf("the body does not end after the form's last part")
	}
	return streamLines(c, func() (exit, error) { return s.runJob(c, in) })
}

// decodeJobPart also makes the checks that can spare a client a long upload.
func decodeJobPart(c *call, form *multipart.Reader) (in jobRequest, err error) {
	if c.r.URL.RawQuery != "" {
		return in, fault.Invalid.Errorf("this route takes no query; put its parameters in the part %q", jobPart)
	}
	part, err := form.NextPart()
	if err != nil {
		return in, damagedForm(err)
	}
	if part.FormName() != jobPart {
		return in, fault.Invalid.Errorf("the form's first part must be %q, with the job as JSON, not %.80q", jobPart, part.FormName())
	}
	body, release, err := readJSON(c, partContent{part}, unknownLength)
	if err != nil {
		return in, err
	}
	defer release()
	in, err = decodeJSON[jobRequest](body)
	if err != nil {
		return in, err
	}
	if _, err := in.machine(); err != nil {
		return in, err
	}
	_, err = in.copiesOut()
	return in, err
}

// spoolParts stores the rest of a form, which may hold each part of copy_in once.
func spoolParts(c *call, form *multipart.Reader, fields jobFileFields, spool *job.Spool) (map[string]*io.SectionReader, error) {
	wanted := map[string]bool{}
	err := fields.eachCopyIn(func(part, _ string) error {
		wanted[part] = true
		return nil
	})
	if err != nil {
		return nil, err
	}
	uploads := map[string]*io.SectionReader{}
	for {
		part, err := form.NextPart()
		if err == io.EOF { //nolint:errorlint // a form that is cut short gives a wrapped one
			return uploads, nil
		}
		if err != nil {
			return nil, damagedForm(err)
		}
		name := part.FormName()
		if !wanted[name] {
			return nil, fault.Invalid.Errorf("the form has a part %.80q, which no entry of %s names", name, copyInField)
		}
		if uploads[name] != nil {
			return nil, fault.Invalid.Errorf("the form has the part %.80q twice", name)
		}
		uploads[name], err = spool.Add(c.ctx, partContent{part})
		if err != nil {
			return nil, fmt.Errorf("the part %.80q: %w", name, err)
		}
	}
}

func damagedForm(cause error) error {
	return fault.Invalid.Errorf("the form is damaged or cut short (%v)", cause)
}

// partContent blames the request for a part that cannot be read to its end.
type partContent struct{ part *multipart.Part }

func (c partContent) Read(p []byte) (int, error) {
	n, err := c.part.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = damagedForm(err)
	}
	return n, err
}
