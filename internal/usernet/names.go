package usernet

import (
	"bufio"
	"io"
	"slices"
	"strings"
	"sync"
)

// The table forgets the oldest entries past these limits.
const (
	maxNameEntries    = 8192
	maxNamesForAnswer = 64
)

// nameEntry says that a lookup of name led to answer, which is an address or another name.
type nameEntry struct{ answer, name string }

func (e nameEntry) line() string { return e.answer + " " + e.name + "\n" }

// nameFile is a file that is open for appending.
type nameFile interface {
	io.ReadWriter
	Truncate(size int64) error
}

// nameTable remembers what this guest has resolved. It keeps a copy in a file, since the guest's
// cache outlasts this process: over a restart of the network, a suspend and a warm clone.
type nameTable struct {
	mu      sync.Mutex
	names   map[string][]string // by answer, the latest last
	entries []nameEntry         // the latest last
	file    nameFile
	lines   int // in the file
}

func loadNames(file nameFile) *nameTable {
	t := &nameTable{names: map[string][]string{}, file: file}
	for lines := bufio.NewScanner(file); lines.Scan(); t.lines++ {
		if answer, name, found := strings.Cut(lines.Text(), " "); found {
			t.insert(nameEntry{answer, name})
		}
	}
	return t
}

// of returns the names that led to an answer, the latest last.
func (t *nameTable) of(answer string) []string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clone(t.names[answer])
}

// add remembers that a name led to an answer. A failed write loses only the copy in the file.
func (t *nameTable) add(answer, name string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	entry := nameEntry{answer, name}
	if isNew := t.insert(entry); !isNew {
		return
	}
	if t.lines < 2*maxNameEntries {
		_, _ = io.WriteString(t.file, entry.line())
		t.lines++
		return
	}
	_ = t.file.Truncate(0)
	writer := bufio.NewWriter(t.file)
	for _, entry := range t.entries {
		_, _ = writer.WriteString(entry.line())
	}
	_ = writer.Flush()
	t.lines = len(t.entries)
}

func (t *nameTable) insert(entry nameEntry) (isNew bool) {
	names := t.names[entry.answer]
	isNew = !slices.Contains(names, entry.name)
	switch {
	case !isNew:
		t.forget(entry)
	case len(names) >= maxNamesForAnswer:
		t.forget(nameEntry{entry.answer, names[0]})
	case len(t.entries) >= maxNameEntries:
		t.forget(t.entries[0])
	}
	t.names[entry.answer] = append(t.names[entry.answer], entry.name)
	t.entries = append(t.entries, entry)
	return isNew
}

func (t *nameTable) forget(entry nameEntry) {
	i := slices.Index(t.entries, entry)
	t.entries = slices.Delete(t.entries, i, i+1)
	names := slices.DeleteFunc(t.names[entry.answer], func(name string) bool { return name == entry.name })
	t.names[entry.answer] = names
	if len(names) == 0 {
		delete(t.names, entry.answer)
	}
}
