package bench

import (
	"bytes"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"cocoon-macos/internal/nfs"
	"cocoon-macos/test/harness"
)

// BenchmarkNFSServerMemory has libnfs list 1,000,000 files through the server, with the handle and
// attributes of each, and copy 64 MiB each way, which uses every buffer. It then reads the server's
// peak memory. The files are on a tmpfs: 100,000 in one directory, and the rest in directories of 1,000.
func BenchmarkNFSServerMemory(b *testing.B) {
	dir := memoryFolder(b)
	fillDirectory(b, filepath.Join(dir, "large"), 100_000)
	for i := range 900 {
		fillDirectory(b, filepath.Join(dir, fmt.Sprint(i)), 1000)
	}
	pid, url := startNFSServer(b, dir)
	took := listByNFS(b, url(""), 1_000_000)

	source := filepath.Join(b.TempDir(), "source")
	harness.Check(b, os.WriteFile(source, make([]byte, 64<<20), 0o644))
	harness.Check(b, exec.CommandContext(b.Context(), "nfs-cp", source, url("/copy")).Run())
	harness.Check(b, exec.CommandContext(b.Context(), "nfs-cp", url("/copy"), source+".back").Run())

	peak := procField(b, fmt.Sprintf("/proc/%d/status", pid), "VmHWM:")
	atMost("NFS server: peak MiB with 1,000,000 files", float64(peak)/1024, 96, "listed in "+took.Round(time.Millisecond).String())
}

// BenchmarkNFSLargeDirectory has libnfs list 100,000 files in one directory, and as many in 100 directories.
func BenchmarkNFSLargeDirectory(b *testing.B) {
	one, many := memoryFolder(b), memoryFolder(b)
	fillDirectory(b, one, 100_000)
	for i := range 100 {
		fillDirectory(b, filepath.Join(many, fmt.Sprint(i)), 1000)
	}
	listing := func(dir string) func(int) time.Duration {
		_, url := startNFSServer(b, dir)
		return func(int) time.Duration { return listByNFS(b, url(""), 100_000) }
	}
	times := race(3, listing(one), listing(many))
	got, detail := ratio(times[0], times[1])
	atMost("NFS listing of 100,000 files: in one directory / in 100", got, 2, detail)
}

func listByNFS(b *testing.B, url string, files int) time.Duration {
	return timed(func() {
		listing := harness.Must[[]byte](b)(exec.CommandContext(b.Context(), "nfs-ls", "-R", url).Output())
		if listed := bytes.Count(listing, []byte(".swift\n")); listed != files {
			b.Fatalf("%d files were listed, not %d", listed, files)
		}
	})
}

func memoryFolder(b *testing.B) string {
	dir := harness.Must[string](b)(os.MkdirTemp("/dev/shm", "cocoon-bench-"))
	b.Cleanup(func() { harness.Check(b, os.RemoveAll(dir)) })
	return dir
}

func fillDirectory(b *testing.B, dir string, files int) {
	harness.Check(b, os.MkdirAll(dir, 0o755))
	opened := harness.Must[*os.File](b)(os.Open(dir))
	defer opened.Close()
	for i := range files {
		harness.Check(b, unix.Mknodat(int(opened.Fd()), fmt.Sprintf("GeneratedViewController%06d.swift", i), unix.S_IFREG|0o644, 0))
	}
}

// startNFSServer serves dir on loopback from a process of its own. url names a path in it for libnfs.
func startNFSServer(b *testing.B, dir string) (pid int, url func(path string) string) {
	program := filepath.Join(b.TempDir(), "nfsserver")
	harness.Check(b, exec.CommandContext(b.Context(), "go", "build", "-o", program, "./testdata/nfsserver").Run())
	listener := harness.Must[*net.TCPListener](b)(net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}))
	defer listener.Close()
	socket := harness.Must[*os.File](b)(listener.File())
	defer socket.Close()

	server := exec.CommandContext(b.Context(), program, dir)
	server.ExtraFiles, server.Stderr = []*os.File{socket}, os.Stderr
	harness.Check(b, server.Start())
	b.Cleanup(func() { _ = server.Wait() }) // the context's end has killed it
	port := listener.Addr().(*net.TCPAddr).Port
	return server.Process.Pid, func(path string) string {
		return fmt.Sprintf("nfs://127.0.0.1%s%s?nfsport=%d&mountport=%d", nfs.ExportPath(501, 20), path, port, port)
	}
}
