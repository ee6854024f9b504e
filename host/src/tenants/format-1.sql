-- Only a token's hash is kept. `tenant` is null for an admin's, and `scopes` is a JSON list.
CREATE TABLE tokens (hash TEXT PRIMARY KEY, tenant TEXT, scopes TEXT NOT NULL, created TEXT NOT NULL) WITHOUT ROWID;

-- Totals since the tenant was created.
CREATE TABLE usage (
    tenant TEXT PRIMARY KEY,
    cpu_micros INTEGER NOT NULL,
    byte_millis REAL NOT NULL,
    peak_bytes INTEGER NOT NULL
) WITHOUT ROWID;
