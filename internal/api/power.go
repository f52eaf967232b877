package api

import (
	"cmp"

	"cocoon-macos/internal/vm"
)

type startRequest struct {
	bootFields
	Accel      vm.Accel `json:"accel,omitempty" jsonschema:"auto, kvm or tcg"`
	ShowPicker bool     `json:"show_picker,omitempty" jsonschema:"for this boot"`
	BootArgs   string   `json:"boot_args,omitempty" jsonschema:"for this boot"`
}

func (s *Server) startVM(x *exchange, in startRequest) (vm.Started, error) {
	o, err := in.start(s.config.Defaults)
	if err != nil {
		return vm.Started{}, err
	}
	o.Accel, o.ShowPicker, o.BootArgs = cmp.Or(in.Accel, s.config.Defaults.Accel), in.ShowPicker, in.BootArgs
	return s.m.Start(x.ctx, x.name, o)
}

type stopRequest struct {
	Force   bool   `json:"force,omitempty" jsonschema:"cut the power at once, or discard saved RAM"`
	Timeout scalar `json:"timeout,omitempty" jsonschema:"until the power is cut; 1m if left out"`
	loginFields
}

func (s *Server) stopVM(x *exchange, in stopRequest) (vm.Info, error) {
	timeout, err := in.Timeout.duration("timeout", vm.DefaultStopTimeout)
	if err != nil {
		return vm.Info{}, err
	}
	return s.after(x, s.m.Stop(x.ctx, x.name, vm.StopOptions{Force: in.Force, Timeout: timeout, Login: in.login(s.config.Defaults.Login)}))
}

func (s *Server) suspendVM(x *exchange, _ none) (vm.Info, error) {
	return s.after(x, s.m.Suspend(x.ctx, x.name))
}

type waitRequest struct {
	For     vm.Condition `json:"for,omitempty" jsonschema:"ssh, which is the default, ip or stopped"`
	Timeout scalar       `json:"timeout,omitempty" jsonschema:"10m if left out"`
	loginFields
}

func (s *Server) waitVM(x *exchange, in waitRequest) (none, error) {
	timeout, err := in.Timeout.duration("timeout", vm.DefaultWaitTimeout)
	if err != nil {
		return none{}, err
	}
	return none{}, s.m.Wait(x.ctx, x.name, vm.WaitOptions{For: in.For, Timeout: timeout, Login: in.login(s.config.Defaults.Login)})
}

type ipQuery struct {
	Timeout scalar `json:"timeout,omitempty" jsonschema:"for the guest to take one; 2m if left out"`
}

type address struct {
	IP string `json:"ip"`
}

func (s *Server) vmIP(x *exchange, in ipQuery) (address, error) {
	timeout, err := in.Timeout.duration("timeout", vm.DefaultIPTimeout)
	if err != nil {
		return address{}, err
	}
	ip, err := s.m.IP(x.ctx, x.name, timeout)
	return address{ip.String()}, err
}

func (s *Server) vmConsole(x *exchange, _ none) (vm.Console, error) { return s.m.Console(x.name) }

type logsQuery struct {
	Follow bool `json:"follow,omitempty" jsonschema:"go on until the VM stops"`
}

func (s *Server) vmLogs(x *exchange, in logsQuery) error {
	if _, err := s.m.Inspect(x.name); err != nil {
		return err
	}
	if _, err := x.Write(nil); err != nil { // a follower must not wait for the first line to learn that all is well
		return err
	}
	return s.m.Logs(x.ctx, x.name, in.Follow, x)
}
