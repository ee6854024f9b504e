package foldhost

import "encoding/binary"

const headerBytes = 4*8 + 7*4

// packed is the unread part of a list of bytes in batch.wit. What is read from it is copied.
type packed []byte

func (p *packed) take(size int) []byte {
	taken := (*p)[:size]
	*p = (*p)[size:]
	return taken
}

func (p *packed) field() string {
	return string(p.take(int(binary.LittleEndian.Uint32(p.take(4)))))
}

func (p *packed) event(in *input) {
	header := (*[headerBytes]byte)(p.take(headerBytes))
	number := func(index int) uint64 { return binary.LittleEndian.Uint64(header[8*index:]) }
	length := func(index int) int { return int(binary.LittleEndian.Uint32(header[32+4*index:])) }
	in.position, in.revision, in.viaRevision = number(0), number(1), number(3)
	in.micros = int64(number(2))
	// One copy serves the three short texts.
	streamEnd := length(0)
	typeEnd := streamEnd + length(1)
	names := string(p.take(typeEnd + length(2)))
	in.stream, in.eventType, in.id = names[:streamEnd], names[streamEnd:typeEnd], names[typeEnd:]
	in.metadata, in.viaStream = string(p.take(length(3))), string(p.take(length(4)))
	in.data = string(p.take(length(5)))
	p.take(length(6))
}

func appendNumber(out []byte, number int) []byte {
	return binary.LittleEndian.AppendUint32(out, uint32(number))
}

// setFieldLength fills in the first four bytes of a whole field.
func setFieldLength(field []byte) {
	binary.LittleEndian.PutUint32(field, uint32(len(field)-4))
}
