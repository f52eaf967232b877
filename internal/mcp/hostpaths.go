package mcp

import (
	"log/slog"
	"regexp"
	"strings"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

// forAgent returns an error's or a warning's text without the host's paths. If it had any, the operator's log gets all of it.
func (s *server) forAgent(request *sdk.CallToolRequest, message string) reply {
	shown := hideHostPaths(request.Params.Name, message, s.engine.StateDir())
	if shown != message {
		slog.Warn(request.Params.Name + ": " + message)
	}
	return textReply(shown)
}

// hideHostPaths hides each path in the state directory. The vm_ tools take no path of a guest's, so for them it hides every path.
func hideHostPaths(tool, message, stateDir string) string {
	const (
		restOfPath  = `[^\s"',;:)]*`
		placeholder = "[a path on the host]"
	)
	message = regexp.MustCompile(regexp.QuoteMeta(stateDir)+restOfPath).ReplaceAllString(message, placeholder)
	if !strings.HasPrefix(tool, "vm_") {
		return message
	}
	return regexp.MustCompile(`(^|[\s"'(=])/`+restOfPath).ReplaceAllString(message, "${1}"+placeholder)
}
