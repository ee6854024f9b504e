package tests

import (
	"encoding/json"
	"math"
	"math/big"
	"net/netip"
	"reflect"
	"strings"
	"testing"
	"time"
	"unsafe"

	"foldhost"
	"foldhost/internal/codec"
)

type box[T any] struct{ V T }

func boxed[T any](value T) *box[T] { return &box[T]{value} }

// save takes a pointer to a state.
func save(state any) (string, error) {
	pointer := reflect.ValueOf(state)
	c, err := codec.For(pointer.Type().Elem(), codec.State)
	if err != nil {
		return "", err
	}
	var w codec.Writer
	err = c.Save(&w, pointer.UnsafePointer())
	return string(w.Bytes), err
}

func comesBack[S any](t *testing.T, state *S, want string) {
	t.Helper()
	text, err := save(state)
	if err != nil || text != want {
		t.Fatalf("saved %s, %v; want %s", text, err, want)
	}
	var back S
	c, _ := codec.For(reflect.TypeFor[S](), codec.State)
	if err := c.Read(text, unsafe.Pointer(&back)); err != nil || !reflect.DeepEqual(*state, back) {
		t.Fatalf("%s came back as %#v, %v", text, back, err)
	}
}

func failsWith(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got the error %v; want one with %s", err, want)
	}
}

type tree struct {
	Left *tree  `json:"left,omitempty"`
	Rest []tree `json:"rest,omitzero"`
}

type base struct{ ID int }

func TestStatesComeBackExactly(t *testing.T) {
	comesBack(t, &[2]int64{math.MinInt64, math.MaxInt64},
		"[-9223372036854775808,9223372036854775807]")
	comesBack(t, new(uint64(math.MaxUint64)), "18446744073709551615")
	comesBack(t, &[]float64{0.30000000000000004, 5e-324, 1e20, 3},
		"[0.30000000000000004,5e-324,1e+20,3]")
	comesBack(t, new("<é>\"\\\x00\x1f\n😀"), `"<é>\"\\\u0000\u001f\n😀"`)
	comesBack(t, &[][]int{nil, {}}, "[null,[]]")
	comesBack(t, &[][]byte{nil, {}, {255}}, `[null,"","/w=="]`)
	comesBack(t, &[]map[int]bool{nil, {}, {2: true, -1: false}}, `[null,{},{"-1":false,"2":true}]`)
	comesBack(t, &map[netip.Addr]int{netip.MustParseAddr("10.0.0.1"): 1}, `{"10.0.0.1":1}`)
	comesBack(t, &tree{Left: &tree{Rest: []tree{}}}, `{"left":{"rest":[]}}`)
	comesBack(t, &[]time.Time{{}, time.UnixMicro(1).UTC()},
		`["0001-01-01T00:00:00Z","1970-01-01T00:00:00.000001Z"]`)
	comesBack(t, new(big.Int).Lsh(big.NewInt(1), 70), "1180591620717411303424")
	comesBack(t, &[]foldhost.JSON{"", `{"b":1.10,"a":" "}`}, `[null,{"b":1.10,"a":" "}]`)
	comesBack(t, &[]json.RawMessage{nil, []byte("[1]")}, "[null,[1]]")
	comesBack(t, &[]json.Number{"", "1.10"}, "[null,1.10]")
	comesBack(t, &struct {
		base
		Quoted int64   `json:"q,string"`
		Zero   float64 `json:"z,omitempty"`
		Minus  float64 `json:"m,omitempty"`
	}{base{1}, 2, 0, math.Copysign(0, -1)}, `{"ID":1,"q":"2","m":-0}`)
}

func TestWhatJSONWouldChangeIsRefusedByName(t *testing.T) {
	number, numbers, set := 1, []int{1, 2}, map[string]int{}
	cycle, inward := &tree{}, &struct {
		A int
		B *int
	}{}
	cycle.Left, inward.B = cycle, &inward.A
	for _, refusal := range []struct {
		state any
		want  string
	}{
		{&box[struct{ hidden int }]{}, "`V.hidden`: JSON would lose"},
		{&struct {
			A int `json:"-"`
		}{}, "`A`: JSON would lose"},
		{&struct {
			A []int `json:"a,omitempty"`
		}{}, "`a`: with omitempty"},
		{&struct {
			base
			ID int
		}{}, "`ID`: two fields"},
		{&box[map[string]any]{}, "`V`: JSON does not say"},
		{&box[func()]{}, "`V`: JSON cannot hold"},
		{&box[map[float64]int]{}, "`V`: a map's keys"},
		{boxed(map[string][]float64{"k": {0, math.Inf(1)}}), "`V.k.1`: JSON cannot hold +Inf"},
		{boxed("é"[:1]), "is not UTF-8"},
		{boxed(new([]int(nil))), "`V`: a pointer to nil"},
		{boxed(time.Unix(0, 0).In(time.FixedZone("CET", 3600))), "`V`: this time.Time"},
		{&struct{ time.Time }{time.Now()}, "would not come back"},
		{boxed(foldhost.JSON("[1, 2]")), "`V`: a state's foldhost.JSON"},
		{boxed(foldhost.JSON("[1")), "`V`: the text is not JSON"},
		{boxed([]*int{&number, &number}), "`V.0`: it shares memory"},
		{boxed([][]int{numbers[:1], numbers[1:]}), "`V.1`: it shares memory"},
		{boxed([]map[string]int{set, set}), "`V.0`: it shares memory"},
		{inward, "`B`: it shares memory"},
		{cycle, "contains itself"},
	} {
		_, err := save(refusal.state)
		failsWith(t, err, refusal.want)
	}
}
