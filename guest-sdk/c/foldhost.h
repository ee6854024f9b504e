// Write a foldhost projection in C: describe the state and the events' data with FH_STRUCT, write
// a fold, and name them in FH_PROJECTION. Names that end in `_` only serve the macros.

#ifndef FOLDHOST_H
#define FOLDHOST_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

// Faults

// Stops the projection at this event, with a message formatted as by printf. It does not return.
#define fh_fail(...) fh_fail_(__FILE__, __LINE__, __VA_ARGS__)

// Strings

// UTF-8 text. A NUL follows it, and it may hold NULs too.
//
// The members are const so that `=` cannot make a state share memory with an event: use fh_set.
typedef struct {
    const char *const text;
    const size_t length;
    const size_t capacity_;
} fh_string;

// A string that is also read from a whole number, as ids from CSV often are.
typedef fh_string fh_id;

// A view of a C string.
static inline fh_string fh_text(const char *text) {
    return (fh_string){text, strlen(text), 0};
}

// Formats as printf does. The result lasts until the fold or `keys` returns.
__attribute__((format(printf, 1, 2))) fh_string fh_format(const char *format, ...);

// A copy of up to `length` bytes from `start`. It lasts until the fold or `keys` returns.
fh_string fh_slice(fh_string string, size_t start, size_t length);

// These, and all macros below that take text, take an fh_string or a C string.
#define fh_equals(text, other) fh_equals_(FH_TEXT_(text), FH_TEXT_(other))
#define fh_set(string, text) fh_splice_(string, 0, FH_TEXT_(text))
#define fh_append(string, text) fh_splice_(string, SIZE_MAX, FH_TEXT_(text))

// Types
//
// A field, item or value is a bool, int64_t, uint64_t, double, fh_string or fh_id, or a type made
// by one of these macros. Each of those also defines:
//
//     void Name_copy(Name *to, const Name *from);    a deep copy
//     void Name_clear(Name *value);                  frees what it owns, and leaves it empty

