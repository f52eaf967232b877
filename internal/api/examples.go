package api

import (
	"encoding/json"
	"maps"

	"cocoon-macos/internal/engine"
	"cocoon-macos/internal/gc"
	"cocoon-macos/internal/host"
	"cocoon-macos/internal/image"
	"cocoon-macos/internal/job/joblist"
	"cocoon-macos/internal/vm/access"
	"cocoon-macos/internal/vm/disk"
	"cocoon-macos/internal/vm/power"
	"cocoon-macos/internal/vm/spec"
	"cocoon-macos/internal/vm/status"
)

// routeExamples holds examples by the ids of their routes. A route that takes no field and gives only bytes, or nothing, needs none.
type routeExamples map[string]routeExample

func allExamples() routeExamples {
	all := vmExamples()
	for _, more := range []routeExamples{diskExamples(), guestExamples(), screenExamples(), imageExamples(), hostExamples()} {
		maps.Copy(all, more)
	}
	return all
}

func vmExamples() routeExamples {
	clone := runningVM()
	clone.Name = "test"
	mounted := runningVM()
	mounted.Mounts = []string{"/srv/src:/Users/cocoon/src:ro"}
	return routeExamples{
		"vmList": {request: `{"filter": ["state=running"]}`, result: []spec.Status{runningVM()}},
		"vmCreate": {
			request: `{"name": "mac", "image": "` + exampleImageName + `", "memory": "16G", "wait": true}`,
			line:    transferLine("pulling"), result: runningVM(),
		},
		"vmInspect":   {result: runningVM()},
		"vmSet":       {request: `{"memory": "16G"}`, result: stoppedVM()},
		"vmRemove":    {request: `{"force": true}`},
		"vmClone":     {request: `{"name": "test", "tag": "clean", "wait": true}`, result: clone},
		"vmGrow":      {request: `{"ssh_user": "admin", "ssh_password": "admin"}`, result: runningVM()},
		"vmMount":     {request: `{"mount": "src:/Users/cocoon/src:ro"}`, result: mounted},
		"vmUnmount":   {request: `{"guest": "/Users/cocoon/src"}`, result: runningVM()},
		"vmStart":     {request: `{"wait": true, "wait_timeout": "10m"}`, result: power.Started{Status: runningVM()}},
		"vmStop":      {request: `{"timeout": "2m"}`, result: stoppedVM()},
		"vmRestart":   {request: `{"timeout": "2m", "wait": true}`, result: runningVM()},
		"vmPrune":     {request: `{"filter": ["until=24h"], "dry_run": true}`, result: pruned{Removed: []spec.Status{stoppedVM()}}},
		"vmStats":     {result: busyVM()},
		"vmListStats": {result: []access.Stats{busyVM()}},
		"vmSuspend":   {result: suspendedVM()},
		"vmWait":      {request: `{"for": "ssh", "timeout": "10m"}`},
		"vmIP":        {request: `{"timeout": "30s"}`, result: address{"192.168.64.2"}},
		"vmConsole":   {result: status.Console{VNC: "127.0.0.1:5901", SSH: "ssh -p 2222 cocoon@localhost"}},
		"vmLogs":      {request: `{"follow": true}`, result: "BdsDxe: starting Boot0001\n"},
	}
}

func diskExamples() routeExamples {
	return routeExamples{
		"vmSnapshots":      {request: `{"filter": ["name=^clean"]}`, result: []disk.SnapshotInfo{{Tag: exampleTag, Created: exampleTime(0), Storage: exampleDiskSize, Layers: 2}}},
		"vmSnapshot":       {request: `{"tag": "clean"}`, result: snapshotTag{exampleTag}},
		"vmDeleteSnapshot": {request: `{"created": "2026-12-01T09:00:00Z"}`},
		"vmRestore":        {request: `{"tag": "clean", "force": true}`, result: snapshotTag{exampleTag}},
		"vmCompact":        {result: stoppedVM()},
		"vmCommit":         {request: `{"ref": "xcode:16"}`, result: builtImage("commit")},
		"vmExport":         {request: `{"ref": "registry.example.com/macs/xcode:16"}`, line: transferLine("pushing"), result: pushed{exampleManifest, true}},
	}
}

