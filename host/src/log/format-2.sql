-- Counts the changes that can outdate results without moving the log's end.
ALTER TABLE identity ADD COLUMN epoch INTEGER NOT NULL DEFAULT 0;

-- A row for each link event. `target` is the position of the event at the end of its chain of links, and
-- `arrival` the latest position in that chain. `arrival` is null while the link waits, and 0 once it is dead.
CREATE TABLE links (
    position INTEGER PRIMARY KEY,
    stream TEXT NOT NULL,
    revision INTEGER NOT NULL,
    to_stream TEXT NOT NULL,
    to_revision INTEGER NOT NULL,
    target INTEGER,
    arrival INTEGER
);
CREATE INDEX links_by_aim ON links (to_stream, to_revision);
CREATE INDEX early_links ON links (arrival, position, stream, revision, target) WHERE arrival > position;
CREATE INDEX waiting_links ON links (position) WHERE arrival IS NULL;

-- A deleted event leaves an empty line in its block and a gap in the stream index, where a row with a count of 0
-- holds a stream's next revision. Here, the stream lost events of a type, or links if that is null, and the
-- first of them had arrived at `position`.
CREATE TABLE deletions (id INTEGER PRIMARY KEY, stream TEXT NOT NULL, type TEXT, position INTEGER NOT NULL);

-- The streams that a live or candidate version links or emits into.
CREATE TABLE claims (
    stream TEXT NOT NULL,
    version INTEGER NOT NULL REFERENCES versions ON DELETE CASCADE,
    links INTEGER NOT NULL,
    PRIMARY KEY (stream, version)
) WITHOUT ROWID;

-- The categories and types of a version's outputs. The type of a link is `$>`.
CREATE TABLE output_kinds (
    version INTEGER NOT NULL REFERENCES versions ON DELETE CASCADE,
    category TEXT NOT NULL,
    type TEXT NOT NULL,
    PRIMARY KEY (version, category, type)
) WITHOUT ROWID;
CREATE INDEX output_types ON output_kinds (version, type);

-- These three go by name, and so outlast versions and `remove`.

-- The projection that has emitted a stream's events.
CREATE TABLE emitters (stream TEXT PRIMARY KEY, projection TEXT NOT NULL) WITHOUT ROWID;

-- The stretches of the log that a projection has emitted.
CREATE TABLE emitted (
    projection TEXT NOT NULL,
    last INTEGER NOT NULL,
    first INTEGER NOT NULL,
    PRIMARY KEY (projection, last)
) WITHOUT ROWID;

-- No input up to `position` emits again. `source` is a projection whose links were input, '' for the log,
-- or '*' for any.
CREATE TABLE handled (
    projection TEXT NOT NULL,
    source TEXT NOT NULL,
    position INTEGER NOT NULL,
    PRIMARY KEY (projection, source)
) WITHOUT ROWID;

-- How a version was deployed, as JSON.
ALTER TABLE versions ADD COLUMN terms TEXT NOT NULL DEFAULT '{}';

CREATE TABLE paused (projection TEXT PRIMARY KEY) WITHOUT ROWID;
