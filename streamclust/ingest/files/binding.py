"""A file's columns, matched with the fields that the settings name."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from streamclust.errors import StreamclustError
from streamclust.ingest.arrow import texts_from
from streamclust.ingest.files.choosing import USUAL_NAMES, choose
from streamclust.ingest.files.formats import open_table, reading
from streamclust.ingest.files.table import find_field
from streamclust.ingest.mapping import Mapping
from streamclust.ingest.mapping.expressions import Expression, is_plain
from streamclust.ingest.records import Records, listed
from streamclust.settings import Settings, flag_for

ROLES = ("key", "item", "time")


class BoundFile:
    """An open file, and which of its columns answers each field that the mapping needs."""

    def __init__(self, path: Path, mapping: Mapping, settings: Settings, several: bool) -> None:
        self.table = table = open_table(path, settings, mapping.fields + USUAL_NAMES, several)
        found = {field: find_field(field, table.fields) for field in mapping.fields}
        self.chosen: dict[str, str] = {}  # columns by role
        for role in ROLES:
            field = getattr(settings, role)
            if not settings.given(role) and not found[field]:
                with reading(path):
                    found[field] = column = choose(role, table)
                self.chosen |= {role: column} if column else {}
        self._columns = {field: column for field, column in found.items() if column}
        known = set(self._columns)
        self.timed = bool(mapping.time and (settings.given("time") or settings.time in known))
        if table.sampled:
            self._columns = {f: f for f in found if is_plain(f)} | self._columns
        if not self.timed:
            self._columns.pop(settings.time, None)

        unseen = {}
        for name, text, expression in mapping.needs:
            # A preset names all that its feeds may have, and one file may rightly have none of it.
            spared = settings.from_preset(name, text) or (name == "time" and not self.timed)
            if not spared and not expression.answerable(known):
                unseen[name, text] = expression
        for name, text in self._never_found(unseen) if table.sampled else unseen:
            raise self.lacks(name, text)
        if not self._columns:
            raise self.lacks("key", settings.key)
        for column in self._columns.values():
            if table.fields.count(column) > 1:
                raise StreamclustError(f"{path} has more than one column named {column!r}")

    def records(self, first_position: int) -> Iterator[Records]:
        with reading(self.table.path):
            for batch, flaws in self.table.read(list(dict.fromkeys(self._columns.values()))):
                columns = {field: texts_from(batch[name]) for field, name in self._columns.items()}
                yield Records(columns, first_position + np.arange(len(flaws)), flaws)
                first_position += len(flaws)

    def lacks(self, setting: str, text: str) -> StreamclustError:
        return StreamclustError(
            f"{self.table.path} has no column {text!r} (set {flag_for(setting)}); "
            f"found {listed(self.table.fields)}"
        )

    def _never_found(self, unseen: dict[tuple[str, str], Expression]) -> Iterable[tuple[str, str]]:
        """A field that the first records lack may come later, so look before refusing."""
        known: set[str] = set()
        batches = self.records(0)
        while unseen and (records := next(batches, None)):
            known |= {field for field, texts in records.columns.items() if len(texts.data)}
            unseen = {need: each for need, each in unseen.items() if not each.answerable(known)}
        return unseen
