// Reads JSON into described types. The host has checked the syntax, so only a number, which can
// be the last thing in the text, has to look out for its end.

#include <math.h>
#include <stdlib.h>

#include "fh_internal.h"

enum { NUMBER_BYTES_SHOWN = 40 };

typedef struct {
    const char *at, *end;
    fh_arena *arena;
    const fh_task *task;
} reader;

static void read_value(reader *in, const fh_type_ *type, void *value, const fh_path *path);

static bool is_digit(char byte) {
    return byte >= '0' && byte <= '9';
}

// Moves to the next token and returns its first byte. Commas and colons say nothing in valid JSON.
static char peek(reader *in) {
    const char *at = in->at;
    while ((unsigned char)*at <= ' ' || *at == ',' || *at == ':') {
        at++;
    }
    in->at = at;
    return *at;
}

// Takes a number, or nothing if something else comes next.
static fh_bytes take_number(reader *in) {
    const char *start = in->at;
    const char *at = start;
    while (at < in->end &&
           (is_digit(*at) || *at == '-' || *at == '+' || *at == '.' || (*at | 0x20) == 'e')) {
        at++;
    }
    in->at = at;
    return (fh_bytes){start, (size_t)(at - start)};
}

// Takes a string as it is written, without its quotes.
static fh_bytes take_string(reader *in, bool *has_escapes) {
    const char *start = in->at + 1;
    const char *at = start;
    *has_escapes = false;
    for (; *at != '"'; at++) {
        if (*at == '\\') {
            *has_escapes = true;
            at++;
        }
    }
    in->at = at + 1;
    return (fh_bytes){start, (size_t)(at - start)};
}

static void skip_value(reader *in) {
    size_t depth = 0;
    bool has_escapes;
    do {
        switch (peek(in)) {
        case '"':
            take_string(in, &has_escapes);
            break;
        case '{':
        case '[':
            depth++;
            in->at++;
            break;
        case '}':
        case ']':
            depth--;
            in->at++;
            break;
        case 't':
        case 'n':
            in->at += strlen("true");
            break;
        case 'f':
            in->at += strlen("false");
            break;
        default:
            take_number(in);
        }
    } while (depth > 0);
}

static const char *name_next_value(reader *in) {
    switch (*in->at) {
    case '"':
        return "a string";
    case '{':
        return "an object";
    case '[':
        return "an array";
    case 't':
        return "true";
    case 'f':
        return "false";
    case 'n':
        return "null";
    default: {
        fh_bytes number = take_number(in);
        bool is_long = number.length > NUMBER_BYTES_SHOWN;
        int shown = is_long ? NUMBER_BYTES_SHOWN : (int)number.length;
        return fh_format("%.*s%s", shown, number.start, is_long ? "..." : "").text;
    }
    }
}

_Noreturn static void mismatch(reader *in, const fh_path *path, const char *wanted) {
    fh_fault_at(in->task, path,
                fh_format("must be %s, but is %s", wanted, name_next_value(in)).text);
}

// Takes a whole number from `-below` to `above`, as its 64 bits, or takes nothing.
static bool take_integer(reader *in, uint64_t below, uint64_t above, uint64_t *bits) {
    bool is_negative = *in->at == '-';
    const char *digits = in->at + is_negative;
    const char *at = digits;
    uint64_t magnitude = 0;
    for (; at < in->end && is_digit(*at); at++) {
        uint64_t digit = (uint64_t)(*at - '0');
        if (magnitude >= UINT64_MAX / 10 && magnitude > (UINT64_MAX - digit) / 10) {
            return false;
        }
        magnitude = magnitude * 10 + digit;
    }
    bool goes_on = at < in->end && (*at == '.' || (*at | 0x20) == 'e');
    if (at == digits || goes_on || magnitude > (is_negative ? below : above)) {
        return false;
    }
    *bits = is_negative ? 0 - magnitude : magnitude;
    in->at = at;
    return true;
}

static double read_double(reader *in, const fh_path *path) {
    const char *start = in->at;
    fh_bytes text = take_number(in);
    double number = text.length > 0 ? strtod(fh_arena_copy(&fh_scratch, text), NULL) : NAN;
    if (!isfinite(number)) {
        in->at = start;
        mismatch(in, path, text.length > 0 ? "a number that fits a double" : "a number");
    }
    return number;
}

static uint32_t read_hex(const char *at) {
    uint32_t code = 0;
    for (int i = 0; i < 4; i++) {
        code = code << 4 | (uint32_t)(is_digit(at[i]) ? at[i] - '0' : (at[i] | 0x20) - 'a' + 10);
    }
    return code;
}

static char *put_character(char *out, uint32_t code) {
    static const unsigned char first_bits[] = {0x00, 0xC0, 0xE0, 0xF0};
    int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    *out++ = (char)(first_bits[more] | code >> 6 * more);
    while (more-- > 0) {
        *out++ = (char)(0x80 | (code >> 6 * more & 0x3F));
    }
    return out;
}

// The result is in fh_scratch. Half a surrogate pair gives bytes that are not UTF-8.
static fh_bytes unescape(fh_bytes written) {
    static const char letters[] = "bfnrt";
    char *start = fh_arena_take(&fh_scratch, written.length);
    char *out = start;
    for (const char *at = written.start; at < written.start + written.length;) {
        if (*at != '\\') {
            *out++ = *at++;
        } else if (at[1] != 'u') {
            const char *letter = strchr(letters, at[1]);
            *out++ = *(letter ? &"\b\f\n\r\t"[letter - letters] : &at[1]);
            at += 2;
        } else {
            uint32_t code = read_hex(at + 2);
            at += 6;
            if ((code & 0xFC00) == 0xD800 && at[0] == '\\' && at[1] == 'u' &&
                (read_hex(at + 2) & 0xFC00) == 0xDC00) {
                code = 0x10000 + ((code & 0x3FF) << 10 | (read_hex(at + 2) & 0x3FF));
                at += 6;
            }
            out = put_character(out, code);
        }
    }
    return (fh_bytes){start, (size_t)(out - start)};
}

