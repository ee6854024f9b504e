package codec

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math/bits"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
	"unsafe"
)

const (
	// The host's limit on a state's nesting.
	maxDepth = 900
	// Strings are cut from texts up to this size. From longer ones they are copied, so that a
	// state that keeps one does not keep the whole text.
	sharedTextBytes = 512
)

var errTooDeep = fmt.Errorf("it is nested over %d deep, or contains itself", maxDepth)

// A reader is a place in JSON text.
type reader struct {
	text  string
	at    int
	depth int
}

// peek passes over white space and returns the next byte, or 0 at the end.
func (r *reader) peek() byte {
	for ; r.at < len(r.text); r.at++ {
		if c := r.text[r.at]; c > ' ' || c != ' ' && c != '\n' && c != '\t' && c != '\r' {
			return c
		}
	}
	return 0
}

func (r *reader) word(word string) bool {
	if r.peek() != word[0] || !strings.HasPrefix(r.text[r.at:], word) {
		return false
	}
	r.at += len(word)
	return true
}

func (r *reader) end() error {
	if r.peek(); r.at < len(r.text) {
		return r.malformed()
	}
	return nil
}

func (r *reader) malformed() error {
	return fmt.Errorf("the text is not JSON at byte %d", r.at)
}

// expected describes the next value as not being what was wanted.
func (r *reader) expected(wanted string) error {
	found, err := r.value()
	if err != nil {
		return err
	}
	if utf8.RuneCountInString(found) > 40 {
		found = fmt.Sprintf("%.40s…", found)
	}
	return fmt.Errorf("expected %s, found %s", wanted, found)
}

// enter passes the opening bracket of an object or array, and says if it has any members.
func (r *reader) enter(closing byte) (more bool, err error) {
	r.at++
	if r.peek() == closing {
		r.at++
		return false, nil
	}
	if r.depth++; r.depth > maxDepth {
		return false, errTooDeep
	}
	return true, nil
}

// next passes what follows a member, and says if there is another.
func (r *reader) next(closing byte) (more bool, err error) {
	switch r.peek() {
	case ',':
		r.at++
		return true, nil
	case closing:
		r.at++
		r.depth--
		return false, nil
	}
	return false, r.malformed()
}

// name reads a member's name, still escaped, and its colon.
func (r *reader) name() (name string, escaped bool, err error) {
	if r.peek() != '"' {
		return "", false, r.malformed()
	}
	if name, escaped, err = r.quoted(); err != nil {
		return "", false, err
	}
	if r.peek() != ':' {
		return "", false, r.malformed()
	}
	r.at++
	return name, escaped, nil
}

// value passes any value and returns its text.
func (r *reader) value() (text string, err error) {
	first := r.peek()
	start := r.at
	switch first {
	case '"':
		_, _, err = r.quoted()
	case '{', '[':
		err = r.skipMembers(first)
	default:
		if r.number() == "" && !r.word("null") && !r.word("true") && !r.word("false") {
			err = r.malformed()
		}
	}
	return r.text[start:r.at], err
}

func (r *reader) skipMembers(opening byte) error {
	closing := opening + '}' - '{'
	more, err := r.enter(closing)
	for ; more; more, err = r.next(closing) {
		if opening == '{' {
			if _, _, err := r.name(); err != nil {
				return err
			}
		}
		if _, err := r.value(); err != nil {
			return err
		}
	}
	return err
}

// number passes a number and returns its text, which is empty if there is no number here.
func (r *reader) number() string {
	first := r.peek()
	text, start := r.text[r.at:], 0
	if first == '-' {
		start++
	}
	end := afterDigits(text, start)
	if end == start || text[start] == '0' && end > start+1 {
		return ""
	}
	if end < len(text) && text[end] == '.' {
		start = end + 1
		if end = afterDigits(text, start); end == start {
			return ""
		}
	}
	if end < len(text) && (text[end] == 'e' || text[end] == 'E') {
		if start = end + 1; start < len(text) && (text[start] == '+' || text[start] == '-') {
			start++
		}
		if end = afterDigits(text, start); end == start {
			return ""
		}
	}
	r.at += end
	return text[:end]
}

func afterDigits(text string, at int) int {
	for at < len(text) && text[at]-'0' <= 9 {
		at++
	}
	return at
}

// quoted passes the string that starts here, and returns what is between its quotes.
func (r *reader) quoted() (inside string, escaped bool, err error) {
	text := r.text
	for at := r.at + 1; at < len(text); at++ {
		if at+8 <= len(text) {
			plain := plainBytes(text[at : at+8])
			if at += min(plain, 7); plain == 8 {
				continue
			}
		}
		switch c := text[at]; {
		case c == '"':
			inside, r.at = text[r.at+1:at], at+1
			return inside, escaped, nil
		case c == '\\' && isEscape(text[at:]):
			escaped = true
			at++
		case c == '\\' || c < ' ':
			return "", false, r.malformed()
		}
	}
	return "", false, r.malformed()
}

// plainBytes counts how many of eight bytes come before a quote, backslash or control character.
// It looks at all of them at once, because loops are slow in Go's Wasm.
func plainBytes(eight string) int {
	const ones = 0x0101010101010101
	word := binary.LittleEndian.Uint64(unsafe.Slice(unsafe.StringData(eight), 8))
	borrows := ((word ^ ones*'"') - ones) | ((word ^ ones*'\\') - ones) | (word - ones*' ')
	return bits.TrailingZeros64(borrows&^word&(ones*0x80)) / 8
}

func (r *reader) string() (string, error) {
	if r.peek() != '"' {
		return "", r.expected("a string")
	}
	inside, escaped, err := r.quoted()
	if escaped {
		return unescape(inside)
	}
	return r.keep(inside), err
}

func (r *reader) keep(part string) string {
	if len(r.text) > sharedTextBytes {
		return strings.Clone(part)
	}
	return part
}

const (
	escapeLetters = `"\bfnrt/`
	escapedBytes  = "\"\\\b\f\n\r\t/"
)

func isEscape(text string) bool {
	_, isUnit := codeUnit(text)
	return isUnit || len(text) > 1 && strings.IndexByte(escapeLetters, text[1]) >= 0
}

// unescape takes what quoted has checked.
func unescape(text string) (string, error) {
	var plain strings.Builder
	plain.Grow(len(text))
	for {
		at := strings.IndexByte(text, '\\')
		if at < 0 {
			plain.WriteString(text)
			return plain.String(), nil
		}
		plain.WriteString(text[:at])
		char, ok := codeUnit(text[at:])
		if !ok {
			plain.WriteByte(escapedBytes[strings.IndexByte(escapeLetters, text[at+1])])
			text = text[at+2:]
			continue
		}
		if text = text[at+6:]; utf16.IsSurrogate(char) {
			low, _ := codeUnit(text)
			if char = utf16.DecodeRune(char, low); char == utf8.RuneError {
				return "", errors.New("the string holds half of a surrogate pair")
			}
			text = text[6:]
		}
		plain.WriteRune(char)
	}
}

// codeUnit reads the \uXXXX at the start of text.
func codeUnit(text string) (rune, bool) {
	if len(text) < 6 || text[:2] != `\u` {
		return 0, false
	}
	unit, err := strconv.ParseUint(text[2:6], 16, 16)
	return rune(unit), err == nil
}
