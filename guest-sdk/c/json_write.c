// Writes described types as JSON, and refuses what would not read back as it is.

#include <math.h>

#include "fh_internal.h"

static void put_escape(fh_buffer *out, unsigned char byte) {
    static const char named[] = "\"\\\b\f\n\r\t";
    static const char hex[] = "0123456789abcdef";
    const char *found = memchr(named, byte, sizeof named - 1);
    if (found) {
        fh_put(out, (char[]){'\\', "\"\\bfnrt"[found - named]}, 2);
    } else {
        fh_put(out, (char[]){'\\', 'u', '0', '0', hex[byte >> 4], hex[byte & 15]}, 6);
    }
}

void fh_write_string(fh_buffer *out, fh_bytes text) {
    fh_put_char(out, '"');
    size_t written = 0;
    for (size_t at = 0; at < text.length; at++) {
        unsigned char byte = (unsigned char)text.start[at];
        if (byte < ' ' || byte == '"' || byte == '\\') {
            fh_put(out, text.start + written, at - written);
            put_escape(out, byte);
            written = at + 1;
        }
    }
    fh_put(out, text.start + written, text.length - written);
    fh_put_char(out, '"');
}

static void write_integer(fh_buffer *out, uint64_t bits, bool is_signed) {
    if (is_signed && bits > INT64_MAX) {
        fh_put_char(out, '-');
        bits = 0 - bits;
    }
    char digits[20];
    size_t first = sizeof digits;
    do {
        digits[--first] = (char)('0' + bits % 10);
        bits /= 10;
    } while (bits > 0);
    fh_put(out, digits + first, sizeof digits - first);
}

typedef struct {
    fh_buffer *out;
    const fh_task *task;
} writer;

static void write_value(const writer *to, const fh_type_ *type, const void *value,
                        const fh_path *path);

static void write_struct(const writer *to, const fh_field_ *fields, const char *value,
                         const fh_path *path) {
    fh_put_char(to->out, '{');
    for (const fh_field_ *field = fields; field->name; field++) {
        if (field != fields) {
            fh_put_char(to->out, ',');
        }
        fh_write_string(to->out, (fh_bytes){field->name, field->name_length});
        fh_put_char(to->out, ':');
        write_value(to, field->type, value + field->offset, &(fh_path){path, field->name, 0});
    }
    fh_put_char(to->out, '}');
}

static void write_list(const writer *to, const fh_type_ *item, const fh_buffer *list,
                       const fh_path *path) {
    fh_put_char(to->out, '[');
    for (size_t i = 0; i < list->length; i++) {
        if (i > 0) {
            fh_put_char(to->out, ',');
        }
        write_value(to, item, list->start + i * item->size, &(fh_path){path, NULL, i});
    }
    fh_put_char(to->out, ']');
}

static void write_value(const writer *to, const fh_type_ *type, const void *value,
                        const fh_path *path) {
    switch (type->kind) {
    case FH_KIND_VOID_:
        fh_put_text(to->out, "{}");
        break;
    case FH_KIND_BOOL_:
        fh_put_text(to->out, *(const bool *)value ? "true" : "false");
        break;
    case FH_KIND_INT_:
    case FH_KIND_UINT_:
        write_integer(to->out, *(const uint64_t *)value, type->kind == FH_KIND_INT_);
        break;
    case FH_KIND_DOUBLE_: {
        double number = *(const double *)value;
        if (!isfinite(number)) {
            fh_fault_at(to->task, path,
                        isnan(number) ? "is NaN, which JSON cannot hold"
                                      : "is infinite, which JSON cannot hold");
        }
        fh_write_double(to->out, number);
        break;
    }
    case FH_KIND_STRING_:
    case FH_KIND_ID_: {
        fh_bytes text = fh_bytes_of(*(const fh_string *)value);
        if (!fh_is_utf8(text)) {
            fh_fault_at(to->task, path, "is not UTF-8");
        }
        fh_write_string(to->out, text);
        break;
    }
    case FH_KIND_STRUCT_:
        write_struct(to, type->fields(), value, path);
        break;
    case FH_KIND_LIST_:
        write_list(to, type->inner, value, path);
        break;
    case FH_KIND_OPTIONAL_:
        if (*fh_presence(type, value)) {
            write_value(to, type->inner, value, path);
        } else if (fh_is_empty(type->inner, value)) {
            fh_put_text(to->out, "null");
        } else {
            fh_fault_at(to->task, path, "has a value but is not `present`: set that, or clear it");
        }
        break;
    }
}

void fh_write_json(const fh_task *task, fh_buffer *out, const fh_type_ *type, const void *value) {
    write_value(&(writer){out, task}, type, value, NULL);
}
