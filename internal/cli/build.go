package cli

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"cocoon-macos/internal/build"
	"cocoon-macos/internal/engine"
	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/guest"
	"cocoon-macos/internal/image"
	"cocoon-macos/internal/plaintext"
	"cocoon-macos/internal/userfile"
	"cocoon-macos/internal/vm/spec"
)

const buildHelp = "Build an image from a Dockerfile, and print its digest. DIR is the context: the files that COPY may read.\n" +
	"It knows FROM, RUN, COPY, ENV, ARG, WORKDIR, USER, SHELL and LABEL. Each step's result is cached, and one boot runs the others.\n" +
	"The VM flags apply to the VM that runs the steps. Its hardware and its user also become the image's defaults."

// buildFlags are those of `image build`.
type buildFlags struct {
	request  build.Request // has the flags that need no parsing
	file     string
	args     []string
	secrets  []string
	pull     string
	quiet    bool
	settings settingFlags
	vnc      vncFlags
}

func (f *buildFlags) add(flags *pflag.FlagSet) {
	request := &f.request
	flags.StringVarP(&request.Ref, "tag", "t", "", "the image's name, `REF`")
	flags.StringVarP(&f.file, "file", "f", "", "read the Dockerfile from `FILE`, or - for standard input (default DIR/Dockerfile)")
	flags.StringArrayVar(&f.args, "build-arg", nil, "give an ARG a value, as `NAME=VALUE`; a bare NAME takes the host's (repeatable)")
	flags.StringArrayVar(&f.secrets, "secret", nil, "give RUN a `SECRET`: id=ID,env=VARIABLE, id=ID,src=FILE, or id=ID for the variable of that name (repeatable)")
	flags.BoolVar(&request.NoCache, "no-cache", false, "run every step, also a cached one")
	flags.StringVar(&f.pull, "pull", string(image.PullMissing), "when to ask the registry of FROM: `always|missing|never`; always follows a tag that has moved")
	flags.BoolVarP(&f.quiet, "quiet", "q", false, "show neither the steps nor their output")
	timeoutFlag(flags, &request.RunTimeout, "run-timeout", 0, "end a RUN that takes longer")
	flags.BoolVar(&request.VM.KeepOnFailure, "keep-on-failure", false, "if a step fails, leave its VM running as an ordinary one")
	addImageContentFlags(flags, &request.Contents)
	flags.BoolVar(&request.Contents.Warm, "warm", false, "store the RAM of a fresh boot too, which anyone who can pull the image can read")
	flags.StringVarP(&request.VM.Name, "name", "n", "", "the `NAME` of the VM that runs the steps (default generated)")
	f.settings = addSettingFlags(flags, build.Settings())
	f.vnc.add(flags)
	addGroup(flags, groupWait, func(flags *pflag.FlagSet) {
		timeoutFlag(flags, &request.Start.WaitTimeout, "wait-timeout", spec.DefaultWaitTimeout, "how long to wait for a boot")
		timeoutFlag(flags, &request.Start.QueueTimeout, "queue-timeout", spec.DefaultQueueTimeout, "how long to wait for a place, if the host is at its limits")
	})
}

// parse returns the request, without its context and its output.
func (f *buildFlags) parse(ctx context.Context, folder string) (request build.Request, err error) {
	request = f.request
	request.VM.Pull = image.PullPolicy(f.pull)
	request.Start.VNC = f.vnc.vnc()
	if request.VM.Settings, err = f.settings.change(ctx); err != nil {
		return request, err
	}
	if request.File, err = readDockerfile(ctx, f.file, folder); err != nil {
		return request, err
	}
	args, err := environment(ctx, nil, f.args)
	if err != nil {
		return request, err
	}
	request.Args = map[string]string{}
	for _, arg := range args {
		name, value, _ := strings.Cut(arg, "=")
		request.Args[name] = value
	}
	request.Secrets = map[string]string{}
	for _, text := range f.secrets {
		id, value, err := readSecret(ctx, text)
		if err != nil {
			return request, err
		}
		request.Secrets[id] = value
	}
	return request, nil
}

