// What the SDK's files share. Projections include only foldhost.h.

#ifndef FH_INTERNAL_H
#define FH_INTERNAL_H

#include "foldhost.h"

// Bytes with no NUL after them, laid out as the canonical ABI's strings and lists.
typedef struct {
    const char *start;
    size_t length;
} fh_bytes;

// The writable side of a string or a list. With a capacity of 0 it does not own its memory.
typedef struct __attribute__((may_alias)) {
    char *start;
    size_t length;
    size_t capacity;
} fh_buffer;

static inline fh_bytes fh_bytes_of(fh_string string) {
    return (fh_bytes){string.text, string.length};
}

// fault.c

// The way from a value's root to one of its parts. The root is NULL.
typedef struct fh_path {
    const struct fh_path *parent;
    const char *field; // NULL for an item of a list.
    size_t index;
} fh_path;

// What was being done, as in "cannot {verb} the {name}{noun}".
typedef struct {
    const char *verb, *name, *noun;
} fh_task;

#define fh_fault(...) fh_fail_(NULL, 0, __VA_ARGS__)
_Noreturn void fh_fault_at(const fh_task *task, const fh_path *path, const char *problem);

// memory.c

// Memory that is released all at once.
typedef struct {
    struct fh_chunk *chunks;
    char *next;
    size_t left;
} fh_arena;

// Lasts for one call of the projection's `keys` or `fold`.
extern fh_arena fh_scratch;

void *fh_reallocate(void *memory, uint64_t size);
void *fh_arena_take(fh_arena *arena, size_t size);
// The copy has a NUL after it.
char *fh_arena_copy(fh_arena *arena, fh_bytes bytes);
void fh_arena_reset(fh_arena *arena);
// Makes room for `more` items after the present ones.
void fh_grow(fh_buffer *buffer, size_t more, size_t item_size);
void fh_release(fh_buffer *buffer);

// Adds `length` bytes for the caller to fill.
static inline char *fh_extend(fh_buffer *out, size_t length) {
    if (out->capacity - out->length < length) {
        fh_grow(out, length, 1);
    }
    out->length += length;
    return out->start + (out->length - length);
}

static inline void fh_put(fh_buffer *out, const void *bytes, size_t length) {
    if (length > 0) {
        memcpy(fh_extend(out, length), bytes, length);
    }
}

static inline void fh_put_char(fh_buffer *out, char byte) {
    *fh_extend(out, 1) = byte;
}

static inline void fh_put_text(fh_buffer *out, const char *text) {
    fh_put(out, text, strlen(text));
}

// Starts a field of batch.wit, whose length fh_end_field fills in.
static inline size_t fh_start_field(fh_buffer *out) {
    fh_extend(out, sizeof(uint32_t));
    return out->length;
}

static inline void fh_end_field(fh_buffer *out, size_t start) {
    uint32_t length = out->length - start;
    memcpy(out->start + start - sizeof length, &length, sizeof length);
}

// text.c

bool fh_is_utf8(fh_bytes bytes);

// value.c

// Where an optional value keeps `present`.
static inline bool *fh_presence(const fh_type_ *optional, const void *value) {
    return (bool *)value + optional->inner->size;
}

// Takes a list of `item`, or a string if that is NULL.
typedef void fh_visitor(const fh_type_ *item, fh_buffer *buffer, void *argument);

// Visits the strings and lists that are in the value's own bytes.
void fh_each_buffer(const fh_type_ *type, void *value, fh_visitor *visit, void *argument);
// The same, for each item of a list.
void fh_each_item(const fh_type_ *item, const fh_buffer *list, fh_visitor *visit, void *argument);
void fh_init(const fh_type_ *type, void *value);
bool fh_is_empty(const fh_type_ *type, const void *value);
void fh_free(const fh_type_ *type, void *value);

// json_read.c

// Fills `value`, whose strings and lists go in `arena`, or are its own if that is NULL.
void fh_read_json(const fh_task *task, fh_bytes json, const fh_type_ *type, void *value,
                  fh_arena *arena);

// json_write.c

void fh_write_json(const fh_task *task, fh_buffer *out, const fh_type_ *type, const void *value);
void fh_write_string(fh_buffer *out, fh_bytes text);

// double.c

// Writes a finite number with the fewest digits that read back as the same bits.
void fh_write_double(fh_buffer *out, double number);

// tape.c

void fh_record(fh_buffer *tape, const fh_type_ *type, const void *value);
// The value is in fh_scratch, and its strings point into the tape.
const void *fh_play(const char *tape, const fh_type_ *type);

// definition.c

void fh_describe(fh_buffer *out);

// step.c

typedef struct {
    bool present;
    fh_bytes bytes;
} fh_maybe_bytes;

// Laid out as `output` in projection.wit.
typedef struct {
    bool is_link;
    fh_bytes stream, type, data;
    fh_maybe_bytes metadata;
} fh_output;

// A key and its state, for which fh_slot_size leaves room.
typedef struct {
    fh_string key;
    bool has_state;
    _Alignas(uint64_t) char state[];
} fh_slot;

// The outputs of the present call. Their text is in `arena`.
typedef struct {
    fh_buffer list;
    fh_arena arena;
} fh_outputs;

static inline size_t fh_slot_size(void) {
    return sizeof(fh_slot) + ((FH_PROJECTION_.state->size + 7) & ~(size_t)7);
}

// The slot borrows `key`. Empty `json` is a key that has no state.
void fh_load(fh_slot *slot, fh_string key, fh_bytes json);
void fh_save(const fh_slot *slot, fh_buffer *out);
// Appends a field for each of the event's keys, and returns their count.
uint32_t fh_find_keys(const fh_event *event, const void *data, fh_buffer *out);
void fh_step(fh_slot *slot, const fh_event *event, const void *data, fh_outputs *outputs);

#endif
