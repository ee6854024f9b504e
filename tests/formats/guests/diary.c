// Each account's notes. `make` also builds it in arrival order, as an earlier version.

#include "foldhost.h"

#define ENTRY(FIELD)      \
    FIELD(int64_t, cents) \
    FIELD(fh_string, note)
FH_STRUCT(Entry, ENTRY);

static void fold(Entry *diary, const Entry *entry, const fh_event *event, fh_context *context) {
    if (entry->cents == 13) {
        fh_fail("unlucky");
    }
    diary->cents += entry->cents;
    fh_append(&diary->note, fh_format("%s ", entry->note.text));
}

FH_PROJECTION(Entry, Entry, .categories = FH_NAMES("account"), .in_time_order = true,
              .index = FH_NAMES("cents"), .search = FH_NAMES("note"), .fold = fold);
