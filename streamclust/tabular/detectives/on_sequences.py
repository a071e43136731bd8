"""The record algorithms on sequences, each a row of its attributes, length, duration and ends."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from streamclust.algorithms.protocol import LabelScores
from streamclust.columns.details import Details
from streamclust.columns.sequences import Sample, Sequences
from streamclust.columns.texts import UNKNOWN, Texts
from streamclust.kernels import Arrays, Float64s, Int32s
from streamclust.patterns.grams import Grams
from streamclust.patterns.protocol import Matched
from streamclust.patterns.rows import Rows
from streamclust.settings.tables import weights_in
from streamclust.tabular.detectives.detective import EX_DETECTIVE, MODEX, SEED_DETECTIVE, Detective
from streamclust.tabular.detectives.model import RecordClusters
from streamclust.tabular.detectives.typed import Cells, Schema, TypedTable

MOST_CLUSTERS = 8  # without a k: the papers' methods have no bound, and can give hundreds
ENDS = "first item", "last item"


@dataclass(frozen=True)
class _OnRecords:
    method: ClassVar[str]
    weight: Sequence[str] = ()
    distance_weight: Sequence[str] = ()
    min_cluster_size: int | None = None
    inner_k: int | None = None
    random_start: bool = False
    categorical: Sequence[str] = ()
    ignore: Sequence[str] = ()

    def fit(self, sample: Sample, k: int | None, seed: int, start: Int32s | None) -> "Seeds":
        assert sample.names
        rows = np.repeat(np.arange(sample.sequences.size), sample.weights)
        details = (sample.details or Details.blank(sample.sequences.size)).take(rows)
        fields = sorted({name for each in details.read("attributes") for name in each})
        cells = _cells(sample.sequences.take(rows), details, sample.names, fields)
        cells = {name: column for name, column in cells.items() if name not in self.ignore}
        detective = Detective(
            self.method,
            weights_in(list(self.weight)),
            weights_in(list(self.distance_weight)),
            self.min_cluster_size,
            self.inner_k,
            self.random_start,
            threads=1,
        )
        table = TypedTable.of(cells, categorical=[*self.categorical, *ENDS])
        fit = detective.fit(table, k or MOST_CLUSTERS, seed, None if start is None else start[rows])
        return Seeds(Grams.mine(sample), sample.names, fit.model)

    def from_arrays(self, arrays: Arrays) -> "Seeds":
        names = Texts(arrays["names"], arrays["name_starts"])
        return Seeds(Grams.from_arrays(arrays), names, RecordClusters.from_arrays(arrays))


class ExDetective(_OnRecords):
    method = EX_DETECTIVE


class ModEx(_OnRecords):
    method = MODEX


class SeedDetective(_OnRecords):
    method = SEED_DETECTIVE


@dataclass(frozen=True, eq=False)
class Seeds:
    patterns: Grams  # not clustered on, but tracked and used in descriptions
    names: Texts
    records: RecordClusters

    @property
    def k(self) -> int:
        return self.records.k

    @property
    def width(self) -> int:
        return self.records.width

    def assign(self, matched: Matched) -> LabelScores:
        return self.records.assign(self._table(matched))

    def vectors(self, matched: Matched) -> Rows:
        return self.records.vectors(self._table(matched))

    def recentred(self, sums: Float64s, sizes: Float64s, recent: Matched) -> Self:
        return dataclasses.replace(self, records=self.records.recentred(sums, sizes))

    def to_arrays(self) -> Arrays:
        names: Arrays = {"names": self.names.data, "name_starts": self.names.starts}
        return self.patterns.to_arrays() | self.records.to_arrays() | names

    def _table(self, matched: Matched) -> TypedTable:
        schema: Schema = self.records.schema
        details = matched.details or Details.blank(matched.sequences.size)
        return schema.encode(_cells(matched.sequences, details, self.names, schema.names))


def _cells(
    sequences: Sequences, details: Details, names: Texts, fields: list[str]
) -> dict[str, Cells]:
    attributes = details.read("attributes")
    own: dict[str, Cells] = {
        "length": sequences.lengths.astype(float),
        "duration": details.durations,
    }
    # UNKNOWN lands on the last entry of each of these.
    items, names = np.append(sequences.items, UNKNOWN), Texts.join([names, Texts.of([""])])
    for name, places in zip(ENDS, (sequences.starts[:-1], sequences.starts[1:] - 1), strict=True):
        own[name] = names.take(items[np.where(sequences.lengths > 0, places, UNKNOWN)])
    given = (field for field in fields if field not in own)
    return {field: Texts.of(each.get(field, "") for each in attributes) for field in given} | own
