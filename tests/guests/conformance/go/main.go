// The conformance guest: each event says which part of the SDK to use.
package main

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"foldhost"
)

type Command struct {
	Keys []string `json:"keys,omitzero"`
	Do   string   `json:"do,omitzero"`
	Text string   `json:"text,omitzero"`
	Big  int64    `json:"big,omitzero"`
	N    int      `json:"n,omitzero"`
}

type State struct {
	Count int64   `json:"count"`
	Sum   int64   `json:"sum"`
	Text  string  `json:"text"`
	Ratio float64 `json:"ratio"`
	Last  string  `json:"last"`
}

type Said struct {
	Key  string `json:"key"`
	Text string `json:"text"`
	Big  int64  `json:"big"`
}

type Metadata struct {
	Who string `json:"who,omitzero"`
}

var (
	calls int
	hoard [][]byte
)

func keys(event foldhost.Event[Command]) ([]string, error) {
	switch command := event.Data; command.Do {
	case "fail-keys":
		return nil, fmt.Errorf("no keys: %s", command.Text)
	case "many-keys":
		keys := make([]string, command.N)
		for i := range keys {
			keys[i] = strconv.Itoa(i)
		}
		return keys, nil
	default:
		return command.Keys, nil
	}
}

func fold(state *State, event foldhost.Event[Command], context *foldhost.Context) (err error) {
	calls++
	command := event.Data
	switch command.Do {
	case "remove":
		context.Remove()
		return nil
	case "error":
		return fmt.Errorf("cannot fold: %s", command.Text)
	case "crash":
		panic("crashed")
	case "loop":
		for {
		}
	case "hog":
		for {
			hoard = append(hoard, make([]byte, 1<<20))
		}
	case "recurse":
		state.Sum = recurse(0)
	case "nan":
		state.Ratio = math.NaN()
	case "print":
		fmt.Println(command.Text)
	case "calls":
		state.Last = strconv.Itoa(calls)
	case "describe":
		if state.Last, err = describe(event); err != nil {
			return err
		}
	case "outputs":
		said := Said{context.Key, command.Text, command.Big}
		context.EmitWithMetadata("out", "Said", said, map[string]int{"n": command.N})
		context.Link("seen")
		context.Emit("out", "Bare", map[string]any{"key": context.Key})
	case "many-links":
		for range command.N {
			context.Link("seen")
		}
	}
	state.Count++
	state.Sum = foldhost.Add(state.Sum, command.Big)
	if command.Text != "" {
		state.Text = command.Text
	}
	state.Ratio += 0.1 / float64(state.Count)
	if command.Do == "grow" {
		state.Text = strings.Repeat("x", command.N)
	}
	return nil
}

func recurse(depth int64) int64 {
	return recurse(depth+1) + 1
}

func describe(event foldhost.Event[Command]) (string, error) {
	metadata, err := foldhost.Decode[*Metadata](event.Metadata)
	who, via := "", "|"
	if metadata != nil {
		who = metadata.Who
	}
	if event.Via != nil {
		via = fmt.Sprintf("%s|%d", event.Via.Stream, event.Via.Revision)
	}
	return fmt.Sprintf("%d|%s|%d|%s|%d|%s|%s|%s", event.Position, event.Stream, event.Revision,
		event.Type, event.Time.UnixMicro(), event.ID, who, via), err
}

func init() {
	foldhost.Export(foldhost.Projection[State, Command]{
		From: foldhost.From{
			Streams:    []string{"solo"},
			Categories: []string{"c"},
			Types:      []string{"Do", "Other"},
		},
		Keys:    keys,
		Outputs: true,
		Index:   []string{"count"},
		Search:  []string{"text"},
		Fold:    fold,
	})
}

func main() {}
