package mcp

import "testing"

func TestAnAgentIsToldNoPathOfTheHost(t *testing.T) {
	for _, c := range []struct{ tool, message, want string }{
		{"vm_create", "no login; its logs are in /my state/failures/1-mcp-a", "no login; its logs are in [a path on the host]"},
		{"vm_start", "stat /home/me/src: no such file", "stat [a path on the host]: no such file"},
		{"vm_create", "ghcr.io/me/mac:1 is not at https://ghcr.io/v2", "ghcr.io/me/mac:1 is not at https://ghcr.io/v2"},
		{"read_file", "/etc/motd: dial /my state/machines/a/ssh: refused", "/etc/motd: dial [a path on the host]: refused"},
	} {
		if got := hideHostPaths(c.tool, c.message, "/my state"); got != c.want {
			t.Errorf("%s says %q, want %q", c.tool, got, c.want)
		}
	}
}
