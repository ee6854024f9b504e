// Does what each event's `do` says, so that one suite can check every SDK.

#include <assert.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "foldhost.h"

FH_LIST(Names, fh_string);
FH_OPTIONAL(MaybeNames, Names);
FH_OPTIONAL(MaybeText, fh_string);
FH_OPTIONAL(MaybeInteger, int64_t);

#define COMMAND(FIELD)             \
    FIELD(MaybeNames, keys)        \
    FIELD(MaybeText, action, "do") \
    FIELD(MaybeText, text)         \
    FIELD(MaybeInteger, big)       \
    FIELD(MaybeInteger, n)
FH_STRUCT(Command, COMMAND);

#define STATE(FIELD)       \
    FIELD(int64_t, count)  \
    FIELD(int64_t, sum)    \
    FIELD(fh_string, text) \
    FIELD(double, ratio)   \
    FIELD(fh_string, last)
FH_STRUCT(State, STATE);

#define AUTHOR(FIELD) FIELD(MaybeText, who)
FH_STRUCT(Author, AUTHOR);

#define SAID(FIELD)        \
    FIELD(fh_string, key)  \
    FIELD(fh_string, text) \
    FIELD(int64_t, big)
FH_STRUCT(Said, SAID);

#define COUNTED(FIELD) FIELD(int64_t, n)
FH_STRUCT(Counted, COUNTED);

#define BARE(FIELD) FIELD(fh_string, key)
FH_STRUCT(Bare, BARE);

static int64_t calls;
// Volatile, so that the compiler keeps the work that never ends.
static volatile bool forever = true;
static void *volatile hoard;

static void find_keys(const Command *command, const fh_event *event, fh_keys *keys) {
    if (fh_equals(command->action.value, "fail-keys")) {
        fh_fail("no keys: %s", command->text.value.text);
    }
    if (fh_equals(command->action.value, "many-keys")) {
        for (int64_t i = 0; i < command->n.value; i++) {
            fh_add_key(keys, fh_format("%" PRId64, i));
        }
        return;
    }
    for (size_t i = 0; i < command->keys.value.length; i++) {
        fh_add_key(keys, command->keys.value.items[i]);
    }
}

static void recurse(void) {
    if (forever) {
        recurse();
    }
    forever = true;
}

static void describe(fh_string *line, const fh_event *event) {
    const Author *author = fh_metadata(Author, event);
    fh_set(line, fh_format("%" PRIu64 "|%s|%" PRIu64 "|%s|%" PRId64 "|%s|", event->position,
                           event->stream.text, event->revision, event->type.text, event->time,
                           event->id.text));
    if (author) {
        fh_append(line, author->who.value);
    }
    fh_append(line, fh_format("|%s|", event->via.stream.text));
    if (event->via.stream.length > 0) {
        fh_append(line, fh_format("%" PRIu64, event->via.revision));
    }
}

static void write_outputs(const Command *command, fh_context *context) {
    Said said = {fh_key(context), command->text.value, command->big.value};
    Counted counted = {command->n.value};
    fh_emit_with_metadata(context, "out", "Said", Said, &said, Counted, &counted);
    fh_link(context, "seen");
    fh_emit(context, "out", "Bare", Bare, &(Bare){fh_key(context)});
}

static void act(State *state, const Command *command, const fh_event *event, fh_context *context) {
    fh_string action = command->action.value;
    fh_string text = command->text.value;
    if (fh_equals(action, "error")) {
        fh_fail("cannot fold: %s", text.text);
    } else if (fh_equals(action, "crash")) {
        assert(calls == 0 && "crashed");
    } else if (fh_equals(action, "loop")) {
        while (forever) {
        }
    } else if (fh_equals(action, "hog")) {
        while (forever) {
            hoard = malloc(1 << 20);
        }
    } else if (fh_equals(action, "recurse")) {
        recurse();
    } else if (fh_equals(action, "nan")) {
        state->ratio = NAN;
    } else if (fh_equals(action, "print")) {
        fwrite(text.text, 1, text.length, stdout);
        putchar('\n');
    } else if (fh_equals(action, "calls")) {
        fh_set(&state->last, fh_format("%" PRId64, calls));
    } else if (fh_equals(action, "describe")) {
        describe(&state->last, event);
    } else if (fh_equals(action, "outputs")) {
        write_outputs(command, context);
    } else if (fh_equals(action, "many-links")) {
        for (int64_t i = 0; i < command->n.value; i++) {
            fh_link(context, "seen");
        }
    }
}

static void fold(State *state, const Command *command, const fh_event *event, fh_context *context) {
    calls++;
    if (fh_equals(command->action.value, "remove")) {
        fh_remove(context);
        return;
    }
    act(state, command, event, context);
    state->count++;
    state->sum += command->big.value;
    if (command->text.value.length > 0) {
        fh_set(&state->text, command->text.value);
    }
    state->ratio += 0.1 / (double)state->count;
    if (fh_equals(command->action.value, "grow")) {
        fh_string block =
            fh_text("xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx");
        fh_set(&state->text, "");
        for (int64_t left = command->n.value; left > 0; left -= (int64_t)block.length) {
            fh_append(&state->text,
                      left < (int64_t)block.length ? fh_slice(block, 0, (size_t)left) : block);
        }
    }
}

FH_PROJECTION(State, Command, .streams = FH_NAMES("solo"), .categories = FH_NAMES("c"),
              .types = FH_NAMES("Do", "Other"), .outputs = true, .index = FH_NAMES("count"),
              .search = FH_NAMES("text"), .keys = find_keys, .fold = fold);
