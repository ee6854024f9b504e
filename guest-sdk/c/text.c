// Strings.

#include <stdarg.h>
#include <stdio.h>

#include "fh_internal.h"

fh_string fh_format(const char *format, ...) {
    char first_try[128];
    va_list arguments;
    va_start(arguments, format);
    int printed = vsnprintf(first_try, sizeof first_try, format, arguments);
    va_end(arguments);
    if (printed < 0) {
        fh_fault("cannot format \"%s\"", format);
    }
    size_t length = (size_t)printed;
    if (length < sizeof first_try) {
        return (fh_string){fh_arena_copy(&fh_scratch, (fh_bytes){first_try, length}), length, 0};
    }
    char *text = fh_arena_take(&fh_scratch, length + 1);
    va_start(arguments, format);
    vsnprintf(text, length + 1, format, arguments);
    va_end(arguments);
    return (fh_string){text, length, 0};
}

fh_string fh_slice(fh_string string, size_t start, size_t length) {
    start = start < string.length ? start : string.length;
    length = length < string.length - start ? length : string.length - start;
    fh_bytes part = {string.text + start, length};
    return (fh_string){fh_arena_copy(&fh_scratch, part), length, 0};
}

void fh_splice_(fh_string *string, size_t kept, fh_string text) {
    fh_buffer *own = (fh_buffer *)string;
    kept = kept < own->length ? kept : own->length;
    size_t length = kept + text.length;
    // `text` may be part of the string, so the old memory goes last.
    fh_buffer old = {0};
    if (length >= own->capacity) {
        old = *own;
        own->capacity = length + kept + 1;
        own->start = fh_reallocate(NULL, own->capacity);
        memcpy(own->start, old.start, kept);
    }
    memmove(own->start + kept, text.text, text.length);
    own->start[length] = '\0';
    own->length = length;
    fh_release(&old);
}

// The length of the character of two bytes or more at `at`, or 0 if it is malformed.
static size_t character_length(const unsigned char *at, size_t left) {
    static const uint32_t lowest[] = {0, 0, 0x80, 0x800, 0x10000};
    size_t length = (size_t)2 + (*at >= 0xE0) + (*at >= 0xF0);
    if (*at < 0xC0 || *at > 0xF4 || length > left) {
        return 0;
    }
    uint32_t code = *at & (0x7FU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((at[i] & 0xC0) != 0x80) {
            return 0;
        }
        code = code << 6 | (at[i] & 0x3FU);
    }
    bool is_surrogate = code >= 0xD800 && code <= 0xDFFF;
    return code >= lowest[length] && code <= 0x10FFFF && !is_surrogate ? length : 0;
}

bool fh_is_utf8(fh_bytes bytes) {
    const unsigned char *text = (const unsigned char *)bytes.start;
    for (size_t at = 0; at < bytes.length;) {
        size_t length = text[at] < 0x80 ? 1 : character_length(text + at, bytes.length - at);
        if (length == 0) {
            return false;
        }
        at += length;
    }
    return true;
}
