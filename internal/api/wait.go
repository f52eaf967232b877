package api

import (
	"cocoon-macos/internal/vm/access"
	"cocoon-macos/internal/vm/spec"
)

type waitRequest struct {
	For     access.Condition `json:"for,omitempty" jsonschema:"ssh, which is the default; ip; stopped; desktop, for a login at the screen (untested on macOS); or text=PHRASE, for words on the screen"`
	Timeout durationText     `json:"timeout,omitempty" jsonschema:"how long to wait; 30m if left out"`
	loginFields
}

func (s *Server) waitVM(c *call, in waitRequest) (none, error) {
	timeout, err := in.Timeout.duration("timeout", spec.DefaultWaitTimeout)
	if err != nil {
		return none{}, err
	}
	return none{}, s.engine.Wait(c.ctx, c.vmName, access.WaitOptions{For: in.For, Timeout: timeout, Login: in.login()})
}
