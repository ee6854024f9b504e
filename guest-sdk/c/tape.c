// Carries an event's data from `route` to `apply`, which spares a second parse. A tape is the
// value's own bytes, and then what each of its strings and lists points to.

#include "fh_internal.h"

static void record_buffer(const fh_type_ *item, fh_buffer *buffer, void *tape) {
    fh_put(tape, buffer->start, item ? buffer->length * item->size : buffer->length + 1);
    if (item) {
        fh_each_item(item, buffer, record_buffer, tape);
    }
}

void fh_record(fh_buffer *tape, const fh_type_ *type, const void *value) {
    fh_put(tape, value, type->size);
    fh_each_buffer(type, (void *)value, record_buffer, tape);
}

// A copy is aligned, and a fold that changes it does not change what the next key sees.
static char *take_copy(const char **tape, size_t size) {
    *tape += size;
    return memcpy(fh_arena_take(&fh_scratch, size), *tape - size, size);
}

static void play_buffer(const fh_type_ *item, fh_buffer *buffer, void *argument) {
    const char **tape = (const char **)argument;
    if (!item) {
        buffer->start = (char *)*tape;
        *tape += buffer->length + 1;
    } else if (buffer->length > 0) {
        buffer->start = take_copy(tape, buffer->length * item->size);
        fh_each_item(item, buffer, play_buffer, argument);
    }
}

const void *fh_play(const char *tape, const fh_type_ *type) {
    char *value = take_copy(&tape, type->size);
    fh_each_buffer(type, value, play_buffer, (void *)&tape);
    return value;
}
