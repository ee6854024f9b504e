// The balance of each `account-...` stream.

#include "foldhost.h"

#define TRANSACTION(FIELD) FIELD(int64_t, amount_cents)
FH_STRUCT(Transaction, TRANSACTION);

#define ACCOUNT(FIELD) FIELD(int64_t, balance_cents)
FH_STRUCT(Account, ACCOUNT);

static void fold(Account *account, const void *data, const fh_event *event, fh_context *context) {
    if (fh_equals(event->type, "Credit")) {
        account->balance_cents += fh_data(Transaction, event)->amount_cents;
    } else if (fh_equals(event->type, "Debit")) {
        account->balance_cents -= fh_data(Transaction, event)->amount_cents;
    } else {
        fh_remove(context);
    }
}

FH_PROJECTION(Account, void, .categories = FH_NAMES("account"),
              .types = FH_NAMES("Credit", "Debit", "Closed"), .fold = fold);