func guestExamples() routeExamples {
	return routeExamples{
		"vmExec": {
			request: `{"command": ["uname", "-s"], "timeout": "1m"}`,
			line:    line[none]{Stdout: "Darwin\n"}, result: exit{0},
		},
		"vmJob": {
			request: `{"clone": "mac", "warm": true, "command": ["uname", "-s"]}`,
			form:    `{"clone": "mac", "copy_in": ["source:src"], "workdir": "src", "command": ["make", "test"], "copy_out": ["src/out:out"]}`,
			line:    line[none]{Stdout: "Darwin\n"}, result: exit{0},
		},
		"jobList":      {request: `{"filter": ["state=succeeded"]}`, result: []joblist.Job{finishedJob()}},
		"vmGetFile":    {request: `{"path": "build.log"}`},
		"vmPutFile":    {request: `{"path": "build.sh", "mode": "755"}`},
		"vmGetArchive": {request: `{"path": "results"}`},
		"vmPutArchive": {request: `{"path": "src"}`},
	}
}

func screenExamples() routeExamples {
	return routeExamples{
		"vmScreenshot": {request: `{"width": 1024}`},
		"vmText":       {result: screenWithButton()},
		"vmType":       {request: `{"text": "Terminal\n"}`},
		"vmKey":        {request: `{"keys": ["cmd-space"]}`},
		"vmClick":      {request: `{"x": 640, "y": 400, "double": true}`},
		"vmMove":       {request: `{"x": 640, "y": 400}`},
	}
}

func imageExamples() routeExamples {
	const named = `{"ref": "` + exampleImageName + `"}`
	built := builtImage("RUN ./install-xcode.sh")
	return routeExamples{
		"imageList":          {request: `{"filter": ["name=tahoe"]}`, result: []image.View{plainImage(exampleImageName)}},
		"imageInspect":       {result: plainImage(exampleImageName)},
		"imagePull":          {request: named, line: transferLine("pulling"), result: pulled{View: plainImage(exampleImageName), Asked: true, Transferred: true}},
		"imagePush":          {request: named, line: transferLine("pushing"), result: pushed{exampleManifest, true}},
		"imageHistory":       {request: `{"ref": "xcode:16"}`, result: built.Config.History},
		"imageInspectRemote": {request: named, result: plainImage(exampleImageName)},
		"imageTags":          {request: `{"ref": "registry.example.com/macs/tahoe"}`, result: tagList{[]string{"26", "26.1"}}},
		"imageTag":           {request: `{"source": "` + exampleImageName + `", "target": "tahoe:26"}`, result: plainImage("tahoe:26")},
		"imageImport":        {request: `{"ref": "tahoe:26"}`, result: plainImage("tahoe:26")},
		"imageSave":          {request: named},
		"imageBuild": {
			form: `{"ref": "xcode:16", "build_arg": {"XCODE": "16"}}`,
			line: line[none]{Stdout: "Installing Xcode\n"}, result: built,
		},
	}
}

func hostExamples() routeExamples {
	vm := runningVM()

	used := gc.Use{Kind: gc.KindImage, Name: exampleImageName, Size: exampleLayerSize, Frees: exampleLayerSize}
	return routeExamples{
		"taskList":      {result: []taskStatus{runningTask()}},
		"taskInspect":   {result: runningTask()},
		"hostEvents":    {request: `{"filter": ["type=vm"]}`, result: changeEvent{Type: "vm.changed", VM: &vm}},
		"hostDoctor":    {result: []host.Check{{Name: "clock", Status: host.OK, Detail: "the TSC is invariant, and is the clocksource"}}},
		"hostLimits":    {result: limitedHost()},
		"hostSetLimits": {request: `{"vms": 2, "memory": "48G"}`, result: limitedHost()},
		"hostDf":        {result: gc.Usage{Items: []gc.Use{used}, Total: used.Size}},
		"hostGC": {
			request: `{"dry_run": true}`,
			result:  json.RawMessage(`{"removed": [{"path": "` + exampleTop + `", "size": 1048576}], "freed": 1048576}`),
		},
		"hostVerify":  {line: transferLine("checking"), result: gc.Verdict{Layers: 4, VMs: 1, Images: 1, Problems: []gc.Problem{}}},
		"hostVersion": {result: version{Version: "v1.2.3", StateFormat: engine.StateFormat, Hostname: "builder"}},
		"hostOpenAPI": {result: json.RawMessage(`{"openapi": "3.1.0", "info": {"title": "cocoon-macos", "version": "v1.2.3"}, "paths": {}}`)},
		"hostSignIn":  {request: `{"code": "CODE-FROM-THE-LINK"}`, result: session{"TOKEN-FROM-THE-TOKEN-FILE"}},
		"hostMetrics": {result: "# TYPE cocoon_macos_images gauge\ncocoon_macos_images 1\n"},
		"hostHealth":  {result: "ok\n"},
	}
}
