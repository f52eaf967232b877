package remote

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
)

// Peer runs another client in folder, where it must succeed. It trusts the
// server's certificate, and has no settings, logins or caches of the user's.
func (s *Server) Peer(folder, program string, args ...string) {
	s.tb.Helper()
	home := s.tb.TempDir()
	switch program {
	case "skopeo":
		args = slices.Concat([]string{"--insecure-policy", "--tmpdir", home}, args)
	case "aria2c":
		args = slices.Concat([]string{"--no-conf", "--ca-certificate", s.CertFile}, args)
	}
	cmd := exec.CommandContext(s.tb.Context(), need(s.tb, program), args...)
	cmd.Dir, cmd.Env = folder, []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + home, "XDG_RUNTIME_DIR=" + home, "SSL_CERT_FILE=" + s.CertFile,
		"REGISTRY_AUTH_FILE=" + filepath.Join(home, "auth.json"),
		"_CONTAINERS_ROOTLESS_UID=1", // or root's skopeo keeps a cache in /var/lib
	}
	if output, err := cmd.CombinedOutput(); err != nil {
		s.tb.Fatalf("%s: %v\n%s", cmd, err, output)
	}
}
