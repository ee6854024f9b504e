package foldhost

// The functions of projection.wit and batch.wit.

import (
	"errors"
	"strings"
	"unsafe"

	"foldhost/internal/codec"
)

// The cases of `result`, and of `output`.
const (
	caseOK, caseError    = 0, 1
	caseEmit, caseLinkTo = 0, 1
)

var (
	// Room for the largest result, which is fold's.
	result [6]uint32
	// Holds the bytes of the last result, and is used again by the next.
	written codec.Writer
)

// answer runs a call that returns a `result`. The body appends its value to the record given.
func answer(body func(ok record) error) (address unsafe.Pointer) {
	fail := func(message string) {
		append(record(result[:0]), caseError).string(strings.ToValidUTF8(message, "\uFFFD"))
	}
	defer func() {
		if value := recover(); value != nil {
			fail(panicMessage(value))
		}
		freeArguments()
		address = unsafe.Pointer(&result)
	}()
	clear(lent)
	lent, written.Bytes = lent[:0], written.Bytes[:0]
	if err := body(append(result[:0], caseOK)); err != nil {
		fail(err.Error())
	}
	return
}

func (r record) output(output Output) record {
	kind := uint32(caseEmit)
	if output.IsLink {
		kind = caseLinkTo
	}
	r = append(r, kind).string(output.Stream).string(output.Type)
	return r.string(string(output.Data)).option(string(output.Metadata))
}

// A hostEvent is the record `event`, as it lies in memory.
type hostEvent struct {
	position    uint64
	stream      hostString
	revision    uint64
	eventType   hostString
	micros      int64
	id          hostOption
	data        hostString
	metadata    hostOption
	hasVia      bool
	_           uint32
	viaStream   hostString
	viaRevision uint64
}

// current is the event at hand. A local one would be allocated, since it is passed to an interface.
var current input

func (e *hostEvent) copy() *input {
	current = input{
		position:  e.position,
		stream:    e.stream.copy(),
		revision:  e.revision,
		eventType: e.eventType.copy(),
		micros:    e.micros,
		id:        e.id.copy(),
		data:      e.data.copy(),
		metadata:  e.metadata.copy(),
	}
	if e.hasVia {
		current.viaStream, current.viaRevision = e.viaStream.copy(), e.viaRevision
	}
	return &current
}

//go:wasmexport foldhost:projection/projector@1.0.0#describe
func describe() unsafe.Pointer {
	if exported == nil {
		abort(errors.New("no projection: call foldhost.Export from init, since main never runs"))
	}
	record(result[:0]).string(exported.describe())
	return unsafe.Pointer(&result)
}

//go:wasmexport foldhost:projection/projector@1.0.0#keys
func keys(event unsafe.Pointer) unsafe.Pointer {
	return answer(func(ok record) error {
		keys, err := exported.keys((*hostEvent)(event).copy())
		items := make(record, 0, 2*len(keys))
		for _, key := range keys {
			items = items.string(key)
		}
		ok.list(items, len(keys))
		return err
	})
}

//go:wasmexport foldhost:projection/projector@1.0.0#fold
func fold(arguments unsafe.Pointer) unsafe.Pointer {
	return answer(func(ok record) error {
		given := (*struct {
			key   hostString
			state hostOption
			event hostEvent
		})(arguments)
		slot, err := exported.load(given.key.copy(), given.state.copy())
		defer exported.unload()
		if err != nil {
			return err
		}
		outputs, err := exported.step(slot, given.event.copy())
		if err != nil {
			return err
		}
		var items record
		for _, output := range outputs {
			items = items.output(output)
		}
		err = exported.save(slot, &written)
		state := unsafe.String(unsafe.SliceData(written.Bytes), len(written.Bytes))
		ok.option(state).list(items, len(outputs))
		return err
	})
}

//go:wasmexport foldhost:batch/folder@1.0.0#route
func route(address *byte, size uint32) unsafe.Pointer {
	return answer(func(ok record) error {
		for events := packed(unsafe.Slice(address, size)); len(events) > 0; {
			events.event(&current)
			keys, err := exported.keys(&current)
			if err != nil {
				return err
			}
			// Nothing is handed on in `parsed`.
			out := appendNumber(appendNumber(written.Bytes, 0), len(keys))
			for _, key := range keys {
				out = append(appendNumber(out, len(key)), key...)
			}
			written.Bytes = out
		}
		ok.bytes(written.Bytes)
		return nil
	})
}

//go:wasmexport foldhost:batch/folder@1.0.0#load
func load(address *byte, size uint32) unsafe.Pointer {
	return answer(func(record) error {
		for slots := packed(unsafe.Slice(address, size)); len(slots) > 0; {
			if _, err := exported.load(slots.field(), slots.field()); err != nil {
				return err
			}
		}
		return nil
	})
}

//go:wasmexport foldhost:batch/folder@1.0.0#apply
func apply(address *byte, size uint32, work *uint32, workSize uint32) unsafe.Pointer {
	return answer(func(ok record) error {
		events, pairs := packed(unsafe.Slice(address, size)), unsafe.Slice(work, workSize)
		var items record
		var count int
		for pair, unpacked := uint32(0), uint32(0); pair < workSize/2; pair++ {
			for ; unpacked <= pairs[2*pair]; unpacked++ {
				events.event(&current)
			}
			outputs, err := exported.step(pairs[2*pair+1], &current)
			if err != nil {
				return err
			}
			for _, output := range outputs {
				items = append(items, pair).output(output)
			}
			count += len(outputs)
		}
		ok.list(items, count)
		return nil
	})
}

//go:wasmexport foldhost:batch/folder@1.0.0#save
func save(slots *uint32, count uint32) unsafe.Pointer {
	return answer(func(ok record) error {
		for _, slot := range unsafe.Slice(slots, count) {
			start := len(written.Bytes)
			written.Bytes = appendNumber(written.Bytes, 0)
			if err := exported.save(slot, &written); err != nil {
				return err
			}
			setFieldLength(written.Bytes[start:])
		}
		ok.bytes(written.Bytes)
		return nil
	})
}
