//go:build linux

// Command scatter runs in the stand-in's boot. It reads 300 runs of 1 MiB, in requests of 128 KiB and past
// the page cache, from all over the part of the disk that begins at 2 GiB. Every boot reads the same runs.
package main

import (
	"io"
	"log"
	"math/rand/v2"
	"os"
	"syscall"
)

const (
	start   = 2 << 30
	runs    = 300
	runSize = 1 << 20
	request = 128 << 10
	page    = 4 << 10
)

func main() {
	disk, err := os.OpenFile("/dev/sda", os.O_RDONLY|syscall.O_DIRECT, 0)
	check(err)
	end, err := disk.Seek(0, io.SeekEnd)
	check(err)
	buffer, err := syscall.Mmap(-1, 0, request, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_ANON|syscall.MAP_PRIVATE)
	check(err)
	// Each run lies somewhere in a slot of its own, so that no two overlap.
	slot := (end - start) / runs / page * page
	random := rand.New(rand.NewPCG(1, 2))
	for _, i := range random.Perm(runs) {
		run := start + int64(i)*slot + random.Int64N((slot-runSize)/page)*page
		for offset := run; offset < run+runSize; offset += request {
			_, err := disk.ReadAt(buffer, offset)
			check(err)
		}
	}
	check(os.WriteFile("/run/scattered", nil, 0o644))
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
