package api

import (
	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/guest"
	"cocoon-macos/internal/image"
	"cocoon-macos/internal/recovery"
	"cocoon-macos/internal/vm/provision"
	"cocoon-macos/internal/vm/spec"
	"cocoon-macos/internal/vocab"
)

// loginFields override parts of a VM's own login, for one request.
type loginFields struct {
	SSHUser     string `json:"ssh_user,omitempty" jsonschema:"log in as this user, in place of the VM's own"`
	SSHPassword string `json:"ssh_password,omitempty" jsonschema:"that user's password, which also answers sudo"`
	SSHKey      string `json:"ssh_key,omitempty" jsonschema:"that user's private key itself, in PEM form"`
}

func (f loginFields) login() guest.Login {
	return guest.Login{User: f.SSHUser, Password: f.SSHPassword, Key: []byte(f.SSHKey)}
}

// machineFields describe a new VM.
type machineFields struct {
	Name string `json:"name,omitempty" jsonschema:"the new VM's name; generated if left out"`
	newSettings
}

type pullField struct {
	Pull image.PullPolicy `json:"pull,omitempty" jsonschema:"when to ask the image's registry; missing if left out"`
}

// imagePullFields say how a new VM gets its image.
type imagePullFields struct {
	pullField
	Lazy bool `json:"lazy,omitempty" jsonschema:"do not wait for the image's download: the guest gets its blocks on demand (untested on macOS)"`
}

func (f machineFields) fromImage(source string, pull imagePullFields, warm bool) (provision.Request, error) {
	installer, _ := spec.Installer.In(f.change)
	beginsEmpty := recovery.LooksLikeRelease(installer) && f.change.Has(spec.Storage)
	if source == "" && !beginsEmpty {
		return provision.Request{}, vocab.About("image", fault.Invalid.Errorf(
			"name an image: a stored name, a digest, a URL, or a reference with a registry host; or give installer and storage to begin with an empty disk",
		))
	}
	return provision.Request{Name: f.Name, Image: source, Pull: pull.Pull, Lazy: pull.Lazy, Warm: warm, Settings: f.change}, nil
}

// originFields say what a clone takes of its source.
type originFields struct {
	Tag          string `json:"tag,omitempty" jsonschema:"clone this snapshot, rather than the source's disks as they are"`
	Warm         bool   `json:"warm,omitempty" jsonschema:"take the RAM of a suspended source, or of a job's image, and so keep its identity"`
	KeepIdentity bool   `json:"keep_identity,omitempty" jsonschema:"keep the source's serial number, UUID and MAC; only in user mode"`
}

func (f machineFields) fromVM(source string, from originFields) provision.Request {
	origin := provision.Origin{VM: source, Tag: from.Tag, Warm: from.Warm, KeepIdentity: from.KeepIdentity}
	return provision.Request{Name: f.Name, Clone: &origin, Settings: f.change}
}

// vncFields open a VNC port for one start. The screen route needs none.
type vncFields struct {
	VNC         *int   `json:"vnc,omitempty" jsonschema:"for this start, serve the screen as this VNC display, on port 5900 plus this; -1 is off"`
	VNCPassword string `json:"vnc_password,omitempty" jsonschema:"the VNC password, at most 8 bytes; any address but loopback needs one"`
	VNCListen   string `json:"vnc_listen,omitempty" jsonschema:"the address that VNC listens on; if left out 127.0.0.1, or in cni mode 0.0.0.0"`
}

func (f vncFields) vnc() (*spec.VNC, error) {
	if f.VNC != nil && *f.VNC != -1 {
		return &spec.VNC{Display: *f.VNC, Password: f.VNCPassword, Listen: f.VNCListen}, nil
	}
	if f.VNCPassword != "" || f.VNCListen != "" {
		return nil, vocab.About("vnc", fault.Invalid.Errorf("vnc_password and vnc_listen need a display in vnc"))
	}
	return nil, nil
}

// bootFields apply to one start, and are not saved.
type bootFields struct {
	vncFields
	Wait         bool         `json:"wait,omitempty" jsonschema:"answer once a login works"`
	WaitTimeout  durationText `json:"wait_timeout,omitempty" jsonschema:"how long to wait for that login, such as 90s; a bare number is seconds; 30m if left out"`
	Queue        bool         `json:"queue,omitempty" jsonschema:"if the host is at its limits, wait for a place"`
	QueueTimeout durationText `json:"queue_timeout,omitempty" jsonschema:"how long to wait for that place; implies queue; 24h if left out"`
}

func (f bootFields) start() (spec.Start, error) {
	vnc, err := f.vnc()
	if err != nil {
		return spec.Start{}, err
	}
	timeout, err := f.WaitTimeout.duration("wait_timeout", spec.DefaultWaitTimeout)
	if err != nil {
		return spec.Start{}, err
	}
	start := spec.Start{VNC: vnc, Wait: f.Wait, WaitTimeout: timeout, Queue: f.Queue || f.QueueTimeout != ""}
	start.QueueTimeout, err = f.QueueTimeout.duration("queue_timeout", spec.DefaultQueueTimeout)
	return start, err
}