func (a *app) imageBuildCommand() *cobra.Command {
	var flags buildFlags
	needsTag := func(*cobra.Command, []string) error {
		if flags.request.Ref == "" {
			return errors.New("name the image with -t, as in -t xcode:1")
		}
		return nil
	}
	cmd := &cobra.Command{
		Use: "build -t REF DIR", Short: "Build an image from a Dockerfile, in cached steps", Long: buildHelp,
		Args: cobra.MatchAll(takes(1, 1), needsTag),
		RunE: a.action(func(ctx context.Context, e *engine.Engine, args []string) error {
			files, err := e.OpenBuildContext(args[0])
			if err != nil {
				return err
			}
			defer files.Close()
			request, err := flags.parse(ctx, args[0])
			if err != nil {
				return err
			}
			request.Context = files
			if !flags.quiet {
				request.Output = belowBar{a.stderr}
			}
			built, err := e.BuildImage(ctx, request)
			if err != nil {
				return err
			}
			return a.done(built.Digest().String(), nil)
		}),
	}
	flags.add(cmd.Flags())
	return cmd
}

// belowBar writes to standard error, and takes the progress bar off the screen first.
type belowBar struct{ messages *messages }

func (w belowBar) Write(p []byte) (int, error) {
	w.messages.mu.Lock()
	defer w.messages.mu.Unlock()
	w.messages.eraseBar()
	return w.messages.out.Write(p)
}

// readDockerfile reads the file of -f, or the folder's own, with the ignore file beside it if there is one.
func readDockerfile(ctx context.Context, path, folder string) (build.File, error) {
	switch path {
	case "-":
		content, err := userfile.Read(ctx, os.Stdin.Name(), build.MaxFile)
		return build.File{Name: "Dockerfile", Content: content}, err
	case "":
		path = filepath.Join(folder, "Dockerfile")
	}
	content, err := userfile.Read(ctx, path, build.MaxFile)
	if errors.Is(err, fs.ErrNotExist) {
		return build.File{}, fault.NotFound.Errorf("%s does not exist; name the Dockerfile with -f", path)
	}
	if err != nil {
		return build.File{}, err
	}
	ignore, err := userfile.Read(ctx, path+build.IgnoreFile, build.MaxFile)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return build.File{}, err
	}
	return build.File{Name: path, Content: content, Ignore: ignore}, nil
}

// readSecret reads the value of one --secret. No error shows the flag's text, in case that is the secret itself.
func readSecret(ctx context.Context, text string) (id, value string, err error) {
	errForm := fault.Invalid.Errorf("write --secret id=ID, --secret id=ID,env=VARIABLE or --secret id=ID,src=FILE")
	var kind, variable, file string
	for option := range strings.SplitSeq(text, ",") {
		key, given, _ := strings.Cut(option, "=")
		switch key {
		case "id":
			id = given
		case "type":
			kind = given
		case "env":
			variable = given
		case "src", "source":
			file = given
		default:
			return "", "", errForm
		}
	}
	if kind == "env" && variable == "" { // Docker then takes src for the variable's name
		variable, file = file, ""
	}
	switch {
	case id == "" || variable != "" && file != "":
		return "", "", errForm
	case file != "":
		content, err := userfile.Read(ctx, file, guest.MaxCommand)
		if err != nil {
			return "", "", fault.Invalid.Errorf("cannot read the secret %.80q: %w", id, err)
		}
		return id, withoutLineEnd(string(plaintext.Decode(content))), nil
	case variable == "":
		variable = id
	}
	value, set := os.LookupEnv(variable)
	if !set {
		return "", "", fault.Invalid.Errorf("the variable for the secret %.80q is not set; export it, or name a file with src=FILE", id)
	}
	return id, value, nil
}

// withoutLineEnd drops the line end that an editor or echo puts after a text of one line.
func withoutLineEnd(text string) string {
	if line := strings.TrimRight(text, "\r\n"); !strings.Contains(line, "\n") {
		return line
	}
	return text
}
