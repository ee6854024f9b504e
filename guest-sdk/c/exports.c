// The world `foldhost:batch/batched` in the canonical ABI, whose records are laid out as C structs.
//
// An export frees its arguments. What it returns stays in `reply` until the host has read it and
// calls `cabi_post_...`. Results are always `ok`, since a fault is a trap.

#include <stdlib.h>

#include "fh_internal.h"

#define PROJECTOR "foldhost:projection/projector@1.0.0#"
#define FOLDER "foldhost:batch/folder@1.0.0#"

// Starts the definition of an export, after that of its `cabi_post_...`.
#define EXPORT(interface, name)                                                      \
    __attribute__((export_name("cabi_post_" interface #name))) void fh_after_##name( \
        void *result) {                                                              \
        (void)result;                                                                \
        release_reply();                                                             \
    }                                                                                \
    __attribute__((export_name(interface #name))) const void *fh_export_##name

// Slots come in pages because one growing array would briefly need twice their memory.
enum { PAGE_SLOTS = 256, KEPT_REPLY_BYTES = 1 << 20 };

typedef struct {
    uint64_t position;
    fh_bytes stream;
    uint64_t revision;
    fh_bytes type;
    int64_t time;
    fh_maybe_bytes id;
    fh_bytes data;
    fh_maybe_bytes metadata;
    bool has_via;
    struct {
        fh_bytes stream;
        uint64_t revision;
    } via;
} plain_event;

typedef struct {
    fh_bytes key;
    fh_maybe_bytes state;
    plain_event event;
} fold_arguments;

enum { STREAM, TYPE, ID, METADATA, VIA_STREAM, DATA, PARSED, PARTS };

// An event of either interface.
typedef struct {
    struct {
        uint64_t position, revision;
        int64_t time;
        uint64_t via_revision;
    } numbers;
    fh_bytes parts[PARTS];
} wire_event;

typedef struct {
    uint32_t event, slot;
} pair;

static struct {
    fh_buffer bytes;
    fh_outputs outputs;
} reply;

static fh_buffer pages;
static size_t slot_count;
static fh_arena slot_keys;

static void empty(fh_buffer *buffer) {
    buffer->length = 0;
    if (buffer->capacity > KEPT_REPLY_BYTES) {
        fh_release(buffer);
    }
}

static void release_reply(void) {
    empty(&reply.bytes);
    empty(&reply.outputs.list);
    fh_arena_reset(&reply.outputs.arena);
    fh_arena_reset(&fh_scratch);
}

// `ok` of a list.
static const void *ok(const void *items, size_t count) {
    static struct {
        bool is_error;
        fh_bytes list;
    } result;
    result.list = (fh_bytes){items, count};
    return &result;
}

__attribute__((export_name("cabi_realloc"))) void *fh_cabi_realloc(void *old, size_t old_size,
                                                                   size_t alignment, size_t size) {
    (void)alignment; // No type needs more than malloc gives.
    if (old_size == 0) {
        return size > 0 ? fh_reallocate(NULL, size) : NULL;
    }
    return fh_reallocate(old, size);
}

static void free_argument(fh_bytes argument) {
    if (argument.length > 0) {
        free((void *)argument.start);
    }
}

static fh_string terminated(fh_arena *arena, fh_bytes bytes) {
    return (fh_string){bytes.length > 0 ? fh_arena_copy(arena, bytes) : "", bytes.length, 0};
}

static fh_event open_event(const wire_event *wire) {
    const fh_bytes *parts = wire->parts;
    return (fh_event){
        .position = wire->numbers.position,
        .stream = terminated(&fh_scratch, parts[STREAM]),
        .revision = wire->numbers.revision,
        .type = terminated(&fh_scratch, parts[TYPE]),
        .time = wire->numbers.time,
        .id = terminated(&fh_scratch, parts[ID]),
        .via = {terminated(&fh_scratch, parts[VIA_STREAM]), wire->numbers.via_revision},
        .data_ = {parts[DATA].start, parts[DATA].length, 0},
        .metadata_ = {parts[METADATA].start, parts[METADATA].length, 0},
    };
}

// Each key gets data of its own, since `const` does not reach the items of a list.
static void fold_into(fh_slot *slot, const wire_event *wire) {
    fh_event event = open_event(wire);
    fh_bytes parsed = wire->parts[PARSED];
    const void *data = parsed.length > 0 ? fh_play(parsed.start, FH_PROJECTION_.data)
                                         : fh_data_(FH_PROJECTION_.data, &event);
    fh_step(slot, &event, data, &reply.outputs);
}

static uint32_t take_u32(const char **at) {
    uint32_t number;
    memcpy(&number, *at, sizeof number);
    *at += sizeof number;
    return number;
}

static fh_bytes take_field(const char **at) {
    size_t length = take_u32(at);
    *at += length;
    return (fh_bytes){*at - length, length};
}

// The plain interface

static fh_bytes or_empty(fh_maybe_bytes maybe) {
    return maybe.present ? maybe.bytes : (fh_bytes){0};
}

static wire_event from_plain(const plain_event *event) {
    return (wire_event){
        {event->position, event->revision, event->time, event->has_via ? event->via.revision : 0},
        {
            [STREAM] = event->stream,
            [TYPE] = event->type,
            [ID] = or_empty(event->id),
            [METADATA] = or_empty(event->metadata),
            [VIA_STREAM] = event->has_via ? event->via.stream : (fh_bytes){0},
            [DATA] = event->data,
        },
    };
}

static void free_parts(const wire_event *wire) {
    for (size_t i = 0; i < PARTS; i++) {
        free_argument(wire->parts[i]);
    }
}

EXPORT(PROJECTOR, describe)(void) {
    static fh_bytes result;
    fh_describe(&reply.bytes);
    result = (fh_bytes){reply.bytes.start, reply.bytes.length};
    return &result;
}

EXPORT(PROJECTOR, keys)(plain_event *argument) {
    wire_event wire = from_plain(argument);
    fh_event event = open_event(&wire);
    uint32_t count = fh_find_keys(&event, fh_data_(FH_PROJECTION_.data, &event), &reply.bytes);
    fh_bytes *keys = fh_arena_take(&fh_scratch, count * sizeof *keys);
    const char *at = reply.bytes.start;
    for (size_t i = 0; i < count; i++) {
        keys[i] = take_field(&at);
    }
    free_parts(&wire);
    free(argument);
    return ok(keys, count);
}

EXPORT(PROJECTOR, fold)(fold_arguments *arguments) {
    static struct {
        bool is_error;
        fh_maybe_bytes state;
        fh_bytes outputs;
    } result;
    wire_event wire = from_plain(&arguments->event);
    fh_slot *slot = fh_arena_take(&fh_scratch, fh_slot_size());
    fh_load(slot, terminated(&fh_scratch, arguments->key), or_empty(arguments->state));
    free_argument(or_empty(arguments->state));
    fold_into(slot, &wire);
    fh_save(slot, &reply.bytes);
    if (slot->has_state) {
        fh_free(FH_PROJECTION_.state, slot->state);
    }
    free_parts(&wire);
    free_argument(arguments->key);
    free(arguments);
    const fh_buffer *outputs = &reply.outputs.list;
    result.state = (fh_maybe_bytes){slot->has_state, {reply.bytes.start, reply.bytes.length}};
    result.outputs = (fh_bytes){outputs->start, outputs->length / sizeof(fh_output)};
    return &result;
}

// The batch interface

static void take_event(const char **at, wire_event *event) {
    memcpy(&event->numbers, *at, sizeof event->numbers);
    const char *lengths = *at + sizeof event->numbers;
    const char *part = lengths + PARTS * sizeof(uint32_t);
    for (size_t i = 0; i < PARTS; i++) {
        event->parts[i] = (fh_bytes){part, take_u32(&lengths)};
        part += event->parts[i].length;
    }
    *at = part;
}

static fh_slot *slot_at(size_t index) {
    char *page = ((char **)pages.start)[index / PAGE_SLOTS];
    return (fh_slot *)(page + index % PAGE_SLOTS * fh_slot_size());
}

static fh_slot *add_slot(void) {
    if (slot_count % PAGE_SLOTS == 0) {
        char *page = fh_reallocate(NULL, (uint64_t)PAGE_SLOTS * fh_slot_size());
        fh_put(&pages, (const void *)&page, sizeof page);
    }
    return slot_at(slot_count++);
}

EXPORT(FOLDER, route)(const char *events, size_t length) {
    fh_buffer *out = &reply.bytes;
    for (const char *at = events; at < events + length; fh_arena_reset(&fh_scratch)) {
        wire_event wire;
        take_event(&at, &wire);
        fh_event event = open_event(&wire);
        const void *data = fh_data_(FH_PROJECTION_.data, &event);
        size_t tape = fh_start_field(out);
        fh_record(out, FH_PROJECTION_.data, data);
        fh_end_field(out, tape);
        size_t count_at = out->length;
        fh_extend(out, sizeof(uint32_t));
        uint32_t count = fh_find_keys(&event, data, out);
        memcpy(out->start + count_at, &count, sizeof count);
    }
    free_argument((fh_bytes){events, length});
    return ok(out->start, out->length);
}

EXPORT(FOLDER, load)(const char *slots, size_t length) {
    for (const char *at = slots; at < slots + length; fh_arena_reset(&fh_scratch)) {
        fh_string key = terminated(&slot_keys, take_field(&at));
        fh_load(add_slot(), key, take_field(&at));
    }
    free_argument((fh_bytes){slots, length});
    return ok(NULL, 0);
}

EXPORT(FOLDER, apply)(const char *events, size_t length, const pair *work, size_t numbers) {
    size_t pairs = numbers / 2;
    // Slots are scattered. Touched in one tight loop, their cache misses overlap.
    for (size_t i = 0; i < pairs; i++) {
        const volatile char *slot = (const char *)slot_at(work[i].slot);
        (void)slot[0];
        (void)slot[fh_slot_size() - 1];
    }
    wire_event wire = {0};
    const char *at = events;
    size_t events_taken = 0;
    fh_buffer *made = &reply.outputs.list;
    for (uint32_t i = 0; i < pairs; i++, fh_arena_reset(&fh_scratch)) {
        for (; events_taken <= work[i].event; events_taken++) {
            take_event(&at, &wire);
        }
        fold_into(slot_at(work[i].slot), &wire);
        for (size_t offset = 0; offset < made->length; offset += sizeof(fh_output)) {
            fh_put(&reply.bytes, &i, sizeof i);
            fh_put(&reply.bytes, made->start + offset, sizeof(fh_output));
        }
        made->length = 0;
    }
    free_argument((fh_bytes){events, length});
    free_argument((fh_bytes){(const char *)work, numbers});
    return ok(reply.bytes.start, reply.bytes.length / (sizeof(uint32_t) + sizeof(fh_output)));
}

EXPORT(FOLDER, save)(const uint32_t *slots, size_t count) {
    for (size_t i = 0; i < count; i++) {
        size_t start = fh_start_field(&reply.bytes);
        fh_save(slot_at(slots[i]), &reply.bytes);
        fh_end_field(&reply.bytes, start);
    }
    free_argument((fh_bytes){(const char *)slots, count});
    return ok(reply.bytes.start, reply.bytes.length);
}
