"""What format 1 stored, as the parts that restore themselves expect it today.

A migration takes the header, and the arrays nested by their paths.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import orjson

from streamclust.columns.batch import GAP, OPEN, SequenceBatch
from streamclust.columns.events import SECOND
from streamclust.columns.ragged import row_numbers
from streamclust.columns.sequences import Sequences
from streamclust.columns.stored import Stored
from streamclust.columns.texts import Texts, Vocabulary
from streamclust.engine.storage.format1_checks import check_model
from streamclust.sequencing.clock import new_sources
from streamclust.sequencing.crowd import new_crowd
from streamclust.settings.input import InputSettings

_SLOT_FIELDS = (
    "events",
    "closed_due",
    "closed_start",
    "ordinal",
    "late_until",
    "hold",
    "seen",
)
_LATER_SLOT_FIELDS = "ended", "told", "cluster", "score", "outlier", "model"
_IMPLIED = {"ties": "rows", "timing": False, "groups": None}
_FIT_FIELDS = "algorithm", "sample_size", "population"
_MODEL_FIELDS = "number", "recluster", "k", "descriptions", "cohorts", "drift"


def attribute_columns(objects: Texts, fields: list[str]) -> dict[str, Texts]:
    """An event's attributes were one JSON object of those that were not empty."""
    return _columns([orjson.loads(text or b"{}") for text in objects.to_bytes()], fields)


def _model(header: Stored, arrays: Stored) -> Stored:
    check_model(header["algorithm"], arrays)
    share, shares = (
        header["outlier_share"],
        {d["cluster"]: d["share"] for d in header["descriptions"]},
    )
    ids = {"ids": arrays["ids"], "next": header["next_id"], "lineage": header["lineage"]}
    fit: Stored = {name: header[name] for name in _FIT_FIELDS} | {
        "names": Texts(**arrays["items"]).save(),
        "clusterer": arrays["fit"],
        "digest": header["fit"],
        "baseline": arrays["baseline"],
        "outliers": {
            "poorest_fit": header["outlier_below"],
            "fit_share": share,
            "expected_share": share,
        },
        "item_labels": [],
        "shares": np.array([shares[id_] for id_ in arrays["ids"].tolist()], np.float64),
    }
    return {name: header[name] for name in _MODEL_FIELDS} | {
        "fit": fit,
        "identity": ids | {"dormant": [], "profiles": {}},
        "settings": _IMPLIED,
        "public_patterns": arrays["shown"],
        "forecast": arrays.get("forecast"),
        "prefixes": None,
        "catalogue": {"names": [], "moves": [], "parts": [], "edits": [], "news": 0},
        "min_keys": 5,  # it was not stored, and this was the default
        "counted_persons": False,
        "period": [],
    }


def implied_filters(settings: InputSettings, stored: Stored) -> Stored:
    """Its snapshots kept no filters, and Debezium's preset then let only new rows through."""
    if "keep_if" in stored or "op=r,c,u,d" not in settings.keep_if:
        return {}
    return {"keep_if": [each.replace("op=r,c,u,d", "op=r,c") for each in settings.keep_if]}


def _snapshot(header: Stored, arrays: Stored) -> Stored:
    names, window, waiting = Texts(**arrays["names"]), arrays["window"], arrays.get("waiting")
    valued = header["settings"]["value"] is not None
    closed = _batch(window, names, window["owners"], window["ends"], GAP, valued)
    if waiting:
        facts = waiting["facts"]
        batch = _batch(waiting, names, facts["owner"], facts["end"], GAP, valued)
        keys, positions = Texts(**waiting["keys"]), waiting["positions"]
        for name in facts.dtype.names:
            batch.facts[name] = facts[name]
        waiting = batch._replace(keys=keys, positions=positions).save()
    still_open = _open(arrays["open"], names, header["settings"]["attributes"])
    still_open |= {"late": header["late"], "clock": _clock(header, arrays)}
    return {
        "settings": header["settings"] | _IMPLIED,
        "sequencer": {"events": header["events"], "skipped": header["skipped"], "open": still_open},
        "closed": header["closed"],
        "window": {"sequences": closed.save(), "ends": window["ends"], "labels": window["labels"]},
        "waiting": waiting,
        "alarm": {},
        "digest": header["fit"],
        "stats": None,  # its supports included some open sequences, so they are counted again
    }


