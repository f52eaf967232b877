package api

import (
	"cmp"
	"errors"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"reflect"

	"github.com/google/jsonschema-go/jsonschema"

	"cocoon-macos/internal/build"
	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/image"
	"cocoon-macos/internal/size"
	"cocoon-macos/internal/vm/disk"
	"cocoon-macos/internal/vm/provision"
	"cocoon-macos/internal/vm/spec"
)

// The body of a build is a form, since its options hold secrets, which have no place in a URL.
const (
	optionsPart = "options" // JSON
	contextPart = "context" // a tar
)

var errNoBuildForm = fault.Invalid.Errorf("the body must be %s with two parts: first %s as JSON, then %s as a tar", formType, optionsPart, contextPart)

// buildSettings, embedded in a request, gives it the settings of a build's VM.
type buildSettings struct{ newSettings }

func (*buildSettings) offered() []spec.Setting { return withoutPaths(build.Settings()) }

type buildOptions struct {
	Ref      string            `json:"ref" jsonschema:"the image's name, such as xcode:1"`
	File     string            `json:"file,omitempty" jsonschema:"the Dockerfile's path in the context; Dockerfile if left out"`
	BuildArg map[string]string `json:"build_arg,omitempty" jsonschema:"the values of ARGs, by name"`
	Secret   map[string]string `json:"secret,omitempty" jsonschema:"the values of secrets, by id"`
	NoCache  bool              `json:"no_cache,omitempty" jsonschema:"run every step, also a cached one"`
	pullField
	WithPassword  bool         `json:"with_password,omitempty" jsonschema:"store the login's password, which anyone who can pull the image can read"`
	KeepIdentity  bool         `json:"keep_identity,omitempty" jsonschema:"give VMs from the image the serial number, UUID and MAC of the build's VM"`
	Warm          bool         `json:"warm,omitempty" jsonschema:"store the RAM of a fresh boot too, which anyone who can pull the image can read"`
	Name          string       `json:"name,omitempty" jsonschema:"the name of the VM that runs the steps; generated if left out"`
	KeepOnFailure bool         `json:"keep_on_failure,omitempty" jsonschema:"if a step fails, leave its VM running as an ordinary one"`
	RunTimeout    durationText `json:"run_timeout,omitempty" jsonschema:"how long each RUN may take; no limit if left out"`
	WaitTimeout   durationText `json:"wait_timeout,omitempty" jsonschema:"how long a boot may take; 30m if left out"`
	QueueTimeout  durationText `json:"queue_timeout,omitempty" jsonschema:"how long to wait for a place, if the host is at its limits; 24h if left out"`
	buildSettings
}

// request returns the build without its files and its output.
func (in buildOptions) request() (request build.Request, err error) {
	request = build.Request{
		Ref: in.Ref, Args: in.BuildArg, Secrets: in.Secret, NoCache: in.NoCache,
		VM:       provision.Request{Name: in.Name, Pull: in.Pull, Settings: in.change, KeepOnFailure: in.KeepOnFailure},
		Contents: disk.CommitOptions{WithPassword: in.WithPassword, KeepIdentity: in.KeepIdentity, Warm: in.Warm},
	}
	if request.RunTimeout, err = in.RunTimeout.duration("run_timeout", 0); err != nil {
		return request, err
	}
	if request.Start.WaitTimeout, err = in.WaitTimeout.duration("wait_timeout", spec.DefaultWaitTimeout); err != nil {
		return request, err
	}
	if request.Start.QueueTimeout, err = in.QueueTimeout.duration("queue_timeout", spec.DefaultQueueTimeout); err != nil {
		return request, err
	}
	return request, image.CheckName(in.Ref) // before a long upload
}

func (s *Server) buildOp() operation {
	return operation{
		in: reflect.TypeFor[buildOptions](), out: reflect.TypeFor[image.View](),
		status: http.StatusOK, media: []string{linesType}, upload: formType, describeForm: describeBuildForm, run: s.buildImage,
	}
}

// buildImage reads the whole upload before its first line, since many clients read nothing until they have sent all.
func (s *Server) buildImage(c *call) error {
	options, archive, err := readBuildForm(c)
	if err != nil {
		return err
	}
	request, err := options.request()
	if err != nil {
		return err
	}
	if request.Context, err = s.engine.ReceiveBuildContext(c.ctx, archive); err != nil {
		return err
	}
	defer request.Context.Close()
	// net/http notices that the client has left only once the body has been read to its end.
	const maxRest = 32 * size.MiB // a tar may be padded to a large record
	if _, err := io.CopyN(io.Discard, c, maxRest); !errors.Is(err, io.EOF) {
		return cmp.Or(err, errNoBuildForm)
	}
	if request.File, err = request.Context.Dockerfile(cmp.Or(options.File, "Dockerfile")); err != nil {
		return err
	}
	return streamLines(c, func() (image.View, error) {
		log := &output{send: func(l line[none]) error { return writeLine(c, l) }}
		defer log.Close()
		request.Output = log
		return s.imageView(s.engine.BuildImage(c.ctx, request))
	})
}

func readBuildForm(c *call) (options buildOptions, archive io.Reader, err error) {
	media, parameters, err := mime.ParseMediaType(c.r.Header.Get("Content-Type"))
	if err != nil || media != formType || c.r.URL.RawQuery != "" {
		return options, nil, errNoBuildForm
	}
	form := multipart.NewReader(c, parameters["boundary"])
	part, err := form.NextPart()
	if err != nil || part.FormName() != optionsPart {
		return options, nil, errNoBuildForm
	}
	text, release, err := readJSON(c, partContent{part}, unknownLength)
	if err != nil {
		return options, nil, err
	}
	defer release()
	if options, err = decodeJSON[buildOptions](text); err != nil {
		return options, nil, err
	}
	if part, err = form.NextPart(); err != nil || part.FormName() != contextPart {
		return options, nil, errNoBuildForm
	}
	return options, partContent{part}, nil
}

// describeBuildForm describes the body of a build.
func describeBuildForm(options *jsonschema.Schema, example routeExample) content {
	options.Description = "what to build and how, as JSON"
	form := &jsonschema.Schema{
		Type: "object", Required: []string{optionsPart, contextPart}, PropertyOrder: []string{optionsPart, contextPart},
		Description: "The parts must come in this order",
		Properties: map[string]*jsonschema.Schema{
			optionsPart: options,
			contextPart: tarPartSchema("a tar of the files, with the Dockerfile"),
		},
	}
	return content{Schema: form, Example: example.parts(optionsPart, contextPart)}
}
