package codec

import (
	"encoding"
	"encoding/base64"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"unsafe"
)

// orNull makes null stand for nil. Pointers, slices and maps are nil when their first word is.
func (c *Codec) orNull(
	read func(*reader, unsafe.Pointer) error, write func(*Writer, unsafe.Pointer) error,
) {
	c.nullable = true
	c.read = func(r *reader, into unsafe.Pointer) error {
		if r.word("null") {
			return nil
		}
		return read(r, into)
	}
	c.write = func(w *Writer, from unsafe.Pointer) error {
		if *(*unsafe.Pointer)(from) == nil {
			w.put("null")
			return nil
		}
		return write(w, from)
	}
}

func (b *builder) pointer(c *Codec, t reflect.Type) (err error) {
	var target *Codec
	targetType := t.Elem()
	c.orNull(func(r *reader, into unsafe.Pointer) error {
		value := reflect.New(targetType).UnsafePointer()
		*(*unsafe.Pointer)(into) = value
		return target.read(r, value)
	}, func(w *Writer, from unsafe.Pointer) error {
		value, start := *(*unsafe.Pointer)(from), len(w.Bytes)
		if err := w.reach(value, target.size); err != nil {
			return err
		}
		err := target.write(w, value)
		if b.use == State && string(w.Bytes[start:]) == "null" {
			return errors.New("a pointer to nil would come back as a nil pointer")
		}
		return err
	})
	target, err = b.codec(targetType)
	return err
}

type list struct {
	of   reflect.Type
	item *Codec
}

func (b *builder) list(c *Codec, t reflect.Type) (err error) {
	l := &list{of: t}
	switch {
	case t.Kind() == reflect.Array:
		c.read, c.write = l.read, l.write
	case t.Elem() == reflect.TypeFor[byte]():
		c.orNull(readBytes, writeBytes)
	default:
		c.orNull(l.read, l.write)
	}
	l.item, err = b.codec(t.Elem())
	return err
}

func (l *list) read(r *reader, into unsafe.Pointer) error {
	if r.peek() != '[' {
		return r.expected("an array")
	}
	items, count := reflect.NewAt(l.of, into).Elem(), 0
	isSlice := items.Kind() == reflect.Slice
	more, err := r.enter(']')
	if isSlice && !more {
		items.Set(reflect.MakeSlice(l.of, 0, 0))
	}
	for ; more; more, err = r.next(']') {
		if isSlice {
			items.Grow(1)
			items.SetLen(count + 1)
		} else if count == items.Len() {
			return fmt.Errorf("expected %d items, found more", count)
		}
		if err := l.item.read(r, items.Index(count).Addr().UnsafePointer()); err != nil {
			return within(count, err)
		}
		count++
	}
	if err == nil && count != items.Len() {
		return fmt.Errorf("expected %d items, found %d", items.Len(), count)
	}
	return err
}

func (l *list) write(w *Writer, from unsafe.Pointer) error {
	items := reflect.NewAt(l.of, from).Elem()
	if items.Kind() == reflect.Slice {
		// Spare capacity counts, since an append writes there.
		from = items.UnsafePointer()
		if err := w.reach(from, uintptr(items.Cap())*l.item.size); err != nil {
			return err
		}
	}
	if err := w.enter('['); err != nil {
		return err
	}
	for index := range items.Len() {
		if err := l.item.write(w, unsafe.Add(from, uintptr(index)*l.item.size)); err != nil {
			return within(index, err)
		}
		w.Bytes = append(w.Bytes, ',')
	}
	w.leave(']')
	return nil
}

func readBytes(r *reader, into unsafe.Pointer) error {
	text, err := r.string()
	if err == nil {
		*(*[]byte)(into), err = base64.StdEncoding.DecodeString(text)
	}
	return err
}

func writeBytes(w *Writer, from unsafe.Pointer) error {
	bytes := *(*[]byte)(from)
	w.Bytes = append(base64.StdEncoding.AppendEncode(append(w.Bytes, '"'), bytes), '"')
	return w.reach(unsafe.Pointer(unsafe.SliceData(bytes)), uintptr(cap(bytes)))
}

