"""Folds phone usage in Bytewax, which keeps its states in SQLite. Only the run is timed."""

import json
import pickle
import sqlite3
import sys
import tempfile
import time
from datetime import timedelta
from pathlib import Path
from typing import Any

import bytewax.operators as op
import orjson
from bytewax.connectors.files import FileSource
from bytewax.dataflow import Dataflow
from bytewax.recovery import RecoveryConfig, init_db_dir
from bytewax.testing import TestingSink, run_main

Json = dict[str, Any]


def keyed(lines: list[str]) -> list[tuple[str, Json]]:
    events = map(orjson.loads, lines)
    return [(f"customers/{it['data']['from']}/{it['data']['at'][:7]}", it) for it in events]


def fold(bill: Json | None, event: Json) -> tuple[Json, tuple[()]]:
    if bill is None:
        bill = {"name": "", "sms": 0, "mms": 0, "call_seconds": 0, "total_cents": 0}
    kind, usage = event["type"], event["data"]
    bill["name"] = usage["name"]
    if kind == "Sms":
        bill["sms"] += 1
    elif kind == "Mms":
        bill["mms"] += 1
    else:
        bill["call_seconds"] += usage["seconds"]
    bill["total_cents"] += usage["cents"]
    return bill, ()


flow = Dataflow("usage")
events = op.flat_map_batch("key", op.input("read", flow, FileSource(sys.argv[1])), keyed)
op.output("nothing", op.stateful_flat_map("fold", events, fold), TestingSink([]))
with tempfile.TemporaryDirectory(dir=Path(sys.argv[1]).parent) as name:
    folder = Path(name)
    init_db_dir(folder, 1)
    started = time.perf_counter()
    run_main(flow, epoch_interval=timedelta(seconds=10), recovery_config=RecoveryConfig(folder))
    seconds = time.perf_counter() - started
    saved = sqlite3.connect(next(folder.glob("*.sqlite3"))).execute(
        "SELECT ser_change, max(snap_epoch) FROM snaps "
        "WHERE step_id LIKE 'usage.fold%' GROUP BY state_key"
    )
    cents = [pickle.loads(state)["total_cents"] for state, _ in saved]
print(json.dumps({"seconds": seconds, "keys": len(cents), "total_cents": sum(cents)}))
