package tests

import (
	"encoding/json"
	"math"
	"testing"
	"time"
	"unicode/utf8"

	"foldhost"
)

type usage struct {
	From    foldhost.Text `json:"from"`
	Cents   int8          `json:"cents"`
	Seconds *uint64       `json:"seconds"`
	Tags    []string      `json:"tags,omitzero"`
}

func TestDataThatDoesNotFitIsRefusedByName(t *testing.T) {
	for text, want := range map[foldhost.JSON]string{
		`{"from":"a"}`:                        "`cents`: it is missing",
		`{"from":"a","Cents":1}`:              "`cents`: it is missing",
		`{"from":"a","cents":null}`:           "fits int8, found null",
		`{"from":"a","cents":"1"}`:            `fits int8, found "1"`,
		`{"from":"a","cents":1.5}`:            "found 1.5",
		`{"from":"a","cents":128}`:            "found 128",
		`{"from":"a","cents":-129}`:           "found -129",
		`{"from":"a","cents":1,"cents":1}`:    "`cents`: it is given twice",
		`{"from":"a","cents":1,"seconds":-1}`: "`seconds`: expected a whole number",
		`{"from":"a","cents":1,"tags":[1]}`:   "`tags.0`: expected a string",
		`{"from":1e3,"cents":1}`:              "`from`: expected a string or a whole number",
		`{"from":"\ud800","cents":1}`:         "`from`: the string holds half",
		`[]`:                                  "expected an object, found []",
	} {
		_, err := foldhost.Decode[usage](text)
		failsWith(t, err, want)
	}
	_, err := foldhost.Decode[box[time.Time]](`{"V":null}`)
	failsWith(t, err, "`V`: expected a time.Time, found null")
}

func TestOrderSpacingAndOtherFieldsDoNotMatter(t *testing.T) {
	got, err := foldhost.Decode[usage](
		` { "x" : [{"\ud800":"}"}], "c\u0065nts" : -128, "seconds":null, "from": -7 } `)
	if err != nil || got.From != "-7" || got.Cents != -128 || got.Seconds != nil {
		t.Fatal(got, err)
	}
}

func TestSumsDoNotWrap(t *testing.T) {
	if foldhost.Add(-1, math.MaxInt) != math.MaxInt-1 || foldhost.Subtract(-1, math.MinInt) < 0 {
		t.Error("a sum that fits is wrong")
	}
	for index, overflow := range []func(){
		func() { foldhost.Add(math.MaxInt, 1) },
		func() { foldhost.Add(math.MinInt, -1) },
		func() { foldhost.Add[uint8](255, 1) },
		func() { foldhost.Subtract(0, math.MinInt) },
		func() { foldhost.Subtract[uint](0, 1) },
	} {
		func() {
			defer func() { _ = recover() }()
			overflow()
			t.Errorf("sum %d wrapped", index)
		}()
	}
}

func FuzzReadingAgreesWithTheStandardLibrary(f *testing.F) {
	for _, text := range []string{
		`"eight by\"tes \\ and \ud83d\ude00 \u0000 é"`, "\"control\x01 character\"", `"\x"`, `"\`,
		`{"V":-12}`, `{"V":012}`, `{"a":[1.5e-3,true,null,{}]}`, `[1,]`, `-`, `1.`, `nul`,
	} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if text == "" || len(text) > 900 || !utf8.ValidString(text) {
			return
		}
		_, err := foldhost.Decode[foldhost.JSON](foldhost.JSON(text))
		if json.Valid([]byte(text)) != (err == nil) {
			t.Fatalf("%q gave the error %v", text, err)
		}
		var want string
		got, err := foldhost.Decode[string](foldhost.JSON(text))
		if err == nil && (json.Unmarshal([]byte(text), &want) != nil || got != want) {
			t.Fatalf("%q was read as %q", text, got)
		}
		var wantNumber map[string]json.RawMessage
		number, err := foldhost.Decode[box[int32]](foldhost.JSON(text))
		var parsed int32
		if err == nil && (json.Unmarshal([]byte(text), &wantNumber) != nil ||
			json.Unmarshal(wantNumber["V"], &parsed) != nil || parsed != number.V) {
			t.Fatalf("%q was read as %d", text, number.V)
		}
	})
}
