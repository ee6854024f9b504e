-- All of these are empty on one machine.

-- How far the file has got in JetStream's order, as JSON.
CREATE TABLE place (one INTEGER PRIMARY KEY, place TEXT NOT NULL);

-- The cluster's tenants. `id` names a tenant's streams, and is never used twice.
CREATE TABLE members (name TEXT PRIMARY KEY, id TEXT NOT NULL) WITHOUT ROWID;

-- Tenants that are gone, and whether their streams are too.
CREATE TABLE removed (id TEXT PRIMARY KEY, is_swept INTEGER NOT NULL) WITHOUT ROWID;

-- This node's own: the tokens that it had as one machine, until the cluster has them.
CREATE TABLE brought (hash TEXT PRIMARY KEY, tenant TEXT, scopes TEXT NOT NULL, created TEXT NOT NULL) WITHOUT ROWID;
