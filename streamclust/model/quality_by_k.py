"""How good the clusters of a sample are for each of several k."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from streamclust.algorithms.bottleneck.consensus import agreement
from streamclust.algorithms.protocol import Algorithm
from streamclust.columns.batch import SequenceBatch
from streamclust.columns.ragged import distinct, row_numbers
from streamclust.kernels import Int32s
from streamclust.model.fitting import cluster


class Quality(NamedTuple):
    """Of the clusters that asking for one k gives."""

    k: int
    explained: float  # the share of the variance in which items a sequence has
    agreement: float  # the adjusted Rand index of fits to two halves, on the whole sample
    smallest: float  # the share of the smallest cluster


def qualities(
    sample: SequenceBatch, algorithm: Algorithm, ks: range, seed: int
) -> Iterator[Quality]:
    order = np.random.default_rng(seed).permutation(sample.size)
    halves = [sample.take(rows).canonical() for rows in np.array_split(order, 2) if len(rows)]
    for k in ks:
        fits = (cluster(None, part, algorithm, k, seed, 0).fit for part in (sample, *halves))
        whole, *others = (fit.predict(sample).labels + 1 for fit in fits)  # 0 is no cluster
        agreed = agreement(np.array([others[0], others[-1]]), sample.weights)
        sizes = np.bincount(whole)[1:]
        yield Quality(k, _explained(sample, whole), agreed, sizes[sizes > 0].min() / sample.size)


def _explained(sample: SequenceBatch, labels: Int32s) -> float:
    width = sample.alphabet
    cells = distinct(row_numbers(sample.sequences.starts) * width + sample.sequences.items)
    rows, items = np.divmod(cells, width)
    sizes = np.bincount(labels)
    having = np.bincount(labels[rows] * width + items, None, len(sizes) * width).reshape(-1, width)
    within = (having - having**2 / np.maximum(sizes, 1)[:, None]).sum()
    total = (having.sum(axis=0) - having.sum(axis=0) ** 2 / sample.size).sum()
    return float(1 - within / total) if total else 0
