"""Which measurements move together: pCluster on the sequences-by-items matrix of latest values."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from streamclust.columns.batch import SequenceBatch
from streamclust.columns.ragged import row_numbers
from streamclust.columns.texts import Texts
from streamclust.settings import Settings


@dataclass(frozen=True)
class Cohort:
    """Items whose values keep their differences across some of the sequences."""

    items: tuple[str, ...]
    sequences: int
    measured: int  # the sequences of the sample that have a value for every one of the items


def find_cohorts(
    sample: SequenceBatch, settings: Settings, spelt: Callable[[Texts], list[str]] = Texts.to_list
) -> tuple[Cohort, ...]:
    from streamclust.tabular.pcluster.cohorts import SEARCHED_COLUMNS, cohorts_as_set

    if sample.values is None:
        return ()
    measured = np.flatnonzero(np.isfinite(sample.values))
    rows, numbers = row_numbers(sample.sequences.starts)[measured], sample.sequences.items[measured]
    counts = np.bincount(np.unique(rows * sample.alphabet + numbers) % sample.alphabet)
    searched = np.argsort(-counts, kind="stable")[: min(np.count_nonzero(counts), SEARCHED_COLUMNS)]
    items, places = spelt(sample.names.take(searched)), np.full(sample.alphabet, -1)
    places[searched] = np.arange(len(items))
    matrix = np.full((sample.size, len(items) + 1), np.nan)  # other items land in the last column
    matrix[rows, places[numbers]] = sample.values[measured]  # of repeats, the latest stays
    matrix = matrix[:, :-1].copy()
    return tuple(
        Cohort(
            tuple(sorted(items[column] for column in columns)),
            len(rows),
            int(np.isfinite(matrix[:, columns]).all(axis=1).sum()),
        )
        for columns, rows in cohorts_as_set(matrix, settings)
        if len(np.unique(sample.owners[rows])) >= settings.min_keys
    )
