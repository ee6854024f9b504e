// Every fault is a message on standard error and then a trap, since Wasm has no longjmp. Nothing
// needs cleaning up: the host drops the instance.

#include <stdarg.h>
#include <stdio.h>

#include "fh_internal.h"

// The host keeps the last 4 KiB, and the start of a message says the most.
enum { MESSAGE_BYTES = 3800, PATH_STEPS_SHOWN = 20 };

// So that what was printed before a trap is not lost.
__attribute__((constructor)) static void print_unbuffered(void) {
    setvbuf(stdout, NULL, _IONBF, 0);
}

void fh_fail_(const char *file, int line, const char *format, ...) {
    static char message[MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    if (file) {
        fprintf(stderr, "%s:%d: ", file, line);
    }
    fprintf(stderr, "%s\n", message);
    __builtin_trap();
}

static const char *spell(const fh_path *path, int steps) {
    if (!path) {
        return "";
    }
    if (steps == 0) {
        return "..";
    }
    const char *before = spell(path->parent, steps - 1);
    if (!path->field) {
        return fh_format("%s[%zu]", before, path->index).text;
    }
    return fh_format("%s%s%s", before, path->parent ? "." : "", path->field).text;
}

void fh_fault_at(const fh_task *task, const fh_path *path, const char *problem) {
    const char *part = path ? fh_format("`%s`", spell(path, PATH_STEPS_SHOWN)).text : "it";
    fh_fault("cannot %s the %s%s: %s %s", task->verb, task->name, task->noun, part, problem);
}

// Clang calls these when a check of -fsanitize fails, and ships no library of them for Wasm.

typedef struct {
    const char *file;
    int line;
} source_location;

#define HANDLER(check, message, ...)                                                        \
    _Noreturn void __ubsan_handle_##check##_abort(const source_location *at, __VA_ARGS__) { \
        fh_fail_(at->file, at->line, message);                                              \
    }
#define OPERAND(name) __attribute__((unused)) uintptr_t name

HANDLER(add_overflow, "signed integer overflow in an addition", OPERAND(left), OPERAND(right))
HANDLER(sub_overflow, "signed integer overflow in a subtraction", OPERAND(left), OPERAND(right))
HANDLER(mul_overflow, "signed integer overflow in a product", OPERAND(left), OPERAND(right))
HANDLER(negate_overflow, "signed integer overflow in a negation", OPERAND(value))
HANDLER(divrem_overflow, "division by zero, or overflow in one", OPERAND(left), OPERAND(right))
HANDLER(out_of_bounds, "array index out of bounds", OPERAND(index))
HANDLER(type_mismatch_v1, "use of a null pointer", OPERAND(pointer))
