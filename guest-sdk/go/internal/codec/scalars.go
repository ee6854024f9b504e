package codec

import (
	"errors"
	"fmt"
	"math"
	"reflect"
	"strconv"
	"strings"
	"unsafe"
)

// Integer is any type of whole number.
type Integer interface {
	~int | ~int8 | ~int16 | ~int32 | ~int64 | ~uint | ~uint8 | ~uint16 | ~uint32 | ~uint64
}

var scalars = map[reflect.Kind]Codec{
	reflect.Bool:    {read: readBool, write: writeBool},
	reflect.String:  {read: readString, write: writeString},
	reflect.Int:     integer[int](),
	reflect.Int8:    integer[int8](),
	reflect.Int16:   integer[int16](),
	reflect.Int32:   integer[int32](),
	reflect.Int64:   integer[int64](),
	reflect.Uint:    integer[uint](),
	reflect.Uint8:   integer[uint8](),
	reflect.Uint16:  integer[uint16](),
	reflect.Uint32:  integer[uint32](),
	reflect.Uint64:  integer[uint64](),
	reflect.Float32: float[float32](32),
	reflect.Float64: float[float64](64),
}

func readBool(r *reader, into unsafe.Pointer) error {
	if r.word("true") {
		*(*bool)(into) = true
	} else if !r.word("false") {
		return r.expected("true or false")
	}
	return nil
}

func writeBool(w *Writer, from unsafe.Pointer) error {
	w.Bytes = strconv.AppendBool(w.Bytes, *(*bool)(from))
	return nil
}

func readString(r *reader, into unsafe.Pointer) (err error) {
	*(*string)(into), err = r.string()
	return err
}

func writeString(w *Writer, from unsafe.Pointer) error {
	return w.string(*(*string)(from))
}

func readText(r *reader, into unsafe.Pointer) error {
	if r.peek() == '"' {
		return readString(r, into)
	}
	start := r.at
	digits := r.number()
	if digits == "" || afterDigits(digits, 1) < len(digits) {
		r.at = start
		return r.expected("a string or a whole number")
	}
	*(*string)(into) = r.keep(digits)
	return nil
}

func readRaw(r *reader, into unsafe.Pointer) error {
	text, err := r.value()
	if text != "null" {
		*(*string)(into) = r.keep(text)
	}
	return err
}

func (b *builder) writeRaw(w *Writer, from unsafe.Pointer) error {
	text, start := *(*string)(from), len(w.Bytes)
	if text == "" {
		w.put("null")
		return nil
	}
	if err := w.compact(text); err != nil {
		return err
	}
	if b.use == State && (text == "null" || len(w.Bytes)-start != len(text)) {
		return errors.New(`a state's foldhost.JSON has no white space, and is "" for null`)
	}
	return nil
}

// readNumberText and writeNumberText serve json.Number.
func readNumberText(r *reader, into unsafe.Pointer) error {
	text := r.number()
	if text == "" && !r.word("null") {
		return r.expected("a number")
	}
	*(*string)(into) = r.keep(text)
	return nil
}

func writeNumberText(w *Writer, from unsafe.Pointer) error {
	r := reader{text: *(*string)(from)}
	if r.number() != r.text {
		return fmt.Errorf("%.40q is not a number", r.text)
	}
	if r.text == "" {
		w.put("null")
	}
	w.put(r.text)
	return nil
}

func integer[T Integer]() Codec {
	read := func(r *reader, into unsafe.Pointer) error {
		// The usual case: a few digits, which fit.
		text, end, small := r.text, r.at, uint64(0)
		for ; end < len(text) && text[end]-'0' <= 9; end++ {
			small = small*10 + uint64(text[end]-'0')
		}
		if count := end - r.at; count > 0 && count < 19 && (count == 1 || text[r.at] != '0') &&
			end < len(text) && (text[end] == ',' || text[end] == '}') && uint64(T(small)) == small {
			*(*T)(into), r.at = T(small), end
			return nil
		}
		start := r.at
		digits, negative := strings.CutPrefix(r.number(), "-")
		magnitude, err := strconv.ParseUint(digits, 10, 64)
		bits := magnitude
		if negative {
			bits = -magnitude
		}
		value := T(bits)
		if err != nil || uint64(value) != bits || magnitude != 0 && (value < 0) != negative {
			r.at = start
			return r.expected("a whole number that fits " + reflect.TypeFor[T]().Name())
		}
		*(*T)(into) = value
		return nil
	}
	write := func(w *Writer, from unsafe.Pointer) error {
		if value := *(*T)(from); value < 0 {
			w.Bytes = strconv.AppendInt(w.Bytes, int64(value), 10)
		} else {
			w.Bytes = strconv.AppendUint(w.Bytes, uint64(value), 10)
		}
		return nil
	}
	return Codec{read: read, write: write}
}

func float[T float32 | float64](bits int) Codec {
	read := func(r *reader, into unsafe.Pointer) error {
		start := r.at
		value, err := strconv.ParseFloat(r.number(), bits)
		if err != nil {
			r.at = start
			return r.expected("a number that fits " + reflect.TypeFor[T]().Name())
		}
		*(*T)(into) = T(value)
		return nil
	}
	write := func(w *Writer, from unsafe.Pointer) error {
		value, format := float64(*(*T)(from)), byte('f')
		if math.IsNaN(value) || math.IsInf(value, 0) {
			return fmt.Errorf("JSON cannot hold %v", value)
		}
		// Without an exponent, a large one would pass for an exact integer.
		if size := math.Abs(value); size != 0 && (size < 1e-6 || size > 1<<53) {
			format = 'e'
		}
		w.Bytes = strconv.AppendFloat(w.Bytes, value, format, -1, bits)
		return nil
	}
	return Codec{read: read, write: write}
}

// inQuotes holds a number or a boolean in a string.
func inQuotes(plain *Codec) *Codec {
	read := func(r *reader, into unsafe.Pointer) error {
		text, err := r.string()
		if err != nil {
			return err
		}
		return plain.Read(text, into)
	}
	write := func(w *Writer, from unsafe.Pointer) error {
		start := len(w.Bytes)
		if err := plain.write(w, from); err != nil {
			return err
		}
		text := string(w.Bytes[start:])
		w.Bytes = w.Bytes[:start]
		return w.string(text)
	}
	return &Codec{read: read, write: write}
}
