// Package foldhost writes projections: pure folds of events into a state for each key.
//
// A projection is a main package that calls [Export] from an init function.
package foldhost

import (
	"errors"
	"fmt"
	"reflect"

	"foldhost/internal/codec"
)

// A Projection folds events with data D into states S. Only Fold is required: by default it gets
// every event, keyed by its stream, in arrival order.
//
// A key starts from S's zero value. Its state is saved as JSON and loaded again at moments that
// the host chooses, so what would not come back exactly is refused.
type Projection[S, D any] struct {
	// From selects the inputs.
	From From
	// Keys computes an event's keys: none, one or several. A repeated key counts once.
	Keys func(event Event[D]) ([]string, error)
	// SingleKey folds every event into the key "all".
	SingleKey bool
	// TimeOrder folds each key's events by their time, ties in log order, however late they come.
	TimeOrder bool
	// Outputs lets the fold emit and link.
	Outputs bool
	// Index names state fields, as dotted paths, to filter and sort by.
	Index []string
	// Search names state fields, as dotted paths, whose words can be searched.
	Search []string
	// Fold changes the state by one event. The outcome may depend on nothing but its arguments.
	Fold func(state *S, event Event[D], context *Context) error
}

// From says what a projection reads. Streams and Categories add up, and Types narrows.
type From struct {
	Streams []string `json:"streams,omitempty"`
	// A stream's category is its name up to the first "-".
	Categories []string `json:"categories,omitempty"`
	// Results names projections whose current results are read instead of events. Each comes with
	// the projection's name as its type, its key as its stream and its state as its data.
	Results []string `json:"results,omitempty"`
	Types   []string `json:"types,omitempty"`
}

// Export makes this the module's projection. Call it from init, since main never runs.
//
// A projection that cannot work stops the program here, under `go test` too.
func Export[S, D any](projection Projection[S, D]) {
	if exported != nil {
		abort(errors.New("foldhost.Export was called twice, and a module is one projection"))
	}
	r, err := newRunner(projection)
	if err != nil {
		abort(err)
	}
	exported = r
}

func newRunner[S, D any](p Projection[S, D]) (r *runner[S, D], err error) {
	if p.Fold == nil {
		return nil, errors.New("the projection has no Fold")
	}
	r = &runner[S, D]{Projection: p}
	if r.stateCodec, err = codec.For(reflect.TypeFor[S](), codec.State); err != nil {
		return nil, fmt.Errorf("%s cannot be a state: %w", reflect.TypeFor[S](), err)
	}
	if r.dataCodec, err = codec.For(reflect.TypeFor[D](), codec.Input); err != nil {
		return nil, fmt.Errorf("%s cannot be an event's data: %w", reflect.TypeFor[D](), err)
	}
	r.definition, err = p.toJSON()
	return r, err
}

func (p Projection[S, D]) toJSON() (string, error) {
	key, order := "stream", "arrival"
	switch {
	case p.SingleKey && p.Keys != nil:
		return "", errors.New("the projection has both Keys and SingleKey")
	case p.SingleKey:
		key = "single"
	case p.Keys != nil:
		key = "computed"
	}
	if p.TimeOrder {
		order = "time"
	}
	return codec.Marshal(struct {
		From    From     `json:"from"`
		Key     string   `json:"key"`
		Order   string   `json:"order"`
		Outputs bool     `json:"outputs"`
		Index   []string `json:"index,omitempty"`
		Search  []string `json:"search,omitempty"`
	}{p.From, key, order, p.Outputs, p.Index, p.Search})
}
