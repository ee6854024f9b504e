// Package codec reads and writes JSON for Go types, with the struct tags of encoding/json.
//
// That package loses what a fold cannot do without: it passes over missing fields and nulls,
// matches names in any case, mends bad UTF-8 and drops hidden fields, all in silence.
package codec

import (
	"fmt"
	"reflect"
	"sync"
	"unsafe"
)

// A Use is what a type is needed for. Each refuses different types.
type Use int

const (
	// Input is only read.
	Input Use = iota
	// Output is only written.
	Output
	// State is written, and must be read back exactly.
	State
)

// Raw is JSON text that is not parsed. The empty string stands for null.
type Raw string

// Text is a string that is also read from a whole number.
type Text string

// A Codec reads and writes values of one type.
type Codec struct {
	read  func(r *reader, into unsafe.Pointer) error
	write func(w *Writer, from unsafe.Pointer) error
	size  uintptr
	// Whether null is the zero value.
	nullable bool
}

type purpose struct {
	of  reflect.Type
	use Use
}

var built sync.Map

// For returns the codec of a type, or says which part of the type is unfit for the use.
func For(t reflect.Type, use Use) (*Codec, error) {
	if c, ok := built.Load(purpose{t, use}); ok {
		return c.(*Codec), nil
	}
	c, err := (&builder{use, map[reflect.Type]*Codec{}}).codec(t)
	if err == nil {
		built.Store(purpose{t, use}, c)
	}
	return c, err
}

type builder struct {
	use Use
	// Holds unfinished codecs too, for types that contain themselves.
	begun map[reflect.Type]*Codec
}

func (b *builder) codec(t reflect.Type) (*Codec, error) {
	if c := b.begun[t]; c != nil {
		return c, nil
	}
	c := &Codec{size: t.Size()}
	b.begun[t] = c
	if found, err := b.methods(c, t); found {
		return c, err
	}
	switch kind := t.Kind(); {
	case t == reflect.TypeFor[Raw]():
		c.read, c.write, c.nullable = readRaw, b.writeRaw, true
	case t == reflect.TypeFor[Text]():
		c.read, c.write = readText, writeString
	case kind == reflect.String && t.PkgPath() == "encoding/json":
		c.read, c.write = readNumberText, writeNumberText
	case scalars[kind].read != nil:
		c.read, c.write = scalars[kind].read, scalars[kind].write
	case kind == reflect.Struct:
		return c, b.object(c, t)
	case kind == reflect.Pointer:
		return c, b.pointer(c, t)
	case kind == reflect.Slice || kind == reflect.Array:
		return c, b.list(c, t)
	case kind == reflect.Map:
		return c, b.dictionary(c, t)
	case kind == reflect.Interface && b.use == Output:
		c.write = writeDynamic(t)
	case kind == reflect.Interface:
		return nil, fmt.Errorf(
			"JSON does not say which type an interface holds; use that type, or foldhost.JSON")
	default:
		return nil, fmt.Errorf("JSON cannot hold a %s", t)
	}
	return c, nil
}

// Read fills the zero value at into, which must be of the codec's type.
func (c *Codec) Read(text string, into unsafe.Pointer) error {
	r := readers.Get().(*reader)
	*r = reader{text: text}
	err := c.read(r, into)
	if err == nil {
		err = r.end()
	}
	readers.Put(r)
	return err
}

var readers = sync.Pool{New: func() any { return new(reader) }}

// Marshal returns any value as JSON text.
func Marshal(value any) (string, error) {
	var w Writer
	err := writeDynamic(reflect.TypeFor[any]())(&w, unsafe.Pointer(&value))
	return string(w.Bytes), err
}

// A fieldError is a problem at some path inside a value.
type fieldError struct {
	path  string
	cause error
}

const pathBytes = 200

func (e *fieldError) Error() string {
	if len(e.path) > pathBytes {
		return fmt.Sprintf("field `%.*s…`: %v", pathBytes, e.path, e.cause)
	}
	return fmt.Sprintf("field `%s`: %v", e.path, e.cause)
}

func (e *fieldError) Unwrap() error { return e.cause }

// within puts a field's name or an index in front of the error's path.
func within(step any, err error) error {
	if inner, ok := err.(*fieldError); ok {
		return &fieldError{fmt.Sprint(step) + "." + inner.path, inner.cause}
	}
	return &fieldError{fmt.Sprint(step), err}
}