// Declares a struct together with its JSON form, so that no member can go unsaved. A third
// argument of FIELD is the name in JSON.
//
//     #define ITEM(FIELD) FIELD(fh_string, name) FIELD(int64_t, cents, "price-cents")
//     FH_STRUCT(Item, ITEM);
#define FH_STRUCT(Name, FIELDS)                                                                   \
    FH_DECLARE(Name);                                                                             \
    struct Name {                                                                                 \
        FIELDS(FH_MEMBER_)                                                                        \
    };                                                                                            \
    static const fh_field_ *fh_fields_of_##Name(void) {                                           \
        typedef Name fh_self_;                                                                    \
        static const fh_field_ fields[] = {FIELDS(FH_FIELD_){0}};                                 \
        _Static_assert(sizeof fields / sizeof *fields <= FH_MOST_FIELDS_ + 1, "too many fields"); \
        return fields;                                                                            \
    }                                                                                             \
    FH_DEFINE_(Name, .kind = FH_KIND_STRUCT_, .fields = fh_fields_of_##Name)

// Declares a growable list, with:
//
//     Item *Name_push(Name *list);                   adds an empty item, and may move the others
//     void Name_remove(Name *list, size_t index);    keeps the others in order
#define FH_LIST(Name, Item)                                     \
    FH_DECLARE(Name);                                           \
    struct Name {                                               \
        Item *const items;                                      \
        const size_t length;                                    \
        const size_t capacity_;                                 \
    };                                                          \
    FH_FUNCTION_ Item *Name##_push(Name *list) {                \
        return fh_push_(&fh_type_of_##Item, list);              \
    }                                                           \
    FH_FUNCTION_ void Name##_remove(Name *list, size_t index) { \
        fh_remove_item_(&fh_type_of_##Item, list, index);       \
    }                                                           \
    FH_DEFINE_(Name, .kind = FH_KIND_LIST_, .inner = &fh_type_of_##Item)

// Declares a value that may be null or missing in JSON. While it is, `value` is empty.
#define FH_OPTIONAL(Name, Value) \
    FH_DECLARE(Name);            \
    struct Name {                \
        Value value;             \
        bool present;            \
    };                           \
    FH_DEFINE_(Name, .kind = FH_KIND_OPTIONAL_, .inner = &fh_type_of_##Value)

// Announces a type, so that a list of it can be one of its own fields.
#define FH_DECLARE(Name)      \
    typedef struct Name Name; \
    static const fh_type_ fh_type_of_##Name

// Events

// One input. It lasts, with its data, until the fold or `keys` returns.
typedef struct {
    uint64_t position; // Place in the log, from 1.
    fh_string stream;
    uint64_t revision; // Place in the stream, from 0.
    fh_string type;
    int64_t time; // Microseconds since the Unix epoch.
    fh_string id; // Empty if the writer gave none.
    struct {
        fh_string stream; // Empty unless the event came through a link.
        uint64_t revision;
    } via;
    fh_string data_, metadata_;
} fh_event;

// Reads the event's data as a Type, for projections whose types of event differ in shape.
#define fh_data(Type, event) ((const Type *)fh_data_(&fh_type_of_##Type, event))

// Reads the event's metadata as a Type. Gives NULL if there is none.
#define fh_metadata(Type, event) ((const Type *)fh_metadata_(&fh_type_of_##Type, event))

// Keys

// The keys of one event. A key that is added twice counts once.
typedef struct fh_keys fh_keys;

#define fh_add_key(keys, text) fh_add_path(keys, FH_TEXT_(text))

// Adds the key made of these fh_strings with `/` between them.
#define fh_add_path(keys, ...)                           \
    fh_add_path_(keys, (const fh_string[]){__VA_ARGS__}, \
                 sizeof((const fh_string[]){__VA_ARGS__}) / sizeof(fh_string))

// The fold

// The key being folded, and the way to write beside its state.
typedef struct fh_context fh_context;

fh_string fh_key(const fh_context *context);

// Removes the key from the results once the fold returns. A later event starts it again.
void fh_remove(fh_context *context);

// Adds a link to the event being folded to `stream`. It needs `.outputs = true`.
#define fh_link(context, stream) fh_link_(context, FH_TEXT_(stream))

// Appends an event to `stream`, exactly once. It needs `.outputs = true`.
#define fh_emit(context, stream, type, Data, data)                                                \
    fh_emit_(context, FH_TEXT_(stream), FH_TEXT_(type), &fh_type_of_##Data, (const Data *){data}, \
             NULL, NULL)

#define fh_emit_with_metadata(context, stream, type, Data, data, Metadata, metadata)              \
    fh_emit_(context, FH_TEXT_(stream), FH_TEXT_(type), &fh_type_of_##Data, (const Data *){data}, \
             &fh_type_of_##Metadata, (const Metadata *){metadata})

// The projection

// What FH_PROJECTION takes, as designated initializers. Only `fold` is required.
#define FH_DEFINITION_(State, Data)                                                                \
    struct {                                                                                       \
        const char *const *streams, *const *categories, *const *results, *const *types;            \
        const char *const *index, *const *search;                                                  \
        bool single_key, in_time_order, outputs;                                                   \
        void (*keys)(const Data *data, const fh_event *event, fh_keys *keys);                      \
        void (*init)(State * state, fh_string key);                                                \
        void (*fold)(State * state, const Data *data, const fh_event *event, fh_context *context); \
    }

// A list of names for FH_PROJECTION.
#define FH_NAMES(...) ((const char *const[]){__VA_ARGS__, NULL})

// Exports the projection. With `void` for Data, the events' data is not read beforehand.
//
//     FH_PROJECTION(Account, Transaction, .categories = FH_NAMES("account"), .fold = fold);
#define FH_PROJECTION(State, Data, ...)                                             \
    static const union {                                                            \
        FH_DEFINITION_(State, Data) typed;                                          \
        fh_definition_ untyped;                                                     \
    } fh_declared_ = {.typed = {__VA_ARGS__}};                                      \
    const fh_projection_ FH_PROJECTION_ = {&fh_type_of_##State, &fh_type_of_##Data, \
                                           &fh_declared_.untyped}

// What the macros expand to

enum { FH_MOST_FIELDS_ = 256 };

typedef enum {
    FH_KIND_VOID_,
    FH_KIND_BOOL_,
    FH_KIND_INT_,
    FH_KIND_UINT_,
    FH_KIND_DOUBLE_,
    FH_KIND_STRING_, // From here on, a value may point to memory.
    FH_KIND_ID_,
    FH_KIND_STRUCT_,
    FH_KIND_LIST_,
    FH_KIND_OPTIONAL_,
} fh_kind_;

typedef struct {
    const char *name;
    size_t name_length;
    size_t offset;
    const struct fh_type_ *type;
} fh_field_;

typedef struct fh_type_ {
    fh_kind_ kind;
    size_t size;
    const struct fh_type_ *inner;
    // Ends with a field that has no name. It is a function because FIELD does not name its struct,
    // and only a block can give `offsetof` a fixed name for it.
    const fh_field_ *(*fields)(void);
} fh_type_;

typedef FH_DEFINITION_(void, void) fh_definition_;

typedef struct {
    const fh_type_ *state, *data;
    const fh_definition_ *definition;
} fh_projection_;

extern const fh_projection_ FH_PROJECTION_;
extern const fh_type_ fh_type_of_void, fh_type_of_bool, fh_type_of_int64_t, fh_type_of_uint64_t,
    fh_type_of_double, fh_type_of_fh_string, fh_type_of_fh_id;

#define FH_FUNCTION_ __attribute__((unused)) static inline
#define FH_FIRST_(first, ...) first
#define FH_SECOND_(first, second, ...) second
#define FH_JSON_NAME_(...) "" FH_SECOND_(__VA_ARGS__, #__VA_ARGS__, )
#define FH_MEMBER_(Type, ...) Type FH_FIRST_(__VA_ARGS__, );
#define FH_FIELD_(Type, ...)                                             \
    {FH_JSON_NAME_(__VA_ARGS__), sizeof(FH_JSON_NAME_(__VA_ARGS__)) - 1, \
     offsetof(fh_self_, FH_FIRST_(__VA_ARGS__, )), &fh_type_of_##Type},
#define FH_DEFINE_(Name, ...)                                   \
    FH_FUNCTION_ void Name##_copy(Name *to, const Name *from) { \
        fh_copy_(&fh_type_of_##Name, to, from);                 \
    }                                                           \
    FH_FUNCTION_ void Name##_clear(Name *value) {               \
        fh_clear_(&fh_type_of_##Name, value);                   \
    }                                                           \
    static const fh_type_ fh_type_of_##Name = {.size = sizeof(Name), __VA_ARGS__}
#define FH_TEXT_(text) _Generic((text), fh_string: fh_same_, default: fh_text)(text)

static inline fh_string fh_same_(fh_string string) {
    return string;
}

static inline bool fh_equals_(fh_string one, fh_string other) {
    return one.length == other.length && memcmp(one.text, other.text, other.length) == 0;
}

__attribute__((format(printf, 3, 4))) _Noreturn void fh_fail_(const char *file, int line,
                                                              const char *format, ...);
void fh_splice_(fh_string *string, size_t kept, fh_string text);
void fh_copy_(const fh_type_ *type, void *to, const void *from);
void fh_clear_(const fh_type_ *type, void *value);
void *fh_push_(const fh_type_ *item, void *list);
void fh_remove_item_(const fh_type_ *item, void *list, size_t index);
const void *fh_data_(const fh_type_ *type, const fh_event *event);
const void *fh_metadata_(const fh_type_ *type, const fh_event *event);
void fh_add_path_(fh_keys *keys, const fh_string *segments, size_t count);
void fh_link_(fh_context *context, fh_string stream);
void fh_emit_(fh_context *context, fh_string stream, fh_string type, const fh_type_ *data_type,
              const void *data, const fh_type_ *metadata_type, const void *metadata);

#endif
