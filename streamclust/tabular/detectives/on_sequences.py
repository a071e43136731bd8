"""The record algorithms on sequences, each a row of its attributes, length, duration and ends."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from typing import ClassVar, Self

import numpy as np

from streamclust.algorithms.protocol import LabelScores
from streamclust.columns.batch import SequenceBatch
from streamclust.columns.sequences import Sequences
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
    """A detective's parameters, as an algorithm for sequences."""

    name: ClassVar[str]
    columns: ClassVar[tuple[str, ...]] = "times", "attributes"

    weight: Sequence[str] = ()
    distance_weight: Sequence[str] = ()
    min_cluster_size: int | None = None
    inner_k: int | None = None
    random_start: bool = False
    categorical: Sequence[str] = ()
    ignore: Sequence[str] = ()

    def fit(self, sample: SequenceBatch, k: int | None, seed: int, start: Int32s | None) -> "Seeds":
        rows = np.repeat(np.arange(sample.sequences.size), sample.weights)
        fields = sorted(
            name for name, texts in (sample.attributes or {}).items() if len(texts.data)
        )
        cells = _cells(sample.take(rows), sample.names, fields)
        cells = {name: column for name, column in cells.items() if name not in self.ignore}
        detective = Detective(
            self.name,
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
    """Ex-Detective on sequences."""

    name = EX_DETECTIVE


class ModEx(_OnRecords):
    """ModEx on sequences."""

    name = MODEX


class SeedDetective(_OnRecords):
    """Seed-Detective on sequences."""

    name = SEED_DETECTIVE


@dataclass(frozen=True, eq=False)
class Seeds:
    """The fitted clusters: a seed record for each."""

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
        return self.records.assign(self.table(matched.batch))

    def vectors(self, matched: Matched) -> Rows:
        return self.records.vectors(self.table(matched.batch))

    def recentred(self, sums: Float64s, sizes: Float64s, recent: Matched) -> Self:
        return dataclasses.replace(self, records=self.records.recentred(sums, sizes))

    def to_arrays(self) -> Arrays:
        names: Arrays = {"names": self.names.data, "name_starts": self.names.starts}
        return self.patterns.to_arrays() | self.records.to_arrays() | names

    def table(self, batch: SequenceBatch) -> TypedTable:
        schema: Schema = self.records.schema
        return schema.encode(_cells(batch, self.names, schema.names))


def _cells(batch: SequenceBatch, names: Texts, fields: list[str]) -> dict[str, Cells]:
    sequences = batch.sequences
    own: dict[str, Cells] = {
        "length": sequences.lengths.astype(float),
        "duration": batch.durations,
    }
    # UNKNOWN lands on the last entry of each of these, and an empty sequence on the last step.
    names, bounds = Texts.join([names, Texts.of([""])]), batch.step_starts
    steps = Sequences(
        np.append(sequences.items, np.int32(UNKNOWN)), np.append(bounds, bounds[-1] + 1)
    )
    firsts = np.searchsorted(bounds, sequences.starts)
    for name, places in zip(ENDS, (firsts[:-1], firsts[1:] - 1), strict=True):
        own[name] = _step_names(
            steps.take(np.where(sequences.lengths > 0, places, steps.size - 1)), names
        )
    given = (field for field in fields if field not in own)
    return {field: batch.attribute(field) for field in given} | own


def _step_names(steps: Sequences, names: Texts) -> Texts:
    if len(steps.items) == steps.size:
        return names.take(steps.items)
    different, which = steps.distinct()
    words = iter(names.take(different.items).to_list())
    return Texts.of(" + ".join(islice(words, size)) for size in different.lengths).take(which)
