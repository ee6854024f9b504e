// Arenas and growable buffers.

#include <stdlib.h>

#include "fh_internal.h"

enum { CHUNK_BYTES = 16 << 10, ALIGNMENT = 8 };

struct fh_chunk {
    struct fh_chunk *older;
    size_t size;
    _Alignas(ALIGNMENT) char bytes[];
};

fh_arena fh_scratch;

void *fh_reallocate(void *memory, uint64_t size) {
    void *moved = size <= PTRDIFF_MAX ? realloc(memory, size > 0 ? (size_t)size : 1) : NULL;
    if (!moved) {
        fh_fault("out of memory");
    }
    return moved;
}

static void add_chunk(fh_arena *arena, size_t least) {
    size_t size = least > CHUNK_BYTES ? least : CHUNK_BYTES;
    struct fh_chunk *chunk = fh_reallocate(NULL, (uint64_t)size + sizeof *chunk);
    chunk->older = arena->chunks;
    chunk->size = size;
    *arena = (fh_arena){chunk, chunk->bytes, size};
}

void *fh_arena_take(fh_arena *arena, size_t size) {
    size = (size + ALIGNMENT - 1) & ~(size_t)(ALIGNMENT - 1);
    if (size >= arena->left) {
        add_chunk(arena, size);
    }
    char *taken = arena->next;
    arena->next += size;
    arena->left -= size;
    return taken;
}

char *fh_arena_copy(fh_arena *arena, fh_bytes bytes) {
    char *copy = fh_arena_take(arena, bytes.length + 1);
    memcpy(copy, bytes.start, bytes.length);
    copy[bytes.length] = '\0';
    return copy;
}

// Keeps one chunk, so that most events allocate nothing.
void fh_arena_reset(fh_arena *arena) {
    struct fh_chunk *chunk = arena->chunks;
    while (chunk && (chunk->older || chunk->size > CHUNK_BYTES)) {
        struct fh_chunk *older = chunk->older;
        free(chunk);
        chunk = older;
    }
    *arena = chunk ? (fh_arena){chunk, chunk->bytes, chunk->size} : (fh_arena){0};
}

void fh_grow(fh_buffer *buffer, size_t more, size_t item_size) {
    uint64_t needed = (uint64_t)buffer->length + more;
    if (needed <= buffer->capacity) {
        return;
    }
    uint64_t doubled = (uint64_t)buffer->capacity * 2;
    uint64_t capacity = needed > doubled ? needed : doubled;
    char *start = fh_reallocate(buffer->capacity ? buffer->start : NULL, capacity * item_size);
    if (buffer->capacity == 0 && buffer->length > 0) {
        memcpy(start, buffer->start, buffer->length * item_size);
    }
    buffer->start = start;
    buffer->capacity = (size_t)capacity;
}

void fh_release(fh_buffer *buffer) {
    if (buffer->capacity > 0) {
        free(buffer->start);
    }
    *buffer = (fh_buffer){0};
}