static void read_string(reader *in, fh_kind_ kind, fh_buffer *string, const fh_path *path) {
    fh_bytes text = {in->at, 0};
    uint64_t number;
    if (*in->at == '"') {
        bool has_escapes;
        text = take_string(in, &has_escapes);
        if (has_escapes) {
            text = unescape(text);
            if (!fh_is_utf8(text)) {
                fh_fault_at(in->task, path, "holds half of a surrogate pair");
            }
        }
    } else if (kind == FH_KIND_ID_ && take_integer(in, (uint64_t)INT64_MIN, UINT64_MAX, &number)) {
        text.length = (size_t)(in->at - text.start);
    } else {
        mismatch(in, path, kind == FH_KIND_ID_ ? "a string or a whole number" : "a string");
    }
    *string = (fh_buffer){.start = ""};
    if (in->arena) {
        *string = (fh_buffer){fh_arena_copy(in->arena, text), text.length, 0};
    } else if (text.length > 0) {
        fh_splice_((fh_string *)string, 0, (fh_string){text.start, text.length, 0});
    }
}

static void read_list(reader *in, const fh_type_ *item, fh_buffer *list, const fh_path *path) {
    if (*in->at != '[') {
        mismatch(in, path, "an array");
    }
    in->at++;
    fh_buffer items = {0};
    for (; peek(in) != ']'; items.length++) {
        fh_grow(&items, 1, item->size);
        fh_path place = {path, NULL, items.length};
        read_value(in, item, items.start + items.length * item->size, &place);
    }
    in->at++;
    *list = items;
    if (in->arena && items.length > 0) {
        fh_bytes bytes = {items.start, items.length * item->size};
        *list = (fh_buffer){fh_arena_copy(in->arena, bytes), items.length, 0};
        fh_release(&items);
    }
}

static bool is_named(const fh_field_ *field, fh_bytes name) {
    return field->name && field->name_length == name.length &&
           memcmp(field->name, name.start, name.length) == 0;
}

// Takes a member's name, and returns its field or NULL. Members tend to come in the fields' order.
static const fh_field_ *take_field(reader *in, const fh_field_ *fields, const fh_field_ *likely) {
    bool has_escapes;
    fh_bytes name = take_string(in, &has_escapes);
    if (has_escapes) {
        name = unescape(name);
    }
    if (is_named(likely, name)) {
        return likely;
    }
    while (fields->name && !is_named(fields, name)) {
        fields++;
    }
    return fields->name ? fields : NULL;
}

static void read_struct(reader *in, const fh_field_ *fields, char *value, const fh_path *path) {
    if (*in->at != '{') {
        mismatch(in, path, "an object");
    }
    in->at++;
    uint64_t seen[FH_MOST_FIELDS_ / 64] = {0};
    const fh_field_ *likely = fields;
    while (peek(in) != '}') {
        const fh_field_ *field = take_field(in, fields, likely);
        if (!field) {
            skip_value(in);
            continue;
        }
        size_t index = (size_t)(field - fields);
        fh_path place = {path, field->name, 0};
        if (seen[index / 64] >> index % 64 & 1) {
            fh_fault_at(in->task, &place, "appears twice");
        }
        seen[index / 64] |= (uint64_t)1 << index % 64;
        read_value(in, field->type, value + field->offset, &place);
        likely = field + 1;
    }
    in->at++;
    for (size_t index = 0; fields[index].name; index++) {
        if (seen[index / 64] >> index % 64 & 1) {
            continue;
        }
        if (fields[index].type->kind != FH_KIND_OPTIONAL_) {
            fh_fault_at(in->task, &(fh_path){path, fields[index].name, 0}, "is missing");
        }
        fh_init(fields[index].type, value + fields[index].offset);
    }
}

static void read_value(reader *in, const fh_type_ *type, void *value, const fh_path *path) {
    char first = peek(in);
    switch (type->kind) {
    case FH_KIND_VOID_:
        break;
    case FH_KIND_BOOL_:
        if (first != 't' && first != 'f') {
            mismatch(in, path, "true or false");
        }
        *(bool *)value = first == 't';
        skip_value(in);
        break;
    case FH_KIND_INT_:
        if (!take_integer(in, (uint64_t)INT64_MIN, INT64_MAX, value)) {
            mismatch(in, path, "a whole number that fits int64_t");
        }
        break;
    case FH_KIND_UINT_:
        if (!take_integer(in, 0, UINT64_MAX, value)) {
            mismatch(in, path, "a whole number that fits uint64_t");
        }
        break;
    case FH_KIND_DOUBLE_:
        *(double *)value = read_double(in, path);
        break;
    case FH_KIND_STRING_:
    case FH_KIND_ID_:
        read_string(in, type->kind, value, path);
        break;
    case FH_KIND_STRUCT_:
        read_struct(in, type->fields(), value, path);
        break;
    case FH_KIND_LIST_:
        read_list(in, type->inner, value, path);
        break;
    case FH_KIND_OPTIONAL_:
        if (first == 'n') {
            fh_init(type, value);
            skip_value(in);
        } else {
            read_value(in, type->inner, value, path);
            *fh_presence(type, value) = true;
        }
        break;
    }
}

void fh_read_json(const fh_task *task, fh_bytes json, const fh_type_ *type, void *value,
                  fh_arena *arena) {
    read_value(&(reader){json.start, json.start + json.length, arena, task}, type, value, NULL);
}
