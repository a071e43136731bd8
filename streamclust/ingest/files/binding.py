"""A file's columns, matched with the fields that the settings name."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from streamclust.columns.texts import Texts
from streamclust.errors import StreamclustError
from streamclust.ingest import columns
from streamclust.ingest.arrow import texts_from
from streamclust.ingest.decoders.nested import as_texts, values_at
from streamclust.ingest.files.choosing import choose
from streamclust.ingest.files.content import reading
from streamclust.ingest.files.finding import partition_values
from streamclust.ingest.files.table import Block, Table, find_field
from streamclust.ingest.mapping import Mapping
from streamclust.ingest.mapping.expressions import Expression, is_plain
from streamclust.ingest.records import Records
from streamclust.settings import Settings

ROLES = ("key", "item", "time")
# Its names are only the usual ones, and a log with others is still a log.
_OPEN_PRESET = "xes"


class _Column(NamedTuple):
    """Where a field's values are: in a column, or at a path within the JSON of its cells."""

    name: str
    path: str | None = None


class BoundFile:
    """An open file, and which of its columns answers each field that the mapping needs."""

    def __init__(self, table: Table, mapping: Mapping, settings: Settings) -> None:
        self.table, self._settings = table, settings
        own = table.fields
        self.partition = {n: v for n, v in partition_values(table.path).items() if n not in own}
        self.chosen: dict[str, str] = {}  # columns by role
        roles = {name: need for name, _, need in mapping.needs if name in ROLES}
        with reading(table.path):
            self._bind(mapping.fields, roles)
            # A table need not list all that it can read, such as the parts of HL7's fields.
            if table.sampled and not all(self.answers(need, blocks=1) for need in roles.values()):
                table.survey()
                self._bind(mapping.fields, roles)
        self.has_roles = all(map(self._has, roles.values()))
        time = mapping.time
        self.timed = bool(time and (self._has(time) or not self._may_choose("time")))
        if not self.timed:
            self._columns.pop(settings.time, None)
        for name in {column.name for column in self._columns.values()}:
            if table.fields.count(name) > 1:
                raise StreamclustError(f"{table.path} has more than one column named {name!r}")

    @property
    def fields(self) -> list[str]:
        return [*self.table.fields, *self.partition]

    @property
    def needed(self) -> list[str]:
        """The fields of the table that are read."""
        names = dict.fromkeys(column.name for column in self._columns.values())
        return [name for name in names if name not in self.partition] or self.table.fields[:1]

    def has_records(self) -> bool:
        return next(self.records(0), None) is not None

    def answers(self, need: Expression, blocks: int | None = None) -> bool:
        """A field that the first records lack may come later, so this looks before it says no."""
        if not self._has(need) and need.answerable(set(self._columns)):
            for records, _ in itertools.islice(self.records(0), blocks):
                self._known |= {f for f, texts in records.columns.items() if len(texts.data)}
                if self._has(need):
                    break
        return self._has(need)

    def records(self, first_position: int) -> Iterator[tuple[Records, Block]]:
        with reading(self.table.path):
            for block in self.table.read(self.needed):
                found = {field: self._texts(block, each) for field, each in self._columns.items()}
                positions = first_position + np.arange(len(block.flaws))
                yield Records(found, positions, block.flaws), block
                first_position += len(block.flaws)

    def _bind(self, fields: list[str], roles: dict[str, Expression]) -> None:
        found = {field: column for field in fields if (column := find_field(field, self.fields))}
        self._known = set(found)
        for role, need in roles.items():
            is_open = self._may_choose(role) and not self._has(need)
            if is_open and (column := choose(role, self.table, self.fields, self._settings)):
                self.chosen[role] = found[getattr(self._settings, role)] = column
                self._known = set(found)
        self._columns = {field: _Column(name) for field, name in found.items()}
        for field in fields:
            if field not in found and is_plain(field) and (column_ := self._unlisted(field)):
                self._columns[field] = column_

    def _unlisted(self, field: str) -> _Column | None:
        """Where a field could be that the table does not list."""
        if self.table.sampled:
            return _Column(field)
        steps = field.split(".")
        for depth in range(len(steps) - 1, 0, -1):
            if name := find_field(".".join(steps[:depth]), self.table.fields):
                parts = [each for each in self.table.fields if each.startswith(f"{name}.")]
                is_struct = parts and f"{name}.0" not in parts
                return None if is_struct else _Column(name, ".".join(steps[depth:]))
        return None

    def _texts(self, block: Block, column: _Column) -> Texts:
        if column.name in self.partition:
            return columns.repeated(self.partition[column.name], len(block.flaws))
        texts = texts_from(block.columns[column.name])
        if column.path is None:
            return texts
        cells, which = columns.distinct(texts)
        documents = [{"cell": cell} for cell in cells.to_list()]
        return as_texts(values_at(documents, f"cell.{column.path}")).take(which)

    def _has(self, need: Expression) -> bool:
        return need.answerable(self._known)

    def _may_choose(self, role: str) -> bool:
        settings = self._settings
        is_open = settings.preset == _OPEN_PRESET
        return not settings.given(role) or (
            is_open and settings.from_preset(role, getattr(settings, role))
        )
