package mcp

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"cocoon-macos/internal/fault"
	"cocoon-macos/internal/guest"
	"cocoon-macos/internal/size"
	"cocoon-macos/internal/wait"
)

const (
	maxRead  = 32 << 10
	maxWrite = 1 << 20
	// fileTimeout bounds a file that never ends, such as a named pipe.
	fileTimeout = 2 * time.Minute
)

// guestFile is the part of a tool's input that names a file.
type guestFile struct {
	target
	Path string `json:"path" jsonschema:"The file in the VM, absolute or relative to the home folder."`
	Sudo bool   `json:"sudo,omitempty" jsonschema:"Do it as root."`
}

type readInput struct {
	guestFile
	Offset int64 `json:"offset,omitempty" jsonschema:"The byte to begin at: the next_offset of the call before."`
}

type writeInput struct {
	guestFile
	Content string `json:"content" jsonschema:"The whole content of the file."`
	Base64  bool   `json:"base64,omitempty" jsonschema:"The content is base64, for a file that is not text."`
	Mode    string `json:"mode,omitempty" jsonschema:"The permissions in octal, such as 755. The default is 644, also for a file that exists."`
}

type readResult struct {
	Content    string `json:"content"`
	Base64     bool   `json:"base64,omitempty"`
	NextOffset int64  `json:"next_offset,omitempty"` // set if the file goes on
}

func (s *server) addFileTools(protocol *sdk.Server) {
	addTool(s, protocol, &sdk.Tool{
		Name: "read_file", Annotations: reads(),
		Description: "Read up to 32 KiB of a file in a VM. If the file goes on, the result has next_offset. " +
			"What is not text comes as base64, and the result says so. To list a folder, use exec.",
	}, s.readFile)
	addTool(s, protocol, &sdk.Tool{
		Name: "write_file", Annotations: destroys(),
		Description: "Write a file of up to 1 MiB in a VM, whole or not at all. It replaces a file that exists, and makes missing folders.",
	}, s.writeFile)
}

func (s *server) withFile(ctx context.Context, file guestFile, use func(context.Context, *guest.Client) error) error {
	if strings.TrimSpace(file.Path) == "" {
		return fault.Invalid.Errorf("`path` is empty; give a file in the VM, such as ~/notes.txt")
	}
	err := s.reach.whileRunning(ctx, file.VM, func(ctx context.Context, m *machine) error {
		return s.engine.WithGuest(ctx, m.name, guest.Login{}, func(client *guest.Client) error {
			return wait.Within(ctx, fileTimeout, "the copy did not end", func(ctx context.Context) error {
				return use(ctx, client.CopyingAsRoot(file.Sudo))
			})
		})
	})
	// The guest's tools have only words for this.
	if err != nil && !file.Sudo && strings.Contains(err.Error(), "Permission denied") {
		return fmt.Errorf("%w; `sudo` does it as root", err)
	}
	return err
}

func (s *server) readFile(ctx context.Context, in readInput) (reply, error) {
	if in.Offset < 0 {
		return nil, fault.Invalid.Errorf("`offset` cannot be negative; for the end of a file, use exec with tail")
	}
	part := window{skip: in.Offset}
	err := s.withFile(ctx, in.guestFile, func(ctx context.Context, client *guest.Client) error {
		err := client.DownloadFile(ctx, in.Path, &part)
		if part.more {
			return nil
		}
		return explainFolder(ctx, client, in.Path, err)
	})
	if err != nil {
		return nil, err
	}
	if part.skip > 0 {
		return nil, fault.Invalid.Errorf("`offset` is past the end of the file, which has %d bytes", in.Offset-part.skip)
	}
	return jsonReply(part.result(in.Offset))
}

// explainFolder replaces the advice to copy a folder as an archive, which no tool does.
func explainFolder(ctx context.Context, client *guest.Client, path string, failure error) error {
	if fault.KindOf(failure) != fault.Invalid {
		return failure
	}
	if isFolder, _ := client.IsFolder(ctx, path); isFolder {
		return fault.Invalid.Errorf("%q is a folder; give a file as `path`, or list the folder with exec", path)
	}
	return failure
}

// window keeps maxRead bytes of a stream, and then ends the stream.
type window struct {
	skip int64 // the bytes still to pass over
	kept []byte
	more bool
}

func (w *window) Write(p []byte) (int, error) {
	skipped := min(w.skip, int64(len(p)))
	w.skip -= skipped
	rest := p[skipped:]
	room := maxRead - len(w.kept)
	w.kept = append(w.kept, rest[:min(room, len(rest))]...)
	if len(rest) > room {
		w.more = true
		return 0, errors.New("enough has been read")
	}
	return len(p), nil
}

func (w *window) result(offset int64) readResult {
	content := w.kept
	if w.more {
		content = withoutPartialEnd(content)
	}
	result := readResult{Content: string(content)}
	if !utf8.Valid(content) || bytes.IndexByte(content, 0) >= 0 {
		result = readResult{Content: base64.StdEncoding.EncodeToString(content), Base64: true}
	}
	if w.more {
		result.NextOffset = offset + int64(len(content))
	}
	return result
}

func (s *server) writeFile(ctx context.Context, in writeInput) (reply, error) {
	content, err := in.decode()
	if err != nil {
		return nil, err
	}
	mode, err := strconv.ParseUint(cmp.Or(strings.TrimSpace(in.Mode), "644"), 8, 9)
	if err != nil {
		return nil, fault.Invalid.Errorf("`mode` is three octal digits, such as 644 or 755, not %.20q", in.Mode)
	}
	err = s.withFile(ctx, in.guestFile, func(ctx context.Context, client *guest.Client) error {
		if err := client.MakeParents(ctx, in.Path); err != nil {
			return err
		}
		err := client.UploadFile(ctx, bytes.NewReader(content), in.Path, fs.FileMode(mode))
		return explainFolder(ctx, client, in.Path, err)
	})
	if err != nil {
		return nil, err
	}
	return textReply(fmt.Sprintf("Wrote %d bytes.", len(content))), nil
}

func (in writeInput) decode() ([]byte, error) {
	content := []byte(in.Content)
	if in.Base64 {
		var err error
		content, err = base64.StdEncoding.DecodeString(strings.TrimSpace(in.Content))
		if err != nil {
			return nil, fault.Invalid.Errorf("`content` is not base64 (%v); for text, leave `base64` out", err)
		}
	}
	if len(content) > maxWrite {
		return nil, fault.Invalid.Errorf("`content` has %d bytes, and the limit is %s; write it in parts, and join them with exec", len(content), size.Format(maxWrite))
	}
	return content, nil
}
