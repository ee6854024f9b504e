// Runs the projection's own functions, for both interfaces.

#include "fh_internal.h"

struct fh_keys {
    fh_buffer *out;
    uint32_t count;
};

struct fh_context {
    const fh_slot *slot;
    fh_outputs *outputs;
    bool removed;
};

static const void *read_part(const fh_event *event, const char *noun, fh_string json,
                             const fh_type_ *type) {
    void *value = fh_arena_take(&fh_scratch, type->size);
    fh_task task = {"read", event->type.text, noun};
    fh_read_json(&task, fh_bytes_of(json), type, value, &fh_scratch);
    return value;
}

const void *fh_data_(const fh_type_ *type, const fh_event *event) {
    return read_part(event, " event's data", event->data_, type);
}

const void *fh_metadata_(const fh_type_ *type, const fh_event *event) {
    if (event->metadata_.length == 0) {
        return NULL;
    }
    return read_part(event, " event's metadata", event->metadata_, type);
}

void fh_add_path_(fh_keys *keys, const fh_string *segments, size_t count) {
    fh_buffer *out = keys->out;
    size_t start = fh_start_field(out);
    for (size_t i = 0; i < count; i++) {
        if (i > 0) {
            fh_put_char(out, '/');
        }
        fh_put(out, segments[i].text, segments[i].length);
    }
    if (!fh_is_utf8((fh_bytes){out->start + start, out->length - start})) {
        fh_fault("a key is not UTF-8");
    }
    fh_end_field(out, start);
    keys->count++;
}

uint32_t fh_find_keys(const fh_event *event, const void *data, fh_buffer *out) {
    if (!FH_PROJECTION_.definition->keys) {
        fh_fault("this projection does not compute its keys");
    }
    fh_keys keys = {out, 0};
    FH_PROJECTION_.definition->keys(data, event, &keys);
    return keys.count;
}

fh_string fh_key(const fh_context *context) {
    return context->slot->key;
}

void fh_remove(fh_context *context) {
    context->removed = true;
}

static fh_bytes keep_name(fh_context *context, const char *what, fh_string name) {
    if (!fh_is_utf8(fh_bytes_of(name))) {
        fh_fault("an output's %s is not UTF-8", what);
    }
    return (fh_bytes){fh_arena_copy(&context->outputs->arena, fh_bytes_of(name)), name.length};
}

static fh_bytes keep_json(fh_context *context, const fh_task *task, const fh_type_ *type,
                          const void *value) {
    if (!value && type->kind != FH_KIND_VOID_) {
        fh_fault_at(task, NULL, "is a null pointer");
    }
    fh_buffer json = {0};
    fh_write_json(task, &json, type, value);
    fh_bytes kept = {json.start, json.length};
    kept.start = fh_arena_copy(&context->outputs->arena, kept);
    fh_release(&json);
    return kept;
}

static void add_output(fh_context *context, const fh_output *output) {
    if (!FH_PROJECTION_.definition->outputs) {
        fh_fault("to emit or link, give FH_PROJECTION `.outputs = true`");
    }
    fh_put(&context->outputs->list, output, sizeof *output);
}

void fh_link_(fh_context *context, fh_string stream) {
    fh_output link = {.is_link = true, .stream = keep_name(context, "stream", stream)};
    add_output(context, &link);
}

void fh_emit_(fh_context *context, fh_string stream, fh_string type, const fh_type_ *data_type,
              const void *data, const fh_type_ *metadata_type, const void *metadata) {
    fh_output emit = {.stream = keep_name(context, "stream", stream)};
    emit.type = keep_name(context, "type", type);
    fh_task task = {"emit", emit.type.start, " event's data"};
    emit.data = keep_json(context, &task, data_type, data);
    if (metadata) {
        task.noun = " event's metadata";
        emit.metadata = (fh_maybe_bytes){true, keep_json(context, &task, metadata_type, metadata)};
    }
    add_output(context, &emit);
}

void fh_load(fh_slot *slot, fh_string key, fh_bytes json) {
    *(fh_buffer *)&slot->key = (fh_buffer){(char *)key.text, key.length, 0};
    slot->has_state = json.length > 0;
    if (slot->has_state) {
        fh_read_json(&(fh_task){"load", "", "state"}, json, FH_PROJECTION_.state, slot->state,
                     NULL);
    }
}

void fh_save(const fh_slot *slot, fh_buffer *out) {
    if (slot->has_state) {
        fh_write_json(&(fh_task){"save", "", "state"}, out, FH_PROJECTION_.state, slot->state);
    }
}

void fh_step(fh_slot *slot, const fh_event *event, const void *data, fh_outputs *outputs) {
    const fh_definition_ *definition = FH_PROJECTION_.definition;
    if (!slot->has_state) {
        fh_init(FH_PROJECTION_.state, slot->state);
        if (definition->init) {
            definition->init(slot->state, slot->key);
        }
    }
    fh_context context = {slot, outputs, false};
    definition->fold(slot->state, data, event, &context);
    slot->has_state = !context.removed;
    if (context.removed) {
        fh_free(FH_PROJECTION_.state, slot->state);
    }
}