def _summary(header: Stored, arrays: Stored) -> Stored:
    draw = arrays["draw"]
    names, reasons = Texts(**draw["corpus"]["names"]), np.where(draw["closed"], GAP, OPEN)
    sample = _batch(draw["corpus"], names, draw["owners"], 0, reasons, valued=True)
    return {name: arrays[name] for name in ("keys", "sums", "sizes")} | {
        "progress": [header["progress"][n] for n in ("events", "closed", "open", "window")],
        "names": names.save(),
        "sample": sample.save(),
        "strange_to": None,
        "displays": [],
        "digest": header["fit"],
    }


def _clock(header: Stored, arrays: Stored) -> Stored:
    """No key vouches for its time, so if that was stuck in the future the next few undo it."""
    [old], reported = arrays["clock"], arrays.get("sources", np.zeros((0, 2), np.int64))
    state, sources = new_crowd(old["newest"]), new_sources(len(reported))
    state["silence"], state["elapsed"] = old["idle"], old["elapsed"] - old["idle"]
    state["leapt_at"] = state["elapsed"]
    sources["time"], sources["silence"] = reported.T
    return {"state": state.view(np.uint8), "sources": sources, "prepaid": 0}


def _open(arrays: Stored, texts: Texts, fields: list[str]) -> Stored:
    names = Vocabulary(texts)
    columns = {name: arrays[f"extra_{name}"] for name in ("ties", "ids", "values")}
    if len(numbers := arrays["extra_attributes"]):
        used, which = np.unique(numbers, return_inverse=True)
        for field, values in attribute_columns(texts.take(used), fields).items():
            columns[f"attributes.{field}"] = names.add(values)[which]
    columns = {name: column for name, column in columns.items() if len(column)}
    return {name: arrays[name] for name in ("items", "time_steps", "position_steps")} | {
        "names": names.texts.save(),
        "keys": {"data": arrays["keys"], "lengths": arrays["key_lengths"]},
        "slots": {name: arrays[f"slot_{name}"] for name in _SLOT_FIELDS}
        | dict.fromkeys(_LATER_SLOT_FIELDS, np.zeros(len(arrays["slot_seen"]), bool)),
        "column_names": list(columns),
        "columns": {str(number): column for number, column in enumerate(columns.values())},
    }


def _batch(
    arrays: Stored, names: Texts, owners: Any, ends: Any, reasons: Any, valued: bool
) -> SequenceBatch:
    """Only a duration was kept, and a JSON note with the attributes and each item's last value."""
    sequences, details = Sequences(**arrays["sequences"]), arrays["details"]
    batch, rows = SequenceBatch.of_items(sequences, names), row_numbers(sequences.starts)
    facts = batch.facts
    facts["owner"], facts["end"], facts["reason"] = owners, ends, reasons
    facts["start"] = facts["end"] - np.rint(details["durations"] * SECOND).astype(np.int64)
    times = facts["end"][rows]
    times[sequences.starts[:-1]] = facts["start"]
    notes = [orjson.loads(note or b"{}") for note in Texts(**details["notes"]).to_bytes()]
    attributes = [note.get("attributes", {}) for note in notes]
    fields = sorted({field for each in attributes for field in each})
    batch = batch._replace(times=times, attributes=_columns(attributes, fields))
    if not valued:
        return batch
    places = zip(rows.tolist(), names.take(sequences.items).to_list(), strict=True)
    values = [notes[row].get("values", {}).get(item, np.nan) for row, item in places]
    return batch._replace(values=np.array(values, np.float64))


def _columns(objects: list[dict[str, str]], fields: list[str]) -> dict[str, Texts]:
    return {field: Texts.of(each.get(field, "") for each in objects) for field in fields}


MIGRATIONS: dict[str, Callable[[Stored, Stored], Stored]] = {
    "model": _model,
    "snapshot": _snapshot,
    "summary": _summary,
    "clock": _clock,
}
