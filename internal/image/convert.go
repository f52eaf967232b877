package image

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"

	"github.com/opencontainers/go-digest"

	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/layer"
	"cocoon-macos/internal/process"
	"cocoon-macos/internal/progress"
	"cocoon-macos/internal/state"
)

// stepProgress reports the progress of one step. As a Writer it reads the output of qemu-img -p.
type stepProgress struct {
	label  string
	total  int64
	report progress.Func
}

var percentPattern = regexp.MustCompile(`\((\d+\.\d+)/100%\)`)

func (step stepProgress) set(done int64) { step.report.Report(step.label, done, step.total) }

func (step stepProgress) Write(output []byte) (int, error) {
	for _, match := range percentPattern.FindAllSubmatch(output, -1) {
		if percent, err := strconv.ParseFloat(string(match[1]), 64); err == nil {
			step.set(int64(percent / 100 * float64(step.total)))
		}
	}
	return len(output), nil
}

// scratchFile returns the path for a new file, which is removed when w ends.
func scratchFile(w *layer.Work) (string, error) {
	folder, err := w.Scratch()
	return filepath.Join(folder, state.RandomID()), err
}

// makeLayer stores a disk as an image layer: a qcow2 byte for byte, anything else converted.
func makeLayer(ctx context.Context, w *layer.Work, disk *diskFile, step stepProgress) (layer.Name, error) {
	target, err := scratchFile(w)
	if err != nil {
		return "", err
	}
	if err := disk.tryOpen(ctx); err != nil {
		return "", err
	}
	if disk.format == qcow2 {
		d, err := copyFile(ctx, disk, target, step)
		if err != nil {
			return "", err
		}
		return w.AddImageLayer(target, d, "")
	}
	if err := disk.qemuImg(ctx, step, []string{"convert", "-p", "-O", "qcow2"}, target); err != nil {
		return "", err
	}
	return w.HashAndAddImageLayer(ctx, target, "")
}

// tryOpen has QEMU find what detect cannot: a disk that a running VM writes to, or whose tables are damaged.
func (d *diskFile) tryOpen(ctx context.Context) error {
	verb := "info"
	if d.format == vmdk {
		verb = "check"
	}
	if _, err := process.QEMUImg.Find(); err != nil {
		return err
	}
	err := d.qemuImg(ctx, io.Discard, []string{verb})
	if err != nil && ctx.Err() == nil {
		return fault.Invalid.Errorf("the %s disk is damaged, in use or of a kind that QEMU cannot read: %w", d.format, err)
	}
	return err
}

// qemuImg passes the open file, so that QEMU reads the very one that detect checked.
func (d *diskFile) qemuImg(ctx context.Context, stdout io.Writer, before []string, after ...string) error {
	args := slices.Concat(before, d.format.sourceArgs("/dev/fd/3"), after)
	cmd, err := process.QEMUImg.Command(ctx, args...)
	if err != nil {
		return err
	}
	cmd.ExtraFiles = []*os.File{d.File}
	cmd.Stdout = stdout
	_, err = process.Output(ctx, cmd)
	return err
}

// sourceArgs has qemu-img read the file at path, which holds no comma, in this format.
func (f format) sourceArgs(path string) []string {
	switch f {
	case iso:
		return []string{"-f", string(raw), path}
	case vhd: // by default QEMU may round the size down to whole cylinders, and lose the backup GPT
		return []string{"--image-opts", "driver=vpc,force_size_calc=current_size,file.filename=" + path}
	}
	return []string{"-f", string(f), path}
}

// copyFile copies by reflink where the file system can, and otherwise leaves holes for zeros.
func copyFile(ctx context.Context, disk *diskFile, path string, step stepProgress) (d digest.Digest, err error) {
	target, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, target.Close()) }()
	linked := reflink(target, disk.File) == nil
	digester := digest.SHA256.Digester()
	buffer := make([]byte, 1<<20)
	for offset := int64(0); offset < disk.size; {
		if ctx.Err() != nil {
			return "", context.Cause(ctx)
		}
		chunk := buffer[:min(int64(len(buffer)), disk.size-offset)]
		if _, err := disk.ReadAt(chunk, offset); err != nil {
			return "", fmt.Errorf("read at byte %d: %w", offset, err)
		}
		_, _ = digester.Hash().Write(chunk)
		if !linked && !allZero(chunk) {
			if _, err := target.WriteAt(chunk, offset); err != nil {
				return "", err
			}
		}
		offset += int64(len(chunk))
		step.set(offset)
	}
	return digester.Digest(), target.Truncate(disk.size)
}
