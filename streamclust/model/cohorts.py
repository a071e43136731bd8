"""Which measurements move together: pCluster on the sequences-by-items matrix of latest values."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from streamclust.model.sampling import Draw
from streamclust.settings import Settings


@dataclass(frozen=True)
class Cohort:
    items: tuple[str, ...]
    sequences: int
    measured: int  # the sequences of the sample that have a value for every one of the items


def find_cohorts(draw: Draw, settings: Settings) -> tuple[Cohort, ...]:
    from streamclust.tabular.pcluster.cohorts import SEARCHED_COLUMNS, cohorts_as_set

    values = draw.details.read("values")
    counts = Counter(item for each in values for item in each)
    items = sorted(sorted(counts), key=lambda item: -counts[item])[:SEARCHED_COLUMNS]
    matrix = np.array([[each.get(item, np.nan) for item in items] for each in values], float)
    return tuple(
        Cohort(
            tuple(sorted(items[column] for column in columns)),
            len(rows),
            int(np.isfinite(matrix[:, columns]).all(axis=1).sum()),
        )
        for columns, rows in cohorts_as_set(matrix, settings)
        if len(np.unique(draw.owners[rows])) >= settings.min_keys
    )
