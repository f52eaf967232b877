package api

import (
	"reflect"
	"slices"

	"cocoon-macos/internal/engine/filter"
)

// route is an operation with its method and path. The id names it in the OpenAPI document and the metrics.
type route struct {
	pattern, id, summary string
	op                   operation
}

// routes is the whole API.
func (s *Server) routes() []route {
	routes := s.routeTable()
	for i, rt := range routes {
		routes[i] = s.withIfMatch(s.withTasks(rt))
	}
	return routes
}

func (s *Server) routeTable() []route {
	return slices.Concat(s.vmRoutes(), s.screenRoutes(), s.imageRoutes(), s.hostRoutes())
}

func (s *Server) vmRoutes() []route {
	return []route{
		{"GET /v1/vms", "vmList", "List VMs", listOp(filter.VMs(), s.listVMs)},
		{"POST /v1/vms", "vmCreate", "Make a VM, and with start boot it, all or nothing", jsonOp(s.createVM).creating().responding(jsonType, linesType).orTask()},
		{"GET /v1/vms/{name}", "vmInspect", "Describe a VM", jsonOp(s.inspectVM).withETag()},
		{"PATCH /v1/vms/{name}", "vmSet", "Change a VM's settings", jsonOp(s.setVM).orTask()},
		{"DELETE /v1/vms/{name}", "vmRemove", "End a VM at once and remove it; a missing one is no error", jsonOp(s.removeVM).orTask()},
		{"POST /v1/vms/prune", "vmPrune", "Remove the stopped VMs", jsonOp(s.pruneVMs).orTask()},
		{"POST /v1/vms/{name}/clone", "vmClone", "Make a VM with this one's disks and settings", jsonOp(s.cloneVM).creating().orTask()},
		{"POST /v1/vms/{name}/grow", "vmGrow", "Grow a running guest's system volume to fill its disk", jsonOp(s.growVM).orTask()},
		{"POST /v1/vms/{name}/mount", "vmMount", "Share with a guest a folder that the server offers", jsonOp(s.mountFolder).orTask()},
		{"POST /v1/vms/{name}/unmount", "vmUnmount", "Take a shared folder from a guest", jsonOp(s.unmountFolder).orTask()},
		{"POST /v1/vms/{name}/start", "vmStart", "Boot a VM, or resume it", jsonOp(s.startVM).orTask()},
		{"POST /v1/vms/{name}/stop", "vmStop", "Shut a VM down", jsonOp(s.stopVM).orTask()},
		{"POST /v1/vms/{name}/restart", "vmRestart", "Shut a VM down and boot it again", jsonOp(s.restartVM).orTask()},
		{"POST /v1/vms/{name}/suspend", "vmSuspend", "Save a VM's RAM and end QEMU", jsonOp(s.suspendVM).orTask()},
		{"POST /v1/vms/{name}/wait", "vmWait", "Wait for SSH, an address, a stop, the desktop or text on the screen", jsonOp(s.waitVM)},
		{"GET /v1/vms/{name}/ip", "vmIP", "Get the address that a guest uses", jsonOp(s.vmIP)},
		{"GET /v1/vms/{name}/console", "vmConsole", "Say how to reach a VM by VNC and SSH", jsonOp(s.vmConsole)},
		{"GET /v1/stats", "vmListStats", "Measure what each running VM uses of the host", jsonOp(s.listStats)},
		{"GET /v1/vms/{name}/stats", "vmStats", "Measure what a VM uses of the CPUs, memory, disks and network", jsonOp(s.vmStats)},
		{"GET /v1/vms/{name}/logs", "vmLogs", "Get QEMU's messages, the serial port and guest resets", rawOp(textType, s.vmLogs)},

		{"GET /v1/vms/{name}/snapshots", "vmSnapshots", "List a VM's snapshots", listOp(filter.Snapshots(), s.listSnapshots)},
		{"POST /v1/vms/{name}/snapshots", "vmSnapshot", "Take a snapshot", jsonOp(s.takeSnapshot).creating().orTask()},
		{"DELETE /v1/vms/{name}/snapshots/{tag}", "vmDeleteSnapshot", "Delete a snapshot", jsonOp(s.deleteSnapshot).orTask()},
		{"POST /v1/vms/{name}/restore", "vmRestore", "Put a VM's disks back as a snapshot has them", jsonOp(s.restoreVM).orTask()},
		{"POST /v1/vms/{name}/compact", "vmCompact", "Merge the layers that nothing needs apart", jsonOp(s.compactVM).orTask()},
		{"POST /v1/vms/{name}/commit", "vmCommit", "Store a VM's system disk as an image", jsonOp(s.commitVM).creating().readingHeaders(ifNoneMatchHeader).orTask()},
		{"POST /v1/vms/{name}/export", "vmExport", "Push a VM's system disk as one flat blob", jsonOp(s.exportVM).responding(linesType, jsonType).orTask()},

		{"POST /v1/vms/{name}/exec", "vmExec", "Run a command in the guest", jsonOp(s.exec).responding(linesType)},
		{"GET /v1/jobs", "jobList", "List waiting, running and recent jobs", listOp(filter.Jobs(), s.listJobs)},
		{"POST /v1/jobs", "vmJob", "Run a command in a throw-away VM, with files in and out", s.jobOp()},
		{"GET /v1/vms/{name}/file", "vmGetFile", "Download a file of the guest", rawOp(bytesType, s.getFile)},
		{"PUT /v1/vms/{name}/file", "vmPutFile", "Write a file in the guest, all or nothing", jsonOp(s.putFile).uploading(bytesType)},
		{"GET /v1/vms/{name}/archive", "vmGetArchive", "Download a file, a folder's contents or a glob's matches as a tar", rawOp(tarType, s.getArchive)},
		{"PUT /v1/vms/{name}/archive", "vmPutArchive", "Unpack a tar into a folder of the guest", jsonOp(s.putArchive).uploading(tarType)},
		{"GET /v1/vms/{name}/ssh", "vmSSH", "Open a WebSocket to the guest's sshd", socketOp(s.engine.DialSSH)},
	}
}

