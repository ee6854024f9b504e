-- How many of the log's deletions have left every file.
ALTER TABLE _identity ADD COLUMN erased INTEGER NOT NULL DEFAULT 0;
-- Above 0 if free space can hold rows that were not written over, as it could in format 1.
ALTER TABLE _identity ADD COLUMN leftovers INTEGER NOT NULL DEFAULT 0;
UPDATE _identity SET leftovers = 1;

-- How many of the log's deletions a build has been repaired for.
ALTER TABLE _builds ADD COLUMN deletions INTEGER NOT NULL DEFAULT 0;
-- How often its states have changed, and how often a repair has changed its links.
ALTER TABLE _builds ADD COLUMN commits INTEGER NOT NULL DEFAULT 0;
ALTER TABLE _builds ADD COLUMN relinks INTEGER NOT NULL DEFAULT 0;
-- The builds whose links or results it has read, as JSON. A build over results also owns the tables
-- _members_ID, _changes_ID and _dirty_ID, and triggers on the states that it reads.
ALTER TABLE _builds ADD COLUMN origins TEXT NOT NULL DEFAULT '[]';

-- A build's links into one stream, for the inputs that arrived in one segment of 4096 positions.
-- `buckets` has a bit for each 64 of those, and `links` packs each link's arrival, target and key.
CREATE TABLE _links (
    id INTEGER PRIMARY KEY,
    build INTEGER NOT NULL,
    segment INTEGER NOT NULL,
    stream TEXT NOT NULL,
    first_revision INTEGER NOT NULL,
    count INTEGER NOT NULL,
    buckets INTEGER NOT NULL,
    links BLOB NOT NULL,
    UNIQUE (build, segment, stream)
);
CREATE INDEX _links_by_stream ON _links (build, stream, first_revision);

-- Emitted events, from the commit of their states until they are in the log.
CREATE TABLE _emits (
    id INTEGER PRIMARY KEY,
    build INTEGER NOT NULL,
    arrival INTEGER NOT NULL,
    source TEXT NOT NULL,
    stream TEXT NOT NULL,
    type TEXT NOT NULL,
    time INTEGER NOT NULL,
    metadata TEXT NOT NULL,
    data TEXT NOT NULL
);
CREATE INDEX _emits_by_build ON _emits (build);

-- Set once the build has had a follower, and so owns the table _followed_ID. A new value resets its followers.
ALTER TABLE _builds ADD COLUMN followed INTEGER;
