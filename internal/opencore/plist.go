package opencore

import (
	"bytes"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"cocoon-macos/internal/plaintext"
	"cocoon-macos/internal/size"
)

const (
	maxPlistSize  = 4 * size.MiB
	maxPlistDepth = 32 // OpenCore's own limit
)

// node is an element of an XML property list. A plist library would sort the keys and
// escape text in ways that OpenCore's parser does not undo; this keeps both as written.
type node struct {
	tag      string
	text     string  // as in the file, still escaped
	children []*node // of a dict: key, value, key, value
}

func (n *node) isContainer() bool { return n.tag == "dict" || n.tag == "array" || n.tag == "plist" }

func boolean(value bool) *node { return &node{tag: strconv.FormatBool(value)} }
func integer(value int) *node  { return &node{tag: "integer", text: strconv.Itoa(value)} }

func text(value string) *node {
	return &node{tag: "string", text: strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;").Replace(value)}
}

// parsePlist returns the dictionary at the top of a property list.
func parsePlist(data []byte) (*node, error) {
	if int64(len(data)) > maxPlistSize {
		return nil, errors.New("it is over " + size.Format(maxPlistSize))
	}
	if bytes.HasPrefix(data, []byte("bplist")) {
		return nil, errors.New("it is binary, which OpenCore cannot read; convert it with plutil -convert xml1")
	}
	if isLFSPointer(data) {
		return nil, errors.New("it " + lfsPointer)
	}
	p := plistParser{source: strings.ToValidUTF8(plaintext.Lines(data), "?")}
	p.decoder = xml.NewDecoder(bytes.NewReader(markup(p.source)))
	p.decoder.Strict = false
	document := &node{tag: "plist"}
	if err := p.fill(document, 0); !errors.Is(err, io.EOF) {
		return nil, err
	}
	if len(document.children) != 1 || len(document.children[0].children) != 1 || document.children[0].children[0].tag != "dict" {
		return nil, errors.New("it is not a property list that holds a dictionary")
	}
	return document.children[0].children[0], nil
}

// markup blanks what OpenCore passes over and an XML parser may refuse: comments, declarations, control
// characters and ampersands. Offsets and lines stay the same, so a value's text still comes from the source.
func markup(source string) []byte {
	text := []byte(source)
	for _, skipped := range []struct{ open, close string }{{"<!--", "-->"}, {"<?", ">"}} {
		for rest := text; ; {
			start := bytes.Index(rest, []byte(skipped.open))
			if start < 0 {
				break
			}
			_, after, closed := bytes.Cut(rest[start+len(skipped.open):], []byte(skipped.close))
			if !closed {
				break
			}
			blank(rest[start:len(rest)-len(after)], func(byte) bool { return true })
			rest = after
		}
	}
	blank(text, func(b byte) bool { return b < ' ' || b == '&' })
	return text
}

// blank turns the bytes that match into spaces, except for line ends.
func blank(text []byte, matches func(byte) bool) {
	for i, b := range text {
		if b != '\n' && matches(b) {
			text[i] = ' '
		}
	}
}

type plistParser struct {
	source  string
	decoder *xml.Decoder
}

// fill reads the content of an element that has begun, and its end. At depth 0 the end is io.EOF.
func (p plistParser) fill(n *node, depth int) error {
	start := p.decoder.InputOffset()
	for {
		end := p.decoder.InputOffset()
		token, err := p.decoder.RawToken()
		if errors.Is(err, io.EOF) && depth > 0 {
			return fmt.Errorf("it ends inside <%s>", n.tag)
		}
		if err != nil {
			return err
		}
		switch token := token.(type) {
		case xml.StartElement:
			child := &node{tag: token.Name.Local}
			if !n.isContainer() || token.Name.Space != "" || depth == maxPlistDepth {
				return p.errorf("<%s> is out of place, or nested over %d deep", child.tag, maxPlistDepth)
			}
			if err := p.fill(child, depth+1); err != nil {
				return err
			}
			n.children = append(n.children, child)
			if depth == 0 { // OpenCore ignores what follows the top element
				return io.EOF
			}
		case xml.EndElement:
			if token.Name.Local != n.tag || depth == 0 {
				return p.errorf("</%s> is out of place", token.Name.Local)
			}
			if !n.isContainer() {
				n.text = p.source[start:end]
			}
			return p.checkPairs(n)
		}
	}
}

func (p plistParser) checkPairs(n *node) error {
	for i, child := range n.children {
		if n.tag == "dict" && ((child.tag == "key") != (i%2 == 0) || len(n.children)%2 != 0) {
			return p.errorf("the dictionary that ends here does not alternate keys and values")
		}
	}
	return nil
}

func (p plistParser) errorf(format string, args ...any) error {
	line, _ := p.decoder.InputPos()
	return fmt.Errorf("line %d: %s", line, fmt.Sprintf(format, args...))
}

// find returns the index of a key in a dictionary, or -1. GUIDs are keys, in either case.
func (n *node) find(key string) int {
	for i := 0; n.tag == "dict" && i < len(n.children); i += 2 {
		if strings.EqualFold(n.children[i].text, key) {
			return i
		}
	}
	return -1
}

// get returns the value at a path of keys, or an empty node.
func (n *node) get(path ...string) *node {
	for _, key := range path {
		i := n.find(key)
		if i < 0 {
			return &node{}
		}
		n = n.children[i+1]
	}
	return n
}

// dict returns the dictionary at a path of keys, making what is missing.
func (n *node) dict(path ...string) *node {
	for _, key := range path {
		if n.get(key).tag != "dict" {
			n.set(key, &node{tag: "dict"})
		}
		n = n.get(key)
	}
	return n
}

// set gives a key one value, also where the file repeats the key.
func (n *node) set(key string, value *node) {
	at := n.find(key)
	if at < 0 {
		at = len(n.children)
	}
	n.remove(key)
	n.children = slices.Insert(n.children, at, &node{tag: "key", text: key}, value)
}

func (n *node) remove(key string) {
	for i := n.find(key); i >= 0; i = n.find(key) {
		n.children = slices.Delete(n.children, i, i+2)
	}
}

// encode returns the property list with n at its top.
func (n *node) encode() []byte {
	out := bytes.NewBufferString(xml.Header +
		`<!DOCTYPE plist PUBLIC "-//Apple//DTD PLIST 1.0//EN" "http://www.apple.com/DTDs/PropertyList-1.0.dtd">` + "\n" +
		`<plist version="1.0">` + "\n")
	n.write(out, "")
	out.WriteString("</plist>\n")
	return out.Bytes()
}

func (n *node) write(out *bytes.Buffer, indent string) {
	switch {
	case len(n.children) > 0:
		fmt.Fprintf(out, "%s<%s>\n", indent, n.tag)
		for _, child := range n.children {
			child.write(out, indent+"\t")
		}
		fmt.Fprintf(out, "%s</%s>\n", indent, n.tag)
	case n.isContainer(), n.tag == "true", n.tag == "false":
		fmt.Fprintf(out, "%s<%s/>\n", indent, n.tag)
	default:
		fmt.Fprintf(out, "%s<%s>%s</%[2]s>\n", indent, n.tag, n.text)
	}
}