func (s *Server) imageRoutes() []route {
	return []route{
		{"GET /v1/images", "imageList", "List images", listOp(filter.Images(), s.listImages)},
		{"GET /v1/images/{ref...}", "imageInspect", "Describe an image", jsonOp(s.inspectImage).withETag()},
		{"DELETE /v1/images/{ref...}", "imageRemove", "Drop an image's name; a missing one is no error", jsonOp(s.removeImage).readingHeaders(ifMatchHeader).orTask()},
		{"POST /v1/images/pull", "imagePull", "Store an image from a registry or a URL", jsonOp(s.pullImage).responding(linesType, jsonType).orTask()},
		{"POST /v1/images/push", "imagePush", "Send an image to a registry", jsonOp(s.pushImage).responding(linesType, jsonType).orTask()},
		{"POST /v1/images/history", "imageHistory", "List the steps that made an image", jsonOp(s.imageHistory)},
		{"POST /v1/images/remote", "imageInspectRemote", "Describe an image in its registry, and download no layer", jsonOp(s.inspectRemoteImage)},
		{"POST /v1/images/tags", "imageTags", "List the tags of a repository in a registry", jsonOp(s.listTags)},
		{"POST /v1/images/tag", "imageTag", "Give an image a further name", jsonOp(s.tagImage).creating()},
		{"POST /v1/images/import", "imageImport", "Upload a qcow2, raw, vmdk, vhd, vhdx, vdi or dmg disk as an image", jsonOp(s.importImage).creating().uploading(bytesType).readingHeaders(ifNoneMatchHeader)},
		{"POST /v1/images/build", "imageBuild", "Build an image from a Dockerfile in an uploaded tar", s.buildOp()},
		{"POST /v1/images/save", "imageSave", "Download an image as one flat qcow2", rawOp(bytesType, s.saveImage)},
	}
}

func (s *Server) hostRoutes() []route {
	return []route{
		{"GET /v1/tasks", "taskList", "List the tasks that are running", jsonOp(s.listTasks)},
		{"GET /v1/tasks/{id}", "taskInspect", "Describe a task, with its outcome once it has ended", jsonOp(s.inspectTask)},
		{"POST /v1/tasks/{id}/cancel", "taskCancel", "Ask a task to stop; its outcome says whether it did", jsonOp(s.cancelTask)},

		{"GET /v1/events", "hostEvents", "Follow every change to VMs, images, jobs and limits", rawOp(eventsType, s.followEvents).sendingEvents(reflect.TypeFor[changeEvent]())},
		{"GET /v1/doctor", "hostDoctor", "Check that the host can run macOS", jsonOp(s.doctor)},
		{"GET /v1/limits", "hostLimits", "Show the host's limits, their use and the queue", jsonOp(s.showLimits)},
		{"PATCH /v1/limits", "hostSetLimits", "Set how many VMs may run at once, and their memory", jsonOp(s.setLimits)},
		{"GET /v1/df", "hostDf", "Show what uses the space", jsonOp(s.df)},
		{"POST /v1/gc", "hostGC", "Remove what nothing needs", jsonOp(s.collect)},
		{"POST /v1/verify", "hostVerify", "Check every layer and record", jsonOp(s.verify).responding(jsonType, linesType)},
		{"GET /v1/version", "hostVersion", "Get the server's version", jsonOp(s.version)},
		{"GET /v1/openapi.json", "hostOpenAPI", "Get this document", rawOp(jsonType, s.openAPI)},
		{"POST /v1/session", "hostSignIn", "Trade the code of the printed link for the token", jsonOp(s.signIn).withoutToken()},
		{"DELETE /v1/session", "hostSignOut", "Make the printed link useless; the token stays valid", jsonOp(s.signOut)},
		{"GET /metrics", "hostMetrics", "Get metrics for Prometheus", rawOp(metricsType, s.scrape)},
		{"GET /healthz", "hostHealth", "Learn that the server is up and can read its state", rawOp(textType, s.health).withoutToken()},
	}
}
