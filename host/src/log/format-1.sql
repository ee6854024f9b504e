CREATE TABLE identity (log TEXT NOT NULL);
INSERT INTO identity VALUES (lower(hex(randomblob(16))));

-- Only the limits that were set.
CREATE TABLE limits (name TEXT PRIMARY KEY, value INTEGER NOT NULL) WITHOUT ROWID;

-- A line for each of `count` positions from `first`. Its fields are separated by tabs:
-- stream, revision, type, time in microseconds, id, metadata, data.
CREATE TABLE blocks (first INTEGER PRIMARY KEY, count INTEGER NOT NULL, lines TEXT NOT NULL);

-- The positions of `count` consecutive revisions, as a list of varint differences.
CREATE TABLE stream_index (
    stream TEXT NOT NULL,
    first_revision INTEGER NOT NULL,
    count INTEGER NOT NULL,
    positions BLOB NOT NULL,
    PRIMARY KEY (stream, first_revision)
) WITHOUT ROWID;

-- Bit n is set if positions from segment * 4096 + n * 64, 64 of them, hold the category (0) or type (1).
CREATE TABLE tag_index (
    segment INTEGER NOT NULL,
    tag INTEGER NOT NULL,
    name TEXT NOT NULL,
    buckets INTEGER NOT NULL,
    PRIMARY KEY (segment, tag, name)
) WITHOUT ROWID;

CREATE TABLE ids (
    id TEXT NOT NULL,
    stream TEXT NOT NULL,
    position INTEGER NOT NULL,
    revision INTEGER NOT NULL,
    time INTEGER NOT NULL,
    digest BLOB NOT NULL,
    PRIMARY KEY (id, stream)
) WITHOUT ROWID;

CREATE TABLE imports (digest TEXT PRIMARY KEY, time INTEGER NOT NULL) WITHOUT ROWID;

CREATE TABLE modules (digest TEXT PRIMARY KEY, wasm BLOB NOT NULL);

-- The results file refers to `id`, so none is ever used twice.
CREATE TABLE versions (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL,
    number INTEGER NOT NULL,
    role TEXT NOT NULL,
    module TEXT NOT NULL REFERENCES modules,
    definition TEXT NOT NULL,
    UNIQUE (name, role)
);

CREATE TABLE skips (
    version INTEGER NOT NULL REFERENCES versions ON DELETE CASCADE,
    position INTEGER NOT NULL,
    PRIMARY KEY (version, position)
) WITHOUT ROWID;

-- SQL has no split, so each block is quoted as one JSON string and its separators are rewritten into
-- those of a JSON array. Escaped backslashes are respelled first, so that every \t and \n left is one.
CREATE VIEW events AS
SELECT
    CAST(blocks.first + line.key AS INTEGER) AS position,
    json_extract(line.value, '$[0]') AS stream,
    CAST(json_extract(line.value, '$[1]') AS INTEGER) AS revision,
    json_extract(line.value, '$[2]') AS type,
    strftime(
        '%Y-%m-%dT%H:%M:%S',
        (json_extract(line.value, '$[3]') + 62167219200000000) / 1000000 - 62167219200,
        'unixepoch'
    ) || printf('.%06dZ', (json_extract(line.value, '$[3]') + 62167219200000000) % 1000000) AS time,
    json_extract(line.value, '$[6]') AS data,
    nullif(json_extract(line.value, '$[4]'), '') AS id,
    nullif(json_extract(line.value, '$[5]'), '') AS metadata
FROM blocks, json_each(
    '[[' || replace(replace(replace(json_quote(blocks.lines),
        '\\', '\u005c'), '\t', '","'), '\n', '"],["') || ']]'
) AS line
WHERE json_array_length(line.value) > 1;
