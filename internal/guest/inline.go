package guest

// WithScript returns the command with a POSIX script and its arguments in place of a program.
// The shell that starts every command runs it, which saves starting another.
func (c Command) WithScript(script string, args ...string) Command {
	c.Args = append([]string{script}, args...)
	c.inline = true
	return c
}
