package codec

import (
	"encoding"
	"fmt"
	"reflect"
	"time"
	"unsafe"
)

// The interfaces of encoding/json. Importing it would make every module larger.
type (
	jsonWriter interface{ MarshalJSON() ([]byte, error) }
	jsonReader interface{ UnmarshalJSON([]byte) error }
)

// has says whether t or a pointer to it has the methods of I.
func has[I any](t reflect.Type) bool {
	return reflect.PointerTo(t).Implements(reflect.TypeFor[I]())
}

// methods fills the codec of a type that reads or writes itself, and says if t is one.
func (b *builder) methods(c *Codec, t reflect.Type) (found bool, err error) {
	writes := has[jsonWriter](t) || has[encoding.TextMarshaler](t)
	reads := has[jsonReader](t) || has[encoding.TextUnmarshaler](t)
	if b.use == State && reads != writes {
		return true, fmt.Errorf("%s needs both a Marshal and an Unmarshal method, or neither", t)
	}
	if b.use == Output && !writes || b.use != Output && !reads {
		return false, nil
	}
	c.read = func(r *reader, into unsafe.Pointer) error {
		if r.peek() != 'n' {
			return readItself(r, reflect.NewAt(t, into).Interface())
		}
		if c.nullable && r.word("null") {
			return nil
		}
		return r.expected("a " + t.String())
	}
	c.write = func(w *Writer, from unsafe.Pointer) error {
		return writeItself(w, reflect.NewAt(t, from).Interface())
	}
	c.nullable = writes && c.zeroText(t) == "null"
	if b.use == State {
		c.checkWrites(t)
	}
	return true, nil
}

func readItself(r *reader, value any) error {
	own, isJSON := value.(jsonReader)
	if !isJSON {
		text, err := r.string()
		if err != nil {
			return err
		}
		return value.(encoding.TextUnmarshaler).UnmarshalText([]byte(text))
	}
	text, err := r.value()
	if err != nil {
		return err
	}
	err = own.UnmarshalJSON([]byte(text))
	// "+00:00" is parsed as local time, which a state could not keep.
	if moment, ok := value.(*time.Time); ok {
		if _, offset := moment.Zone(); offset == 0 {
			*moment = moment.UTC()
		}
	}
	return err
}

func writeItself(w *Writer, value any) error {
	if own, ok := value.(jsonWriter); ok {
		text, err := own.MarshalJSON()
		if err != nil {
			return err
		}
		return w.compact(string(text))
	}
	text, err := value.(encoding.TextMarshaler).MarshalText()
	if err != nil {
		return err
	}
	return w.string(string(text))
}

// checkWrites has every value read back and compared, since methods may lose anything.
func (c *Codec) checkWrites(t reflect.Type) {
	write, advice := c.write, ""
	if t == reflect.TypeFor[time.Time]() {
		advice = "; keep its UTC()"
	}
	c.write = func(w *Writer, from unsafe.Pointer) error {
		start, back := len(w.Bytes), reflect.New(t)
		if err := write(w, from); err != nil {
			return err
		}
		if err := c.Read(string(w.Bytes[start:]), back.UnsafePointer()); err != nil {
			return err
		}
		if !alike(reflect.NewAt(t, from).Elem(), back.Elem()) {
			return fmt.Errorf("this %s would not come back from JSON as it is%s", t, advice)
		}
		return nil
	}
}

// alike is deep equality, except that a nil slice or map is like an empty one: a big.Int that is
// zero may hold either.
func alike(a, b reflect.Value) bool {
	if !a.IsValid() || !b.IsValid() || a.Type() != b.Type() {
		return !a.IsValid() && !b.IsValid()
	}
	same := true
	switch a.Kind() {
	case reflect.Pointer, reflect.Interface:
		return alike(a.Elem(), b.Elem())
	case reflect.Struct:
		for i := 0; same && i < a.NumField(); i++ {
			same = alike(a.Field(i), b.Field(i))
		}
	case reflect.Slice, reflect.Array:
		same = a.Len() == b.Len()
		for i := 0; same && i < a.Len(); i++ {
			same = alike(a.Index(i), b.Index(i))
		}
	case reflect.Map:
		same = a.Len() == b.Len()
		for entry := a.MapRange(); same && entry.Next(); {
			same = alike(entry.Value(), b.MapIndex(entry.Key()))
		}
	case reflect.Func:
		return a.IsNil() && b.IsNil()
	default:
		return a.Equal(b)
	}
	return same
}
