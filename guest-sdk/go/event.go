package foldhost

import (
	"cmp"
	"reflect"
	"time"
	"unsafe"

	"foldhost/internal/codec"
)

// An Event is one input, with its data read as D. Each key gets a copy of its own.
type Event[D any] struct {
	// Position is its place in the log, from 1.
	Position uint64
	Stream   string
	// Revision is its place in the stream, from 0.
	Revision uint64
	Type     string
	// Time is when it happened, in UTC.
	Time time.Time
	// ID is the id that the writer gave, or empty.
	ID   string
	Data D
	// Metadata is empty if there is none.
	Metadata JSON
	// Via is the link that the event arrived through, or nil.
	Via *Link
}

// A Link is a link's own place.
type Link struct {
	Stream   string
	Revision uint64
}

// JSON is a string that holds any JSON value as it was written, for [Decode] to read. The empty
// string stands for null.
type JSON = codec.Raw

// Text is a string that is also read from a whole number, as ids from CSV often are.
type Text = codec.Text

// Decode reads JSON as a T, by the same rules as an event's data.
func Decode[T any](text JSON) (T, error) {
	var value T
	c, err := codec.For(reflect.TypeFor[T](), codec.Input)
	if err == nil {
		err = c.Read(cmp.Or(string(text), "null"), unsafe.Pointer(&value))
	}
	return value, err
}
