package codec

import (
	"cmp"
	"errors"
	"reflect"
	"slices"
	"strings"
	"sync"
	"unsafe"
)

type field struct {
	*Codec
	name string
	// The name as it is written, with its colon.
	label  string
	offset uintptr
	// Whether it may be absent or null.
	optional bool
	// Says whether the field is left out, given its text. Values would not tell 0 from -0.
	omits func(text []byte) bool
}

type fields []field

func (b *builder) object(c *Codec, t reflect.Type) error {
	var all fields
	err := b.addFields(&all, t, 0)
	c.read, c.write = all.read, all.write
	if t.NumField() == 0 {
		c.read = func(r *reader, _ unsafe.Pointer) error {
			_, err := r.value()
			return err
		}
	}
	return err
}

func (b *builder) addFields(all *fields, t reflect.Type, offset uintptr) error {
	for i := range t.NumField() {
		declared := t.Field(i)
		declared.Offset += offset
		if err := b.addField(all, declared); err != nil {
			return err
		}
	}
	return nil
}

func (b *builder) addField(all *fields, declared reflect.StructField) error {
	tag, kind := declared.Tag.Get("json"), declared.Type.Kind()
	options := strings.Split(tag, ",")
	name := cmp.Or(options[0], declared.Name)
	isEmbedded := declared.Anonymous && options[0] == ""
	switch {
	case isEmbedded && kind == reflect.Struct:
		return b.addFields(all, declared.Type, declared.Offset)
	case isEmbedded && kind == reflect.Pointer:
		return within(name, errors.New("embed the struct itself, or give the pointer a json name"))
	case tag == "-" || !declared.IsExported():
		if b.use == State && declared.Name != "_" {
			return within(declared.Name,
				errors.New(`JSON would lose it; export it, and do not tag it "-"`))
		}
		return nil
	case all.find(name) >= 0:
		return within(name, errors.New("two fields have this name"))
	}
	c, err := b.codec(declared.Type)
	if err != nil {
		return within(name, err)
	}
	var label Writer
	if err := label.string(name); err != nil {
		return err
	}
	f := field{Codec: c, name: name, label: string(label.Bytes) + ":", offset: declared.Offset}
	if err := b.applyOptions(&f, declared.Type, options[1:]); err != nil {
		return within(name, err)
	}
	*all = append(*all, f)
	return nil
}

func (b *builder) applyOptions(f *field, t reflect.Type, options []string) error {
	kind := t.Kind()
	isCollection := kind == reflect.Slice || kind == reflect.Map
	omitEmpty := slices.Contains(options, "omitempty")
	omitZero := slices.Contains(options, "omitzero")
	f.optional = omitEmpty || omitZero || f.nullable && !isCollection
	if slices.Contains(options, "string") {
		if kind < reflect.Bool || kind > reflect.Float64 {
			return errors.New("the option `string` is for numbers and booleans")
		}
		f.Codec = inQuotes(f.Codec)
	}
	switch {
	case omitEmpty && isCollection && b.use == State:
		return errors.New("with omitempty, an empty one would come back nil; use omitzero")
	case omitEmpty && isCollection:
		f.omits = func(text []byte) bool {
			return slices.Contains([]string{"null", "[]", "{}", `""`}, string(text))
		}
	case omitZero || omitEmpty && kind != reflect.Struct && kind != reflect.Array:
		// Not yet: the codec of a type that contains itself is unfinished.
		zero := sync.OnceValue(func() string { return f.zeroText(t) })
		f.omits = func(text []byte) bool { return string(text) == zero() }
	}
	return nil
}

// zeroText returns the JSON of the type's zero value, or nothing if that cannot be written.
func (c *Codec) zeroText(t reflect.Type) string {
	var w Writer
	if c.write(&w, reflect.New(t).UnsafePointer()) != nil {
		return ""
	}
	return string(w.Bytes)
}

func (all fields) find(name string) int {
	for index := range all {
		if all[index].name == name {
			return index
		}
	}
	return -1
}

func (all fields) read(r *reader, into unsafe.Pointer) error {
	if r.peek() != '{' {
		return r.expected("an object")
	}
	seen, following := make([]bool, len(all)), 0
	more, err := r.enter('}')
	for ; more; more, err = r.next('}') {
		// Members mostly come in the order of the fields.
		index := following
		if index < len(all) && strings.HasPrefix(r.text[r.at:], all[index].label) {
			r.at += len(all[index].label)
		} else if index, err = all.seek(r); err != nil {
			return err
		} else if index < 0 {
			continue
		}
		f := &all[index]
		if seen[index] {
			return within(f.name, errors.New("it is given twice"))
		}
		seen[index], following = true, index+1
		if f.optional && r.peek() == 'n' && r.word("null") {
			continue
		}
		if err := f.read(r, unsafe.Add(into, f.offset)); err != nil {
			return within(f.name, err)
		}
	}
	for index := range all {
		if err == nil && !seen[index] && !all[index].optional {
			return within(all[index].name, errors.New("it is missing"))
		}
	}
	return err
}

// seek reads a member's name and returns the index of its field. If there is none, it passes the
// value too and returns -1.
func (all fields) seek(r *reader) (int, error) {
	name, escaped, err := r.name()
	if escaped {
		// One that cannot be read is no field's name.
		name, _ = unescape(name)
	}
	index := all.find(name)
	if err == nil && index < 0 {
		_, err = r.value()
	}
	return index, err
}

func (all fields) write(w *Writer, from unsafe.Pointer) error {
	if err := w.enter('{'); err != nil {
		return err
	}
	for index := range all {
		f, start := &all[index], len(w.Bytes)
		w.put(f.label)
		if err := f.write(w, unsafe.Add(from, f.offset)); err != nil {
			return within(f.name, err)
		}
		if f.omits != nil && f.omits(w.Bytes[start+len(f.label):]) {
			w.Bytes = w.Bytes[:start]
		} else {
			w.Bytes = append(w.Bytes, ',')
		}
	}
	w.leave('}')
	return nil
}
