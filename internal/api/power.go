package api

import (
	"cocoon-macos/internal/vm/access"
	"cocoon-macos/internal/vm/power"
	"cocoon-macos/internal/vm/spec"
	"cocoon-macos/internal/vm/status"
)

type startRequest struct {
	bootFields
	Accel      spec.Accel `json:"accel,omitempty" jsonschema:"auto, kvm or tcg"`
	ShowPicker bool       `json:"show_picker,omitempty" jsonschema:"for this boot"`
	BootArgs   string     `json:"boot_args,omitempty" jsonschema:"for this boot"`
}

func (s *Server) startVM(c *call, in startRequest) (power.Started, error) {
	o, err := in.start()
	if err != nil {
		return power.Started{}, err
	}
	o.Accel = in.Accel
	o.ShowPicker = in.ShowPicker
	o.BootArgs = in.BootArgs
	return s.engine.Start(c.ctx, c.vmName, o)
}

type stopRequest struct {
	Force   bool         `json:"force,omitempty" jsonschema:"cut the power at once, or discard saved RAM"`
	Timeout durationText `json:"timeout,omitempty" jsonschema:"until the power is cut; 1m if left out"`
	loginFields
}

func (s *Server) stopVM(c *call, in stopRequest) (spec.Status, error) {
	timeout, err := in.Timeout.duration("timeout", power.DefaultStopTimeout)
	if err != nil {
		return spec.Status{}, err
	}
	options := power.StopOptions{Force: in.Force, Timeout: timeout, Login: in.login()}
	if err := s.engine.Stop(c.ctx, c.vmName, options); err != nil {
		return spec.Status{}, err
	}
	return s.engine.Inspect(c.ctx, c.vmName)
}

func (s *Server) suspendVM(c *call, _ none) (spec.Status, error) {
	if err := s.engine.Suspend(c.ctx, c.vmName); err != nil {
		return spec.Status{}, err
	}
	return s.engine.Inspect(c.ctx, c.vmName)
}

type ipQuery struct {
	Timeout durationText `json:"timeout,omitempty" jsonschema:"for the guest to take one; 2m if left out"`
}

type address struct {
	IP string `json:"ip"`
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
	Follow bool `json:"follow,omitempty" jsonschema:"go on until the VM stops"`
	Net    bool `json:"net,omitempty" jsonschema:"give what the user network allowed and refused instead"`
}

func (s *Server) vmLogs(c *call, in logsQuery) error {
	logs := s.engine.Logs
	if in.Net {
		logs = s.engine.NetworkLog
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
	return logs(c.ctx, c.vmName, in.Follow, c)
}
