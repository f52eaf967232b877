package logfile

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

const lineFormat = "line %09d ................................................\n"

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// TestAReaderMissesNoLineUnawares writes, cuts and reads in a random order.
func TestAReaderMissesNoLineUnawares(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	path := filepath.Join(t.TempDir(), "log")
	writer, err := Append(path)
	check(t, err)
	defer writer.Close()
	reader, err := Open(path)
	check(t, err)
	defer reader.Close()

	var unwritten bytes.Buffer
	var made, next, gaps int
	told := false
	use := func(line string) error {
		if strings.HasPrefix(line, "[earlier lines were dropped") {
			told = true
			gaps++
			return nil
		}
		if told {
			_, _ = fmt.Sscanf(line, "line %d", &next) // the comparison below fails for any other line
			told = false
		}
		if want := fmt.Sprintf(lineFormat, next); line != want {
			return fmt.Errorf("read %.80q, want %q", line, want)
		}
		next++
		return nil
	}
	for range 20 {
		length := random.IntN(int(Kept))
		for ; unwritten.Len() < length; made++ {
			fmt.Fprintf(&unwritten, lineFormat, made)
		}
		_, err := writer.Write(unwritten.Next(length)) // it ends within a line
		check(t, err)
		check(t, Cut(path, path+".missing"))
		var stat syscall.Stat_t
		check(t, syscall.Stat(path, &stat))
		if used := stat.Blocks * 512; used > Limit {
			t.Fatalf("the log takes %d bytes", used)
		}
		if random.IntN(2) == 0 {
			check(t, reader.Lines(false, use))
		}
	}
	_, err = writer.Write(unwritten.Bytes())
	check(t, err)
	check(t, reader.Lines(true, use))
	if next != made || gaps == 0 {
		t.Errorf("read to line %d of %d, with %d gaps", next, made, gaps)
	}
}

func TestALogWithoutLineEndsIsReadInParts(t *testing.T) {
	path := filepath.Join(t.TempDir(), "log")
	check(t, os.WriteFile(path, bytes.Repeat([]byte("x"), 3*maxLine+1), 0o600))
	reader, err := Open(path)
	check(t, err)
	defer reader.Close()
	var lengths []int
	check(t, reader.Lines(true, func(line string) error {
		lengths = append(lengths, len(line))
		return nil
	}))
	if fmt.Sprint(lengths) != fmt.Sprint([]int{maxLine, maxLine, maxLine, 1}) {
		t.Errorf("the parts have the lengths %v", lengths)
	}
}
