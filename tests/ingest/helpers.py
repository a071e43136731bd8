"""Reading files and messages into plain lists."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import orjson

from streamclust.backfill.linking import linked_whole
from streamclust.columns.events import Events
from streamclust.columns.versions import COUNTS, KIND
from streamclust.ingest.files.source import FileSource
from streamclust.ingest.messages import MessageReader
from streamclust.ingest.records import Ledger
from streamclust.sequencing import cutting
from streamclust.settings import Settings

SHAPES = Path(__file__).with_name("shapes")
EXPECTED = orjson.loads((SHAPES / "expected.json").read_bytes())
EXPECTED["snowplow_enriched.tsv"] = EXPECTED["snowplow_enriched.ndjson"]
# The expected sequences are whole, and have their URLs' ids in them.
_WEB = {"urls": "path", "gap": "none"}
SHAPE_SETTINGS = {
    "segment.ndjson": {"preset": "segment", **_WEB},
    "snowplow_enriched.ndjson": {"preset": "snowplow", **_WEB},
    "snowplow_enriched.tsv": {"preset": "snowplow", **_WEB},
    "ga4_bigquery.ndjson": {"preset": "ga4"},
    "debezium.ndjson": {
        "preset": "debezium",
        "key": "after.encounter_id",
        "item": "after.movement",
        "time": "after.occurred_at or source.ts_ms",
    },
    "fhir_r4_mixed.ndjson": {"preset": "fhir"},
    "pm4py_log.csv": {"preset": "xes"},
    "omop_procedure_occurrence.csv": {"preset": "omop"},
    "access_combined.log": {"preset": "access-log", **_WEB},
}
STAMP = 1_800_000_000_000


class Message(NamedTuple):
    value: bytes | None
    offset: int
    timestamp: int | None = STAMP
    headers: tuple = ()


def flags_for(settings):
    return [word for name, value in settings.items() for word in (f"--{name}", value)]


def only_events(rows):
    """Without the records that travel only in case they retract one."""
    return rows.filtered(rows.versions[KIND] & COUNTS > 0) if rows.versions else rows


def read_files(*paths, rows=only_events, **settings):
    source = FileSource(list(paths), Settings(**settings))
    return rows(Events.join(list(source.events()))), source


def read_messages(bodies, rows=only_events, **settings):
    bodies = [orjson.dumps(body) if isinstance(body, dict) else body for body in bodies]
    reader, ledger = MessageReader(Settings(**settings)), Ledger()
    messages = [Message(body, row) for row, body in enumerate(bodies)]
    reader.prepare_for(messages)
    events = reader.events(messages, ledger)
    return rows(events), ledger, reader


def sequences(events):
    settings = Settings(
        ties="rows", person="any", follow_logins="1d" if has_devices(events) else None
    )
    batch = cutting.cut([linked_whole([events], settings)], settings).batch
    return dict(zip(batch.keys.to_list(), batch.to_lists(), strict=True))


def has_devices(events):
    return {"role", "person"} <= {*(events.details or ())}


def pairs(events):
    return list(zip(events.keys.to_list(), events.items.to_list(), strict=True))


def iso(times):
    return np.datetime_as_string(times.view("datetime64[us]"), timezone="UTC").tolist()
