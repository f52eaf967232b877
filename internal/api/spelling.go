package api

import (
	"strings"

	"cocoon-macos/internal/cmdline"
	"cocoon-macos/internal/vocab"
)

// verbRoutes are the routes that messages point to.
var verbRoutes = map[vocab.Verb]string{
	vocab.Start:         "POST /v1/vms/{name}/start",
	vocab.Stop:          "POST /v1/vms/{name}/stop",
	vocab.Suspend:       "POST /v1/vms/{name}/suspend",
	vocab.Remove:        "DELETE /v1/vms/{name}",
	vocab.Set:           "PATCH /v1/vms/{name}",
	vocab.Unmount:       "POST /v1/vms/{name}/unmount",
	vocab.Exec:          "POST /v1/vms/{name}/exec",
	vocab.Copy:          "PUT /v1/vms/{name}/archive",
	vocab.Shell:         "GET /v1/vms/{name}/ssh",
	vocab.Key:           "POST /v1/vms/{name}/key",
	vocab.Snapshot:      "POST /v1/vms/{name}/snapshots",
	vocab.ListSnapshots: "GET /v1/vms/{name}/snapshots",
	vocab.Compact:       "POST /v1/vms/{name}/compact",
	vocab.Commit:        "POST /v1/vms/{name}/commit",
	vocab.ListImages:    "GET /v1/images",
	vocab.PullImage:     "POST /v1/images/pull",
	vocab.TagImage:      "POST /v1/images/tag",
	vocab.RemoveImage:   "DELETE /v1/images/{ref...}",
	vocab.Collect:       "POST /v1/gc",
	vocab.Doctor:        "GET /v1/doctor",
	vocab.ShowLimits:    "GET /v1/limits",
	vocab.SetLimits:     "PATCH /v1/limits",
}

// spelling implements vocab.Words for the API: a field is its name in JSON, and a verb is its route.
type spelling struct{}

func (spelling) Argument(a vocab.Argument) string {
	if a.Value == "" {
		return string(a.Field)
	}
	return "`" + string(a.Field) + ": " + a.Value + "`"
}

func (s spelling) Call(c vocab.Call) string {
	route, served := verbRoutes[c.Verb]
	if !served { // only the operator can do it, on the host
		return cmdline.Words{}.Call(c)
	}
	if c.Target != "" {
		route = strings.NewReplacer("{name}", c.Target, "{ref...}", c.Target).Replace(route)
	}
	if c.Argument.Field == "" {
		return "`" + route + "`"
	}
	return "`" + route + "` with " + s.Argument(c.Argument)
}
