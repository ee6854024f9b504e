package codec

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"
	"unsafe"
)

var errShared = errors.New(
	"it shares memory with another part of the state, which JSON would separate; copy it")

// A Writer collects JSON text.
type Writer struct {
	Bytes []byte
	depth int
	// The memory that the value reaches through pointers, slices and maps.
	spans []span
	// A span that is known to overlap another, while its field is being looked for.
	shared span
}

type span struct{ start, end uintptr }

// Save appends the state at from, which must be of the codec's type.
func (c *Codec) Save(w *Writer, from unsafe.Pointer) error {
	w.depth, w.shared = 0, span{}
	whole := span{uintptr(from), uintptr(from) + c.size}
	w.spans = append(w.spans[:0], whole)
	if err := c.write(w, from); err != nil || len(w.spans) == 1 {
		return err
	}
	slices.SortFunc(w.spans, func(a, b span) int { return cmp.Compare(a.start, b.start) })
	for i, later := range w.spans[1:] {
		if earlier := w.spans[i]; later.start < earlier.end {
			if w.shared = later; later == whole {
				w.shared = earlier
			}
			// Paths cost too much to note for every span, so a second pass finds this one's.
			return cmp.Or(c.write(w, from), errShared)
		}
	}
	return nil
}

// reach notes memory that belongs to the value being written.
func (w *Writer) reach(start unsafe.Pointer, size uintptr) error {
	if size == 0 {
		return nil
	}
	reached := span{uintptr(start), uintptr(start) + size}
	if reached == w.shared {
		return errShared
	}
	w.spans = append(w.spans, reached)
	return nil
}

func (w *Writer) put(text string) {
	w.Bytes = append(w.Bytes, text...)
}

func (w *Writer) enter(opening byte) error {
	w.Bytes = append(w.Bytes, opening)
	if w.depth++; w.depth > maxDepth {
		return errTooDeep
	}
	return nil
}

// leave ends an object or array, each of whose members was followed by a comma.
func (w *Writer) leave(closing byte) {
	w.depth--
	if last := len(w.Bytes) - 1; w.Bytes[last] == ',' {
		w.Bytes = w.Bytes[:last]
	}
	w.Bytes = append(w.Bytes, closing)
}

func (w *Writer) string(text string) error {
	if !utf8.ValidString(text) {
		return fmt.Errorf("%.40q is not UTF-8; use []byte for bytes", text)
	}
	out, done := append(w.Bytes, '"'), 0
	for at := 0; at < len(text); at++ {
		c := text[at]
		if c >= ' ' && c != '"' && c != '\\' {
			continue
		}
		out, done = append(out, text[done:at]...), at+1
		if short := strings.IndexByte(escapedBytes, c); short >= 0 {
			out = append(out, '\\', escapeLetters[short])
		} else {
			out = append(out, '\\', 'u', '0', '0', '0'+c>>4, "0123456789abcdef"[c&15])
		}
	}
	w.Bytes = append(append(out, text[done:]...), '"')
	return nil
}

// compact appends JSON text that was made elsewhere, checked and without white space.
func (w *Writer) compact(text string) error {
	r := reader{text: text, depth: w.depth}
	if _, err := r.value(); err != nil || r.end() != nil || !utf8.ValidString(text) {
		return cmp.Or(err, r.malformed())
	}
	for r.at = 0; r.peek() != 0; {
		start := r.at
		if text[start] != '"' {
			r.at++
		} else if _, _, err := r.quoted(); err != nil {
			return err
		}
		w.put(text[start:r.at])
	}
	return nil
}
