// Checks the projection, and writes its definition as JSON.

#include "fh_internal.h"

// The types around the one being checked, which a recursive type meets again.
typedef struct enclosing {
    const struct enclosing *parent;
    const fh_type_ *type;
} enclosing;

static void check_type(const fh_task *task, const fh_type_ *type, const enclosing *around,
                       const fh_path *path) {
    for (const enclosing *outer = around; outer; outer = outer->parent) {
        if (outer->type == type) {
            return;
        }
    }
    enclosing here = {around, type};
    if (type->kind == FH_KIND_OPTIONAL_ && type->inner->kind == FH_KIND_OPTIONAL_) {
        fh_fault_at(task, path, "is optional twice over, and JSON has only one null");
    }
    if (type->inner) {
        check_type(task, type->inner, &here, path);
    }
    if (type->kind != FH_KIND_STRUCT_) {
        return;
    }
    for (const fh_field_ *field = type->fields(); field->name; field++) {
        fh_path place = {path, field->name, 0};
        for (const fh_field_ *later = field + 1; later->name; later++) {
            if (strcmp(field->name, later->name) == 0) {
                fh_fault_at(task, &place, "is the name of two fields");
            }
        }
        check_type(task, field->type, &here, &place);
    }
}

static void put_names(fh_buffer *out, const char *before, const char *const *names) {
    fh_put_text(out, before);
    fh_put_char(out, '[');
    for (size_t i = 0; names && names[i]; i++) {
        if (i > 0) {
            fh_put_char(out, ',');
        }
        fh_write_string(out, fh_bytes_of(fh_text(names[i])));
    }
    fh_put_char(out, ']');
}

void fh_describe(fh_buffer *out) {
    const fh_definition_ *definition = FH_PROJECTION_.definition;
    if (!definition->fold) {
        fh_fault("FH_PROJECTION needs `.fold`");
    }
    if (definition->keys && definition->single_key) {
        fh_fault("FH_PROJECTION takes `.keys` or `.single_key`, not both");
    }
    check_type(&(fh_task){"use", "", "state's type"}, FH_PROJECTION_.state, NULL, NULL);
    check_type(&(fh_task){"use", "", "data's type"}, FH_PROJECTION_.data, NULL, NULL);

    put_names(out, "{\"from\":{\"streams\":", definition->streams);
    put_names(out, ",\"categories\":", definition->categories);
    put_names(out, ",\"results\":", definition->results);
    put_names(out, ",\"types\":", definition->types);
    put_names(out, "},\"index\":", definition->index);
    put_names(out, ",\"search\":", definition->search);
    const char *fixed_key = definition->single_key ? "single" : "stream";
    fh_string rest = fh_format(",\"key\":\"%s\",\"order\":\"%s\",\"outputs\":%s}",
                               definition->keys ? "computed" : fixed_key,
                               definition->in_time_order ? "time" : "arrival",
                               definition->outputs ? "true" : "false");
    fh_put_text(out, rest.text);
}
