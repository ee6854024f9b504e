// Starts, copies and frees values of any described type.

#include <stdlib.h>

#include "fh_internal.h"

const fh_type_ fh_type_of_void = {.kind = FH_KIND_VOID_};
const fh_type_ fh_type_of_bool = {.kind = FH_KIND_BOOL_, .size = sizeof(bool)};
const fh_type_ fh_type_of_int64_t = {.kind = FH_KIND_INT_, .size = sizeof(int64_t)};
const fh_type_ fh_type_of_uint64_t = {.kind = FH_KIND_UINT_, .size = sizeof(uint64_t)};
const fh_type_ fh_type_of_double = {.kind = FH_KIND_DOUBLE_, .size = sizeof(double)};
const fh_type_ fh_type_of_fh_string = {.kind = FH_KIND_STRING_, .size = sizeof(fh_string)};
const fh_type_ fh_type_of_fh_id = {.kind = FH_KIND_ID_, .size = sizeof(fh_id)};

void fh_each_buffer(const fh_type_ *type, void *value, fh_visitor *visit, void *argument) {
    switch (type->kind) {
    case FH_KIND_STRING_:
    case FH_KIND_ID_:
        visit(NULL, value, argument);
        break;
    case FH_KIND_LIST_:
        visit(type->inner, value, argument);
        break;
    case FH_KIND_OPTIONAL_:
        fh_each_buffer(type->inner, value, visit, argument);
        break;
    case FH_KIND_STRUCT_:
        for (const fh_field_ *field = type->fields(); field->name; field++) {
            if (field->type->kind >= FH_KIND_STRING_) {
                fh_each_buffer(field->type, (char *)value + field->offset, visit, argument);
            }
        }
        break;
    default:
        break;
    }
}

void fh_each_item(const fh_type_ *item, const fh_buffer *list, fh_visitor *visit, void *argument) {
    for (size_t i = 0; item->kind >= FH_KIND_STRING_ && i < list->length; i++) {
        fh_each_buffer(item, list->start + i * item->size, visit, argument);
    }
}

// An empty string reads the same whether it is new or was loaded.
static void init_buffer(const fh_type_ *item, fh_buffer *buffer, void *unused) {
    (void)unused;
    buffer->start = item ? NULL : "";
}

void fh_init(const fh_type_ *type, void *value) {
    memset(value, 0, type->size);
    fh_each_buffer(type, value, init_buffer, NULL);
}

static void free_buffer(const fh_type_ *item, fh_buffer *buffer, void *unused) {
    if (item && buffer->capacity > 0) {
        fh_each_item(item, buffer, free_buffer, unused);
    }
    fh_release(buffer);
}

void fh_free(const fh_type_ *type, void *value) {
    fh_each_buffer(type, value, free_buffer, NULL);
}

void fh_clear_(const fh_type_ *type, void *value) {
    fh_free(type, value);
    fh_init(type, value);
}

static void own_buffer(const fh_type_ *item, fh_buffer *buffer, void *unused) {
    buffer->capacity = 0;
    if (buffer->length == 0) {
        init_buffer(item, buffer, unused);
    } else if (item) {
        fh_grow(buffer, 0, item->size);
        fh_each_item(item, buffer, own_buffer, unused);
    } else {
        fh_grow(buffer, 1, 1);
        buffer->start[buffer->length] = '\0';
    }
}

void fh_copy_(const fh_type_ *type, void *to, const void *from) {
    // One may be part of the other, so the copy is finished before `to` is freed.
    void *copy = memcpy(fh_reallocate(NULL, type->size), from, type->size);
    fh_each_buffer(type, copy, own_buffer, NULL);
    fh_free(type, to);
    memcpy(to, copy, type->size);
    free(copy);
}

bool fh_is_empty(const fh_type_ *type, const void *value) {
    static const uint64_t zero = 0;
    switch (type->kind) {
    case FH_KIND_STRING_:
    case FH_KIND_ID_:
    case FH_KIND_LIST_:
        return ((const fh_buffer *)value)->length == 0;
    case FH_KIND_OPTIONAL_:
        return !*fh_presence(type, value) && fh_is_empty(type->inner, value);
    case FH_KIND_STRUCT_:
        for (const fh_field_ *field = type->fields(); field->name; field++) {
            if (!fh_is_empty(field->type, (const char *)value + field->offset)) {
                return false;
            }
        }
        return true;
    default:
        return memcmp(value, &zero, type->size) == 0;
    }
}

void *fh_push_(const fh_type_ *item, void *list) {
    fh_buffer *own = list;
    fh_grow(own, 1, item->size);
    char *added = own->start + own->length++ * item->size;
    fh_init(item, added);
    return added;
}

void fh_remove_item_(const fh_type_ *item, void *list, size_t index) {
    fh_buffer *own = list;
    if (index >= own->length) {
        fh_fault("cannot remove item %zu from a list of %zu", index, own->length);
    }
    char *removed = own->start + index * item->size;
    fh_free(item, removed);
    own->length--;
    memmove(removed, removed + item->size, (own->length - index) * item->size);
}
