package state

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// Root is the absolute path of the directory.
func (d Dir) Root() string { return d.root }

// FormatFile holds the layout's version.
func (d Dir) FormatFile() string { return filepath.Join(d.root, "format") }

// APIToken holds the bearer token of the HTTP API.
func (d Dir) APIToken() string { return filepath.Join(d.root, "api-token") }

// Layers holds disk layers and saved RAM.
func (d Dir) Layers() string { return filepath.Join(d.root, "layers") }

// Images holds a record for each image name.
func (d Dir) Images() string { return filepath.Join(d.root, "images") }

// Machines holds a folder for each VM.
func (d Dir) Machines() string { return filepath.Join(d.root, "machines") }

// Loaders holds unpacked OpenCore trees.
func (d Dir) Loaders() string { return filepath.Join(d.root, "loaders") }

// Networks holds a record of what was made on the host for each VM's network.
func (d Dir) Networks() string { return filepath.Join(d.root, "networks") }

// Cache holds entries that save repeating slow work, such as importing the same host file.
func (d Dir) Cache() string { return filepath.Join(d.root, "intake") }

// Partial holds transfers that can resume.
func (d Dir) Partial() string { return filepath.Join(d.root, "partial") }

// Failures holds the screenshots and logs of the latest boots that never answered.
func (d Dir) Failures() string { return filepath.Join(d.root, "failures") }

// Leases holds a locked file for each piece of work in progress.
func (d Dir) Leases() string { return filepath.Join(d.root, "leases") }

// Locks holds the lock files.
func (d Dir) Locks() string { return filepath.Join(d.root, "locks") }

// Nodes holds, by node name, what cocoon-macos-node knows of its pods. Only that program makes it.
func (d Dir) Nodes() string { return filepath.Join(d.root, "nodes") }

// Limits holds what all running VMs together may take. Without it there is no limit.
func (d Dir) Limits() string { return filepath.Join(d.root, "limits.json") }

// Queue holds a ticket for each start that waits for a place, or has one and no QEMU yet. It is made when first needed.
func (d Dir) Queue() string { return filepath.Join(d.root, "queue") }

// Jobs holds a file for each current or recent job. It is made when first needed.
func (d Dir) Jobs() string { return filepath.Join(d.root, "jobs") }

// Runners holds a folder for each scale set that a GitHub runner has served. It is made when first needed.
func (d Dir) Runners() string { return filepath.Join(d.root, "runners") }

// BuildCache holds a record for each finished step of a build. It is made when first needed.
func (d Dir) BuildCache() string { return filepath.Join(d.root, "build-cache") }

// Downloads holds a folder for each layer that guests may use while it downloads. It is made when first needed.
func (d Dir) Downloads() string { return filepath.Join(d.root, "downloads") }

// Download is the folder of one such layer. Its data is in Partial, under the same key.
type Download string

// Download returns the folder of the download with this key, which must be valid.
func (d Dir) Download(key string) Download { return Download(filepath.Join(d.Downloads(), key)) }

// DownloadFile is a file in a download's folder.
type DownloadFile string

// The files of a download.
const (
	DownloadLayer   DownloadFile = "layer.json" // written last and removed first
	DownloadIndex   DownloadFile = "index.json"
	DownloadOrigins DownloadFile = "origins.json"
	DownloadStatus  DownloadFile = "status.json"
	DownloadLog     DownloadFile = "fetcher.log"
	FetcherSocket   DownloadFile = "fetcher.sock"
	NBDSocket       DownloadFile = "nbd.sock"
)

// Path returns the absolute path of one of the download's files.
func (d Download) Path(file DownloadFile) string { return filepath.Join(string(d), string(file)) }

// Folders lists the folders directly under the root.
func (d Dir) Folders() []string {
	return []string{
		d.Layers(), d.Images(), d.Machines(), d.Loaders(), d.Networks(),
		d.Cache(), d.Partial(), d.Failures(), d.Leases(), d.Locks(),
	}
}

// UpstreamVM is where cocoonstack/cocoon-macos keeps the VM of this name. It is only ever read.
func (d Dir) UpstreamVM(name string) string { return filepath.Join(d.root, "vms", name) }

// Machine is the folder of one VM.
type Machine string

// Machine returns the folder of the VM with this name, which must be valid.
func (d Dir) Machine(name string) Machine { return Machine(filepath.Join(d.Machines(), name)) }

// MachineFile is a file in a VM's folder.
type MachineFile string

// The files of a VM. A clone copies Secrets and ImageHistory, a warm one ResolvedNames too, and each gets its own of everything else.
const (
	Record           MachineFile = "record.json"
	Secrets          MachineFile = "secrets"
	HostKey          MachineFile = "known_hosts"
	LoginKey         MachineFile = "ssh_key"          // the key in Secrets, written out for OpenSSH
	Certificate      MachineFile = "ssh_key-cert.pub" // that key's certificate, by the name at which OpenSSH looks
	Run              MachineFile = "run.json"
	FailedStart      MachineFile = "failed-start.json"
	Unsynced         MachineFile = "unsynced.json"
	Paused           MachineFile = "paused"  // empty, so that it can be made on a full disk
	Mounted          MachineFile = "mounted" // empty; the guest has mounted its folders since it last booted or resumed
	BootDisk         MachineFile = "boot.img"
	QEMULog          MachineFile = "qemu.log"
	SerialLog        MachineFile = "serial.log"
	EventLog         MachineFile = "events.log"
	NetworkLog       MachineFile = "net.log"
	BootReads        MachineFile = "boot-reads.log" // QEMU's trace of what its latest boot read
	ImageHistory     MachineFile = "history.json"
	ResolvedNames    MachineFile = "resolved" // what the guest has looked up
	CommandSocket    MachineFile = "qmp.sock"
	EventSocket      MachineFile = "events.sock"
	VNCSocket        MachineFile = "vnc.sock"
	LinkSocket       MachineFile = "link.sock" // QEMU's end of the user network
	NetworkSocket    MachineFile = "net.sock"
	SupervisorSocket MachineFile = "supervisor.sock"
)

// MountSocket is where the server of a VM's mount listens.
func MountSocket(number uint8) MachineFile { return MachineFile(fmt.Sprintf("mount-%d.sock", number)) }

// MountSockets returns the paths of the MountSocket files that exist.
func (m Machine) MountSockets() (paths []string) {
	names, _ := fs.Glob(os.DirFS(string(m)), "mount-*.sock") // the pattern is valid
	for _, name := range names {
		paths = append(paths, m.Path(MachineFile(name)))
	}
	return paths
}

// Path returns the absolute path of one of the VM's files.
func (m Machine) Path(file MachineFile) string { return filepath.Join(string(m), string(file)) }

// Logs returns the paths of the VM's logs. Each is capped, and begins anew at each start.
func (m Machine) Logs() []string {
	return []string{m.Path(QEMULog), m.Path(SerialLog), m.Path(EventLog), m.Path(NetworkLog)}
}

// MountsLock names the lock of whoever has a guest mount or unmount. It is taken after the VM's own, or without it.
func MountsLock(name string) string { return "mounts-" + name }

// MachineLock names the lock that every change to a VM holds.
func MachineLock(name string) string { return "vm-" + name }
