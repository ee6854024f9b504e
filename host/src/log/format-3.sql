-- The CRC-32 of `first` and `count`, as 64-bit little-endian numbers, and of `lines`. It is null in a block
-- that was last written in an earlier format.
ALTER TABLE blocks ADD COLUMN sum INTEGER;

-- In a cluster, how far the file has got in JetStream's order, as JSON. It has no row on one machine.
CREATE TABLE place (one INTEGER PRIMARY KEY, place TEXT NOT NULL);
