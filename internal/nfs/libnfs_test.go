//go:build linux

package nfs

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// url names a path for libnfs. With both ports given, it asks no portmapper.
func (f *fixture) url(path string) string {
	_, port, _ := net.SplitHostPort(f.address)
	return fmt.Sprintf("nfs://127.0.0.1%s?nfsport=%s&mountport=%s", path, port, port)
}

func command(t *testing.T, program string, arguments ...string) *exec.Cmd {
	t.Helper()
	if _, err := exec.LookPath(program); err != nil {
		t.Skipf("%s is not installed; scripts/install test brings it", program)
	}
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, program, arguments...)
	cmd.Stderr = t.Output()
	return cmd
}

func output(t *testing.T, program string, arguments ...string) string {
	t.Helper()
	printed, err := command(t, program, arguments...).Output()
	check(t, err)
	return string(printed)
}

func TestLibnfsCopiesAndLists(t *testing.T) {
	f := serve(t)
	data := make([]byte, 2*writeBehind+3)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data) // never fails
	f.put("../source", string(data))
	export := ExportPath(501, 20)
	output(t, "nfs-cp", f.path("../source"), f.url(export+"/copy"))
	equal(t, "the copy is right", f.content("copy") == string(data), true)
	equal(t, "it reads back right", output(t, "nfs-cat", f.url(export+"/copy")) == string(data), true)

	const files = 1000
	for i := range files {
		f.put(fmt.Sprint("dir/", i), "")
	}
	seen := map[string]bool{}
	for line := range strings.Lines(output(t, "nfs-ls", "-R", f.url(export))) {
		fields := strings.Fields(line)
		equal(t, "the owner", fields[2]+":"+fields[3], "501:20")
		seen[fields[5]] = true
	}
	equal(t, "the files listed", len(seen), files+2)
}

// startClient runs testdata/client.c, and returns a function that has it do one operation.
func startClient(t *testing.T, program, argument, dir string) func(line string) int64 {
	t.Helper()
	cmd := command(t, program, argument)
	cmd.Dir = dir
	in, err := cmd.StdinPipe()
	check(t, err)
	out, err := cmd.StdoutPipe()
	check(t, err)
	check(t, cmd.Start())
	t.Cleanup(func() {
		in.Close()
		check(t, cmd.Wait())
	})
	return func(line string) (result int64) {
		_, err := io.WriteString(in, line+"\n")
		check(t, err)
		_, err = fmt.Fscanln(out, &result)
		check(t, err)
		return result
	}
}

func TestRandomOperationsAgreeWithALocalFolder(t *testing.T) {
	if _, err := os.Stat("/usr/include/nfsc/libnfs.h"); err != nil {
		t.Skip("libnfs-dev is not installed; scripts/install test brings it")
	}
	program := filepath.Join(t.TempDir(), "client")
	output(t, "gcc", "-o", program, "testdata/client.c", "-lnfs")
	for seed := range uint64(3) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			f, model := serve(t), newFolder(t)
			remote := startClient(t, program, f.url("/"), "")
			local := startClient(t, program, "local", model.dir)
			host := startClient(t, program, "local", f.dir)
			random := rand.New(rand.NewPCG(seed, 0))
			succeeded := map[string]bool{}
			for step := range 2000 {
				operation, line := randomOperation(random, model.dir)
				actor := remote
				if random.IntN(8) == 0 {
					actor = host
				}
				want := local(line)
				equal(t, fmt.Sprint("step ", step, ": ", line), actor(line), want)
				if want >= 0 {
					succeeded[operation] = true
				}
			}
			equal(t, "kinds of operation that succeeded", len(succeeded), len(operations))
			equal(t, "the folder", describeTree(t, f.dir, false), describeTree(t, model.dir, false))
		})
	}
}

var operations = strings.Fields("create write read list stat readlink mkdir rmdir remove rename link symlink chmod truncate touch")

// randomOperation returns a line for testdata/client.c. It leaves out what libnfs settles by itself,
// and not as Linux does: a path through a file or a link, and opening anything but a regular file.
func randomOperation(random *rand.Rand, dir string) (operation, line string) {
	kindOf := func(path string) os.FileMode {
		info, err := os.Lstat(filepath.Join(dir, path))
		if err != nil {
			return os.ModeIrregular
		}
		return info.Mode().Type()
	}
	randomPath := func() string {
		path := "."
		for {
			path = fmt.Sprintf("%s/%s", path, []string{"a", "b", "cc", "dé", "eeeee"}[random.IntN(5)])
			if !kindOf(path).IsDir() || random.IntN(3) == 0 {
				return path
			}
		}
	}
	for {
		operation = operations[random.IntN(len(operations))]
		path, text, number := randomPath(), randomPath(), random.IntN(5000)
		kind := kindOf(path)
		switch operation {
		case "create", "mkdir", "chmod":
			number = 0o700 | number&0o77
		}
		switch operation {
		case "write", "read", "truncate":
			if kind.IsDir() || kind == os.ModeSymlink {
				continue
			}
		case "chmod", "list", "link":
			if kind == os.ModeSymlink {
				continue
			}
		}
		return operation, fmt.Sprint(operation, " ", path, " ", text, " ", number)
	}
}
