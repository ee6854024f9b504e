// A phone bill for each customer and month, from the `sms`, `mms` and `call` streams.

#include "foldhost.h"

FH_OPTIONAL(Seconds, uint64_t);

#define USAGE(FIELD)        \
    FIELD(fh_id, from)      \
    FIELD(fh_string, name)  \
    FIELD(fh_string, at)    \
    FIELD(Seconds, seconds) \
    FIELD(int64_t, cents)
FH_STRUCT(Usage, USAGE);

#define BILL(FIELD)               \
    FIELD(fh_string, name)        \
    FIELD(fh_string, month)       \
    FIELD(uint64_t, sms)          \
    FIELD(uint64_t, mms)          \
    FIELD(uint64_t, call_seconds) \
    FIELD(int64_t, total_cents)
FH_STRUCT(Bill, BILL);

static fh_string month(const Usage *usage) {
    if (usage->at.length < strlen("yyyy-mm")) {
        fh_fail("`at` is not an RFC 3339 time");
    }
    return fh_slice(usage->at, 0, strlen("yyyy-mm"));
}

static void key_by_month(const Usage *usage, const fh_event *event, fh_keys *keys) {
    fh_add_path(keys, fh_text("customers"), usage->from, month(usage));
}

static void fold(Bill *bill, const Usage *usage, const fh_event *event, fh_context *context) {
    if (bill->month.length == 0) {
        fh_set(&bill->month, month(usage));
    }
    fh_set(&bill->name, usage->name);
    if (fh_equals(event->type, "Sms")) {
        bill->sms++;
    } else if (fh_equals(event->type, "Mms")) {
        bill->mms++;
    } else if (!usage->seconds.present) {
        fh_fail("a call needs `seconds`");
    } else if (usage->seconds.value > UINT64_MAX - bill->call_seconds) {
        fh_fail("`call_seconds` overflows"); // Only signed overflow is a fault by itself.
    } else {
        bill->call_seconds += usage->seconds.value;
    }
    bill->total_cents += usage->cents;
}

FH_PROJECTION(Bill, Usage, .categories = FH_NAMES("sms", "mms", "call"),
              .types = FH_NAMES("Sms", "Mms", "Call"), .keys = key_by_month, .fold = fold);
