"""Why a file lacks a field that is needed, and what to do about it."""

import re

from streamclust.errors import StreamclustError
from streamclust.ingest.files.binding import ROLES, BoundFile
from streamclust.ingest.files.choosing import usual_columns
from streamclust.ingest.files.content import reading
from streamclust.ingest.files.table import find_field
from streamclust.ingest.mapping import Mapping
from streamclust.ingest.records import listed
from streamclust.settings import Settings, flag_for
from streamclust.settings.loading import PRESETS

_FEWEST_STEPS = 3
_DATE = re.compile(r"\d+[-/.]\w+[-/.]\d+|\d{9}")


def lacking(file: BoundFile, setting: str, text: str, settings: Settings) -> StreamclustError:
    path, fields, flag = file.table.path, file.fields, flag_for(setting)
    lacks = f"{path} has no column {text!r}"
    if setting in ROLES and not settings.given(setting):
        if not settings.preset and (preset := fitting_preset(fields)):
            return StreamclustError(
                f"{lacks}, and has the fields that --preset {preset} reads: give that, or {flag}; "
                f"found {listed(fields)}"
            )
        if len(rivals := usual_columns(setting, fields)) > 1:
            return StreamclustError(
                f"in {path}, {'both' if len(rivals) == 2 else 'each of'} "
                f"{' and '.join(map(repr, rivals))} could be the {setting}: choose with {flag}"
            )
    message = f"{lacks} (set {flag}); found {listed(fields)}"
    if setting in ("key", "item") and not (settings.given("item") or file.table.sampled):
        if any(map(_DATE.match, fields)):
            message += ". If the first row is no header, add one"
        if _looks_wide(file):
            message += (
                ". A row must be one event; if each is a sequence, with a column for each step, "
                "set --format wide"
            )
    return StreamclustError(message)


def fitting_preset(fields: list[str]) -> str | None:
    """One whose key, item and time are all there. Usual names are read without one."""
    for name in sorted(path.stem for path in PRESETS.glob("*.toml")):
        mapping = Mapping(Settings(preset=name))
        known = {field for field in mapping.fields if find_field(field, fields)}
        needs = [need for role, _, need in mapping.needs if role in ROLES]
        if name != "xes" and all(need.answerable(known) for need in needs):
            return name
    return "debezium" if {"after", "op"} <= {f.removeprefix("payload.") for f in fields} else None


def _looks_wide(file: BoundFile) -> bool:
    """Its first column never repeats, and the last ones share their values."""
    fields = list(dict.fromkeys(file.table.fields))
    if len(fields) < _FEWEST_STEPS or "item" in file.chosen:
        return False
    with reading(file.table.path):
        block = next(file.table.read([fields[0], *fields[-2:]]), None)
    if block is None:
        return False
    first, before, last = (set(column.to_pylist()) for column in block.columns.columns)
    return len(first) == len(block.flaws) or bool(before & last - {""})
