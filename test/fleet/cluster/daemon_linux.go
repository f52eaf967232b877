package cluster

import (
	"os/exec"
	"syscall"
)

// dieWithParent keeps a test that times out from leaving a control plane behind.
func dieWithParent(cmd *exec.Cmd) { cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }
