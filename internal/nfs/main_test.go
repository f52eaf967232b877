//go:build linux

package nfs

import (
	"context"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

// TestMain runs the tests with no capability, as the server runs, and with a umask that would show in any mode.
func TestMain(m *testing.M) {
	const noRoot = 1
	runtime.LockOSThread()
	bits, _ := unix.PrctlRetInt(unix.PR_GET_SECUREBITS, 0, 0, 0, 0)
	if os.Geteuid() == 0 && bits&noRoot == 0 && unix.Prctl(unix.PR_SET_SECUREBITS, noRoot, 0, 0, 0) == nil {
		program, _ := os.Executable()
		panic(syscall.Exec(program, os.Args, os.Environ()))
	}
	runtime.UnlockOSThread()
	unix.Umask(0o077)
	m.Run()
}

func check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func equal[T comparable](tb testing.TB, what string, got, want T) {
	tb.Helper()
	if got != want {
		tb.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

// fixture is a served folder, with a client. Beside the folder lies one named "outside".
type fixture struct {
	*client
	dir     string
	share   Share
	server  *server
	address string
	stop    func()
	// tableSlots replaces maxTableSlots, unless it is zero.
	tableSlots int
}

func newFolder(tb testing.TB) *fixture {
	tb.Helper()
	f := &fixture{client: &client{tb: tb, user: user{501, 20}}, dir: filepath.Join(tb.TempDir(), "share")}
	check(tb, os.Mkdir(f.dir, 0o755))
	f.put("../outside/secret", "secret")
	root, err := os.OpenRoot(f.dir)
	check(tb, err)
	tb.Cleanup(func() { root.Close() })
	f.share = Share{Root: root, ID: "test"}
	return f
}

func serve(tb testing.TB) *fixture {
	tb.Helper()
	f := newFolder(tb)
	f.restart()
	return f
}

// restart starts a new server, which knows nothing of the one before, and connects to it.
func (f *fixture) restart() {
	f.tb.Helper()
	if f.stop == nil {
		f.tb.Cleanup(func() { f.stop() })
	} else {
		f.stop()
	}
	s, err := newServer(f.share)
	check(f.tb, err)
	if f.tableSlots != 0 {
		s.folder.index.table.maxSlots = f.tableSlots
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(f.tb, err)
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error)
	go func() { ended <- s.accept(ctx, listener) }()
	f.server, f.address = s, listener.Addr().String()
	f.stop = func() {
		cancel()
		check(f.tb, <-ended)
		s.close()
	}
	f.connect("tcp", f.address)
}

// forgetNames does what the use of many other files would.
func (f *fixture) forgetNames() {
	x := f.server.folder.index
	x.mutex.Lock()
	defer x.mutex.Unlock()
	x.recent, x.older = nil, nil
}

// searches says whether act makes the server walk the folder.
func (f *fixture) searches(act func()) bool {
	s := &f.server.folder.search
	lastRest := func() int64 {
		s.turn <- struct{}{}
		defer func() { <-s.turn }()
		return s.restUntil.UnixNano()
	}
	before := lastRest()
	act()
	return lastRest() != before
}

func (f *fixture) path(name string) string { return filepath.Join(f.dir, name) }

// put writes a file on the host.
func (f *fixture) put(name, content string) {
	f.tb.Helper()
	check(f.tb, os.MkdirAll(filepath.Dir(f.path(name)), 0o755))
	check(f.tb, os.WriteFile(f.path(name), []byte(content), 0o644))
}

func (f *fixture) content(name string) string {
	f.tb.Helper()
	content, err := os.ReadFile(f.path(name))
	check(f.tb, err)
	return string(content)
}

func (f *fixture) stat(name string) unix.Stat_t {
	f.tb.Helper()
	var stat unix.Stat_t
	check(f.tb, unix.Lstat(f.path(name), &stat))
	return stat
}

func (f *fixture) mode(name string) uint32 { return f.stat(name).Mode &^ unix.S_IFMT }

// describeTree has a line for each file below dir. With times, any change to a file changes its line.
func describeTree(tb testing.TB, dir string, times bool) string {
	tb.Helper()
	var lines strings.Builder
	check(tb, filepath.WalkDir(dir, func(path string, found fs.DirEntry, err error) error {
		check(tb, err)
		var stat unix.Stat_t
		check(tb, unix.Lstat(path, &stat))
		content, _ := os.Readlink(path)
		if found.Type().IsRegular() {
			data, err := os.ReadFile(path)
			check(tb, err)
			content = string(data)
		}
		fmt.Fprintf(&lines, "%s %o %d %q", strings.TrimPrefix(path, dir), stat.Mode, stat.Nlink, content)
		if times {
			fmt.Fprint(&lines, stat.Mtim, stat.Ctim)
		}
		lines.WriteByte('\n')
		return nil
	}))
	return lines.String()
}
