-- Projections' names start with a letter or digit, so their views never meet these tables.

-- The identity of the log that these results were folded from.
CREATE TABLE _identity (log TEXT NOT NULL);

-- One folding of one version. It owns the tables _states_ID, _inputs_ID and _states_ID_search.
CREATE TABLE _builds (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL,
    version INTEGER NOT NULL,
    module TEXT NOT NULL,
    -- What it indexes and searches, as JSON.
    fields TEXT NOT NULL,
    serving INTEGER NOT NULL DEFAULT FALSE,
    -- The checkpoint, and how many events up to it were skipped.
    position INTEGER NOT NULL DEFAULT 0,
    skipped INTEGER NOT NULL DEFAULT 0,
    -- The fault, with what decides whether to try again, as JSON.
    halt TEXT
);

CREATE TABLE _output (build INTEGER PRIMARY KEY, text TEXT NOT NULL);

CREATE VIEW _checkpoints AS
SELECT name AS projection, position, json_extract(halt, '$.fault') AS fault FROM _builds WHERE serving;