type dictionary struct {
	of         reflect.Type
	key, value *Codec
}

func (b *builder) dictionary(c *Codec, t reflect.Type) (err error) {
	d := &dictionary{of: t}
	c.orNull(d.read, d.write)
	if d.key, err = b.codec(t.Key()); err != nil {
		return err
	}
	switch kind := t.Key().Kind(); {
	case b.use != Input && has[encoding.TextMarshaler](t.Key()):
	case b.use == Input && has[encoding.TextUnmarshaler](t.Key()):
	case kind >= reflect.Int && kind <= reflect.Uint64:
		d.key = inQuotes(d.key)
	case kind != reflect.String:
		return fmt.Errorf("a map's keys must be strings or whole numbers, not %s", t.Key())
	}
	d.value, err = b.codec(t.Elem())
	return err
}

func (d *dictionary) read(r *reader, into unsafe.Pointer) error {
	if r.peek() != '{' {
		return r.expected("an object")
	}
	entries, key, value := reflect.MakeMap(d.of), reflect.New(d.of.Key()), reflect.New(d.of.Elem())
	reflect.NewAt(d.of, into).Elem().Set(entries)
	more, err := r.enter('}')
	for ; more; more, err = r.next('}') {
		start := r.at
		name, _, err := r.name()
		if err != nil {
			return err
		}
		key.Elem().SetZero()
		value.Elem().SetZero()
		valueStart := r.at
		r.at = start
		if err = d.key.read(r, key.UnsafePointer()); err == nil {
			r.at = valueStart
			err = d.value.read(r, value.UnsafePointer())
		}
		if err != nil {
			return within(name, err)
		}
		entries.SetMapIndex(key.Elem(), value.Elem())
	}
	return err
}

func (d *dictionary) write(w *Writer, from unsafe.Pointer) error {
	entries := reflect.NewAt(d.of, from).Elem()
	if err := w.reach(entries.UnsafePointer(), 1); err != nil {
		return err
	}
	if err := w.enter('{'); err != nil {
		return err
	}
	type member struct {
		name  string
		value unsafe.Pointer
	}
	members, key := make([]member, 0, entries.Len()), reflect.New(d.of.Key())
	values := reflect.MakeSlice(reflect.SliceOf(d.of.Elem()), entries.Len(), entries.Len())
	for entry := entries.MapRange(); entry.Next(); {
		value, start := values.Index(len(members)), len(w.Bytes)
		key.Elem().SetIterKey(entry)
		value.SetIterValue(entry)
		if err := d.key.write(w, key.UnsafePointer()); err != nil {
			return err
		}
		if w.Bytes[start] != '"' {
			return fmt.Errorf("the key %s is not a string in JSON", w.Bytes[start:])
		}
		name := string(w.Bytes[start+1 : len(w.Bytes)-1])
		members = append(members, member{name, value.Addr().UnsafePointer()})
		w.Bytes = w.Bytes[:start]
	}
	slices.SortFunc(members, func(a, b member) int { return strings.Compare(a.name, b.name) })
	for _, member := range members {
		w.put(`"`)
		w.put(member.name)
		w.put(`":`)
		if err := d.value.write(w, member.value); err != nil {
			return within(member.name, err)
		}
		w.put(",")
	}
	w.leave('}')
	return nil
}

// writeDynamic writes whatever an interface holds.
func writeDynamic(t reflect.Type) func(*Writer, unsafe.Pointer) error {
	return func(w *Writer, from unsafe.Pointer) error {
		held := reflect.NewAt(t, from).Elem().Elem()
		if !held.IsValid() {
			w.put("null")
			return nil
		}
		c, err := For(held.Type(), Output)
		if err != nil {
			return err
		}
		value := reflect.New(held.Type())
		value.Elem().Set(held)
		return c.write(w, value.UnsafePointer())
	}
}
