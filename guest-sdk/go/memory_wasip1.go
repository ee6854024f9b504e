package foldhost

// The memory side of the component model's canonical ABI.
//
// While the host copies arguments in, calling any import is a trap, and Go's collector and
// allocator both read clocks. So arguments go to static memory, and those that do not fit are
// allocated with the collector held off and the clock answered by the WASI adapter.

import "unsafe"

// The adapter takes 128 KiB of it for good, while the runtime is starting and has no heap.
const inboxBytes = 512 << 10

var (
	inbox [inboxBytes / 8]uint64
	// How many bytes of the inbox are the adapter's, and how many are in use.
	reserved, used uintptr
	// Keeps the arguments that did not fit from the collector.
	oversized [][]uint64
	// Keeps what the last result points to, until the next call.
	lent []string
)

func init() {
	reserved = used
	// The sandbox's clock stands still anyway.
	pauseMonotonicClock(true)
}

//go:wasmimport wasi_snapshot_preview1 adapter_monotonic_clock_set_paused
func pauseMonotonicClock(paused bool)

// A pinned goroutine neither starts nor assists a collection. The runtime keeps both of these
// linkable for other packages.
//
//go:linkname procPin runtime.procPin
func procPin() int

//go:linkname procUnpin runtime.procUnpin
func procUnpin()

//go:wasmexport cabi_realloc
func reallocate(old unsafe.Pointer, oldSize, _, size uint32) (block unsafe.Pointer) {
	// Nothing in either interface is aligned to more than 8 bytes.
	padded := (uintptr(size) + 7) &^ 7
	if used+padded < inboxBytes {
		block = unsafe.Add(unsafe.Pointer(&inbox), used)
		used += padded
	} else {
		procPin()
		words := make([]uint64, padded/8)
		oversized = append(oversized, words)
		procUnpin()
		block = unsafe.Pointer(unsafe.SliceData(words))
	}
	if oldSize > 0 {
		copy(unsafe.Slice((*byte)(block), size), unsafe.Slice((*byte)(old), oldSize))
	}
	return block
}

// freeArguments ends a call. Whatever outlives it must have been copied.
func freeArguments() {
	used, oversized = reserved, nil
}

// A hostString is a string among the arguments.
type hostString struct{ address, size uint32 }

func (s hostString) copy() string {
	return string(unsafe.Slice((*byte)(unsafe.Add(nil, s.address)), s.size))
}

type hostOption struct {
	isSome bool
	value  hostString
}

func (o hostOption) copy() string {
	if !o.isSome {
		return ""
	}
	return o.value.copy()
}

// A record is part of a result. Every member of one takes whole 32-bit words.
type record []uint32

func (r record) string(text string) record {
	lent = append(lent, text)
	return append(r, uint32(uintptr(unsafe.Pointer(unsafe.StringData(text)))), uint32(len(text)))
}

func (r record) bytes(bytes []byte) record {
	return r.string(unsafe.String(unsafe.SliceData(bytes), len(bytes)))
}

// option takes empty text for none.
func (r record) option(text string) record {
	return append(r, uint32(min(len(text), 1))).string(text)
}

func (r record) list(items record, count int) record {
	if count == 0 {
		return append(r, 0, 0)
	}
	r = r.string(unsafe.String((*byte)(unsafe.Pointer(&items[0])), 4*len(items)))
	r[len(r)-1] = uint32(count)
	return r
}
