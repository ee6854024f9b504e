// The results of `diary`, grouped by their sign.

#include "foldhost.h"

#define DIARY(FIELD) FIELD(int64_t, cents)
FH_STRUCT(Diary, DIARY);

#define GROUP(FIELD)         \
    FIELD(int64_t, accounts) \
    FIELD(int64_t, cents)
FH_STRUCT(Group, GROUP);

static void find_keys(const Diary *diary, const fh_event *event, fh_keys *keys) {
    fh_add_key(keys, diary->cents < 0 ? "debt" : "credit");
}

static void fold(Group *group, const Diary *diary, const fh_event *event, fh_context *context) {
    group->accounts++;
    group->cents += diary->cents;
}

FH_PROJECTION(Group, Diary, .results = FH_NAMES("diary"), .keys = find_keys, .fold = fold);
