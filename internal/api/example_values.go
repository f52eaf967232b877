package api

import (
	"time"

	"github.com/opencontainers/go-digest"

	"cocoon-macos/internal/capacity"
	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/image"
	"cocoon-macos/internal/job/joblist"
	"cocoon-macos/internal/ocr"
	"cocoon-macos/internal/opencore"
	"cocoon-macos/internal/progress"
	"cocoon-macos/internal/size"
	"cocoon-macos/internal/vm/access"
	"cocoon-macos/internal/vm/spec"
)

// The made-up VM, image and task that the examples share.
const (
	exampleName      = "mac"
	exampleVMID      = "99639b8b6713f534"
	exampleMemoryMiB = 16384
	exampleTag       = "clean"
	exampleTaskID    = "5X4B43YXXPPJ7M26OHXXNISMYD"
	exampleImageName = "registry.example.com/macs/tahoe:26"
	exampleLayer     = "sha256:610b12fdc3d49dcee7faab5d9703f05695387e77482842d9f7420b3210fd73d2"
	exampleManifest  = "sha256:89c955cf588e4ec3640417511aceb5d6f3b3cc892aeee92a8db4a4d656f116ff"
	exampleLayerSize = 16 * size.GiB
	exampleDiskSize  = 80 * size.GiB
	exampleLayers    = "/var/lib/cocoon-macos/layers/"
	exampleTop       = exampleLayers + "79295a8df6d5269f.qcow2"
)

func exampleTime(minute int) time.Time { return time.Date(2026, 12, 1, 9, minute, 0, 0, time.UTC) }

// newVM begins with the default settings, so that a new setting needs nothing here.
func newVM() spec.Status {
	settings := spec.Default()
	settings.Hardware.MemoryMiB = exampleMemoryMiB
	vm := settings.Status()
	vm.Name = exampleName
	vm.VMID = exampleVMID
	vm.Image = exampleImageName
	vm.ImageDigest = exampleLayer
	vm.Storage = exampleDiskSize
	vm.Disk = exampleTop
	vm.Layers = 2
	vm.OpenCore = "/var/lib/cocoon-macos/loaders/d92a65c3229bec53"
	vm.OVMFCode = "/usr/share/OVMF/OVMF_CODE_4M.fd"
	vm.OVMFVars = exampleLayers + "8ff618ad618d50de.qcow2"
	vm.SMBIOS = opencore.Identity{
		Model: vm.Model, Serial: "C02ZK4T1JV3Q", MLB: "C02942301GULNV9A8", UUID: "7C1E5B52-3F0A-4D8B-9A64-2E51C07D93F4", ROM: "861fb2e731b1",
	}
	vm.MAC = vm.SMBIOS.MAC().String()
	vm.VNC = -1
	vm.Snapshots = []string{}
	vm.Unsynced = []string{}
	vm.Created = exampleTime(0)
	return vm
}

func runningVM() spec.Status {
	vm := newVM()
	vm.State = spec.Running
	vm.PID = 4242
	vm.Accel = spec.KVM
	vm.Started = exampleTime(1)
	return vm
}

func stoppedVM() spec.Status {
	vm := newVM()
	vm.State = spec.Stopped
	vm.LastExit = &spec.Exit{Reason: "shutdown", At: exampleTime(30)}
	return vm
}

func suspendedVM() spec.Status {
	vm := newVM()
	vm.State = spec.Suspended
	vm.Suspendable = true
	vm.LastExit = &spec.Exit{Reason: "suspended", At: exampleTime(30)}
	return vm
}

func busyVM() access.Stats {
	vm := runningVM()
	return access.Stats{
		Name: vm.Name, VMID: vm.VMID, State: vm.State, CPUs: vm.CPUs, CPUPercent: 182.5, CPUSeconds: 431.2,
		Memory: 6 * size.GiB, GuestMemory: exampleMemoryMiB * size.MiB,
		DiskRead: new(3 * size.GiB), DiskWritten: new(700 * size.MiB),
		NetReceived: new(90 * size.MiB), NetSent: new(2 * size.MiB),
	}
}

// plainImage is a disk with no config.
func plainImage(name string) image.View {
	return image.View{
		ID: exampleLayer, Name: name, Type: "cloudimg", Size: exampleLayerSize, VirtualSize: exampleDiskSize,
		CreatedAt: exampleTime(0), Layers: []digest.Digest{exampleLayer},
	}
}

// builtImage is plainImage with a config, and with the layer of one further step.
func builtImage(instruction string) image.View {
	step := image.Step{At: exampleTime(30), By: instruction, Layer: digest.FromString(instruction), Size: 5 * size.GiB}
	view := plainImage("xcode:16")
	view.ID = digest.FromString(view.Name + instruction)
	view.Size += step.Size
	view.CreatedAt = step.At
	view.Layers = append(view.Layers, step.Layer)
	view.Config = &image.Config{
		Disk: step.Layer, DiskSize: exampleDiskSize, Built: step.At,
		Defaults: image.Defaults{MemoryMiB: exampleMemoryMiB}, History: []image.Step{step},
	}
	return view
}

func transferLine(verb string) line[none] {
	return line[none]{Progress: &progress.Update{Label: verb + " " + image.ShortDigest(exampleLayer), Done: size.GiB, Total: exampleLayerSize}}
}

func finishedJob() joblist.Job {
	return joblist.Job{
		ID: "cc1ccae7c1852480", Description: joblist.Description{Kind: joblist.Command, Title: "make", Source: exampleImageName},
		State: joblist.Succeeded, VM: exampleName, VMID: exampleVMID, ExitCode: new(0),
		Created: exampleTime(0), Admitted: exampleTime(0), Started: exampleTime(1), Ended: exampleTime(5),
	}
}

func limitedHost() capacity.Occupancy {
	return capacity.Occupancy{
		Limits:  capacity.Limits{VMs: 2, MemoryMiB: 3 * exampleMemoryMiB},
		Used:    capacity.Amount{VMs: 1, MemoryMiB: exampleMemoryMiB},
		Places:  []capacity.Holder{{VM: capacity.VM{Name: exampleName, VMID: exampleVMID, MemoryMiB: exampleMemoryMiB}}},
		Waiting: []capacity.Waiter{},
	}
}

func runningTask() taskStatus {
	return taskStatus{ID: exampleTaskID, Operation: "imagePull", Subject: exampleImageName, State: taskRunning, Progress: transferLine("pulling").Progress}
}

func screenWithButton() ocr.Screen {
	word := ocr.Word{Text: "Continue", Box: ocr.Box{X: 612, Y: 394, Width: 56, Height: 12}, Confidence: 96}
	return ocr.Screen{Width: 1280, Height: 800, Lines: []ocr.Line{{Text: word.Text, Box: word.Box, Label: 1, Words: []ocr.Word{word}}}}
}

func missingVM() errorBody {
	return errorBody{Error: errorDetail{Kind: fault.NotFound, Message: `vm "` + exampleName + `" not found`}}
}
