"""Groups phone usage in DuckDB, from a stored table into another. Only the query is timed."""

import json
import sys
import time
from pathlib import Path

import duckdb

LOAD = """
CREATE TABLE IF NOT EXISTS events AS SELECT stream, type, data::VARCHAR AS data
FROM read_ndjson(?, columns = {stream: 'VARCHAR', type: 'VARCHAR', data: 'JSON'})"""
GROUP = """
CREATE OR REPLACE TABLE bills AS
SELECT 'customers/' || d."from" || '/' || left(d."at", 7) AS key, any_value(d.name) AS name,
       count_if(type = 'Sms') AS sms, count_if(type = 'Mms') AS mms,
       sum(d.seconds) AS call_seconds, sum(d.cents) AS total_cents
FROM (SELECT type, from_json(data, ?) AS d FROM events) GROUP BY key"""
SHAPE = '{"from":"VARCHAR","name":"VARCHAR","at":"VARCHAR","seconds":"INT","cents":"INT"}'

file = Path(sys.argv[1]).with_suffix(".duckdb")
with duckdb.connect(file, config={"autoinstall_known_extensions": False}) as database:
    database.execute(LOAD, [sys.argv[1]]).execute("CHECKPOINT")
    started = time.perf_counter()
    database.execute(GROUP, [SHAPE])
    seconds = time.perf_counter() - started
    [(keys, cents)] = database.execute("SELECT count(*), sum(total_cents) FROM bills").fetchall()
print(json.dumps({"seconds": seconds, "keys": keys, "total_cents": cents}))
