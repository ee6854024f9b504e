package foldhost

import (
	"errors"
	"fmt"
	"time"
	"unicode/utf8"
	"unsafe"

	"foldhost/internal/codec"
)

// Slots come in pages because a growing slice would briefly need twice their memory.
const pageSlots = 256

var exported exports

// exports is what the plain and the batch interface are made of, without the projection's types.
type exports interface {
	describe() string
	keys(in *input) ([]string, error)
	// load fills the next free slot, even if it fails. An empty state is none.
	load(key, state string) (slot uint32, err error)
	// step folds an event into a slot. The outputs are valid until the next step.
	step(slot uint32, in *input) ([]Output, error)
	// save appends a slot's state, if it has one.
	save(slot uint32, w *codec.Writer) error
	// unload frees the last slot.
	unload()
}

// An input is an event as the host gives it. Empty text is an absent value.
type input struct {
	position, revision, viaRevision                  uint64
	micros                                           int64
	stream, eventType, id, metadata, viaStream, data string
}

type slot[S any] struct {
	key     string
	present bool
	state   S
}

type runner[S, D any] struct {
	Projection[S, D]
	definition            string
	stateCodec, dataCodec *codec.Codec
	pages                 []*[pageSlots]slot[S]
	filled                uint32
	// Kept here to spare two allocations an event. The projection gets the event by value.
	event   Event[D]
	context Context
}

func (r *runner[S, D]) describe() string { return r.definition }

func (r *runner[S, D]) read(in *input) error {
	r.event = Event[D]{
		Position: in.position,
		Stream:   in.stream,
		Revision: in.revision,
		Type:     in.eventType,
		Time:     time.UnixMicro(in.micros).UTC(),
		ID:       in.id,
		Metadata: JSON(in.metadata),
	}
	if in.viaStream != "" {
		r.event.Via = &Link{in.viaStream, in.viaRevision}
	}
	if err := r.dataCodec.Read(in.data, unsafe.Pointer(&r.event.Data)); err != nil {
		return fmt.Errorf("cannot read the %s event: %w", in.eventType, err)
	}
	return nil
}

func (r *runner[S, D]) keys(in *input) ([]string, error) {
	if r.Keys == nil {
		return nil, errors.New("this projection does not compute its keys")
	}
	if err := r.read(in); err != nil {
		return nil, err
	}
	keys, err := r.Keys(r.event)
	if err != nil {
		return nil, err
	}
	for _, key := range keys {
		if !utf8.ValidString(key) {
			return nil, fmt.Errorf("the key %q is not UTF-8", key)
		}
	}
	return keys, nil
}

func (r *runner[S, D]) slot(index uint32) *slot[S] {
	return &r.pages[index/pageSlots][index%pageSlots]
}

func (r *runner[S, D]) load(key, state string) (uint32, error) {
	index := r.filled
	if r.filled++; int(index/pageSlots) == len(r.pages) {
		r.pages = append(r.pages, new([pageSlots]slot[S]))
	}
	s := r.slot(index)
	if s.key, s.present = key, state != ""; s.present {
		if err := r.stateCodec.Read(state, unsafe.Pointer(&s.state)); err != nil {
			return index, fmt.Errorf("cannot load the state: %w", err)
		}
	}
	return index, nil
}

func (r *runner[S, D]) unload() {
	r.filled--
	*r.slot(r.filled) = slot[S]{}
}

func (r *runner[S, D]) step(index uint32, in *input) ([]Output, error) {
	// Read again for each key, so that no two states share a slice, map or pointer of the data.
	if err := r.read(in); err != nil {
		return nil, err
	}
	s := r.slot(index)
	r.context = Context{Key: s.key, outputs: r.context.outputs[:0]}
	if err := r.Fold(&s.state, r.event, &r.context); err != nil {
		return nil, err
	}
	if s.present = true; r.context.removed {
		*s = slot[S]{key: s.key}
	}
	for _, output := range r.context.outputs {
		if !utf8.ValidString(output.Stream) || !utf8.ValidString(output.Type) {
			return nil, fmt.Errorf("an output to %q has a name that is not UTF-8", output.Stream)
		}
	}
	return r.context.outputs, nil
}

func (r *runner[S, D]) save(index uint32, w *codec.Writer) error {
	if s := r.slot(index); s.present {
		if err := r.stateCodec.Save(w, unsafe.Pointer(&s.state)); err != nil {
			return fmt.Errorf("cannot save the state: %w", err)
		}
	}
	return nil
}
