package foldhost

import (
	"fmt"

	"foldhost/internal/codec"
)

// A Context is the key being folded, and the way to write beside its state. A test can make one
// with only Key set.
type Context struct {
	Key     string
	removed bool
	outputs []Output
}

// An Output is an emitted event, or a link from Stream to the event being folded.
type Output struct {
	IsLink         bool
	Stream, Type   string
	Data, Metadata JSON
}

// Remove takes the key out of the results. A later event starts it again from the zero state.
func (c *Context) Remove() { c.removed = true }

// Link adds a link to the event being folded to a stream. It needs Projection.Outputs.
func (c *Context) Link(stream string) {
	c.outputs = append(c.outputs, Output{IsLink: true, Stream: stream})
}

// Emit appends an event to a stream, exactly once, with the time of the event being folded. It
// needs Projection.Outputs. Data that JSON cannot hold is a panic, so that no emit is lost.
func (c *Context) Emit(stream, eventType string, data any) {
	c.EmitWithMetadata(stream, eventType, data, nil)
}

// EmitWithMetadata is [Context.Emit] with metadata.
func (c *Context) EmitWithMetadata(stream, eventType string, data, metadata any) {
	marshal := func(part string, value any) JSON {
		text, err := codec.Marshal(value)
		if err != nil {
			panic(fmt.Errorf("cannot emit the %s event's %s: %w", eventType, part, err))
		}
		return JSON(text)
	}
	output := Output{Stream: stream, Type: eventType, Data: marshal("data", data)}
	if text := marshal("metadata", metadata); text != "null" {
		output.Metadata = text
	}
	c.outputs = append(c.outputs, output)
}

// Removed tells a test whether the fold removed the key.
func (c *Context) Removed() bool { return c.removed }

// Outputs tells a test what the fold emitted and linked.
func (c *Context) Outputs() []Output { return c.outputs }
