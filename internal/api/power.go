package api

import (
	"cocoon-macos/internal/vm/access"
	"cocoon-macos/internal/vm/power"
	"cocoon-macos/internal/vm/spec"
	"cocoon-macos/internal/vm/status"
)

type startRequest struct {
	bootFields
	Accel      spec.Accel `json:"accel,omitempty" jsonschema:"the accelerator for this start: auto, kvm or tcg"`
	ShowPicker bool       `json:"show_picker,omitempty" jsonschema:"show OpenCore's boot picker, for this boot"`
	BootArgs   string     `json:"boot_args,omitempty" jsonschema:"arguments for the macOS kernel, such as -v, for this boot"`
}

func (in startRequest) options() (spec.Start, error) {
	o, err := in.start()
	o.Accel = in.Accel
	o.ShowPicker = in.ShowPicker
	o.BootArgs = in.BootArgs
	return o, err
}

func (s *Server) startVM(c *call, in startRequest) (power.Started, error) {
	o, err := in.options()
	if err != nil {
		return power.Started{}, err
	}
	return s.engine.Start(c.ctx, c.vmName, o)
}

type stopRequest struct {
	Force   bool         `json:"force,omitempty" jsonschema:"cut the power at once, or discard saved RAM"`
	Timeout durationText `json:"timeout,omitempty" jsonschema:"how long the guest gets before its power is cut; 1m if left out"`
	loginFields
}

func (in stopRequest) options() (power.StopOptions, error) {
	timeout, err := in.Timeout.duration("timeout", power.DefaultStopTimeout)
	return power.StopOptions{Force: in.Force, Timeout: timeout, Login: in.login()}, err
}

func (s *Server) stopVM(c *call, in stopRequest) (spec.Status, error) {
	options, err := in.options()
	if err != nil {
		return spec.Status{}, err
	}
	if err := s.engine.Stop(c.ctx, c.vmName, options); err != nil {
		return spec.Status{}, err
	}
	return s.engine.Inspect(c.ctx, c.vmName)
}

type restartRequest struct {
	stopRequest
	startRequest
}

func (s *Server) restartVM(c *call, in restartRequest) (spec.Status, error) {
	stop, err := in.stopRequest.options()
	if err != nil {
		return spec.Status{}, err
	}
	start, err := in.startRequest.options()
	if err != nil {
		return spec.Status{}, err
	}
	started, err := s.engine.Restart(c.ctx, c.vmName, stop, start)
	return started.Status, err
}

func (s *Server) suspendVM(c *call, _ none) (spec.Status, error) {
	if err := s.engine.Suspend(c.ctx, c.vmName); err != nil {
		return spec.Status{}, err
	}
	return s.engine.Inspect(c.ctx, c.vmName)
}

type ipQuery struct {
	Timeout durationText `json:"timeout,omitempty" jsonschema:"how long to wait for the guest to take an address; 2m if left out"`
}

type address struct {
	IP string `json:"ip" jsonschema:"the guest's address"`
}

func (s *Server) vmIP(c *call, in ipQuery) (address, error) {
	timeout, err := in.Timeout.duration("timeout", access.DefaultIPTimeout)
	if err != nil {
		return address{}, err
	}
	ip, err := s.engine.IP(c.ctx, c.vmName, timeout)
	return address{ip.String()}, err
}

func (s *Server) vmConsole(c *call, _ none) (status.Console, error) {
	return s.engine.Console(c.ctx, c.vmName)
}

type logsQuery struct {
	Follow bool   `json:"follow,omitempty" jsonschema:"go on until the VM stops"`
	Net    bool   `json:"net,omitempty" jsonschema:"give what the user network allowed and refused instead"`
	Tail   string `json:"tail,omitempty" jsonschema:"give only this number of the last lines; all if left out"`
}

func (s *Server) vmLogs(c *call, in logsQuery) error {
	tail, err := access.ParseTail(in.Tail)
	if err != nil {
		return err
	}
	if in.Net {
		if err := s.engine.CheckNetworkLog(c.ctx, c.vmName); err != nil {
			return err
		}
	}
	if _, err := s.engine.Inspect(c.ctx, c.vmName); err != nil {
		return err
	}
	// Send the status now, since the first line of the log may be long in coming.
	if _, err := c.Write(nil); err != nil {
		return err
	}
	return s.engine.SelectLogs(c.ctx, c.vmName, access.LogOptions{Net: in.Net, Follow: in.Follow, Tail: tail}, c)
}
