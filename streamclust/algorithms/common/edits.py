"""Edit distances between sequences, and the cheap summaries that bound them."""

import itertools
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from rapidfuzz.distance import Levenshtein
from rapidfuzz.process import cdist

from streamclust.columns.sequences import Sequences
from streamclust.kernels import Int32s, Int64s, kernel
from streamclust.patterns.rows import Rows

_LAST_LETTER = 0x10FFFF


class Nearest(NamedTuple):
    """Each sequence's nearest centre, and how far that is."""

    labels: Int64s
    distances: Int64s


class Words:
    """Sequences as text with a letter for each item, which rapidfuzz compares bit-parallel."""

    def __init__(self, sequences: Sequences, alphabet: int) -> None:
        self.sequences, self.alphabet = sequences, alphabet

    @cached_property
    def texts(self) -> NDArray[Any]:
        items, starts = self.sequences
        letters = np.minimum(items + 1, _LAST_LETTER).astype("<u4")
        text, bounds = letters.tobytes().decode("utf-32-le", "surrogatepass"), starts.tolist()
        return np.array([text[a:b] for a, b in itertools.pairwise(bounds)], object)

    @cached_property
    def profiles(self) -> Rows:
        """How often item i occurs, in column i, and the sum of its positions, `alphabet` later."""
        most = 2 * int(np.minimum(self.sequences.lengths, self.alphabet).sum())
        rows = Rows.room(self.sequences.size, most)
        _profile(self.sequences, self.alphabet, rows)
        return rows.filled()

    def take(self, rows: NDArray[Any]) -> "Words":
        taken = Words(self.sequences.take(rows), self.alphabet)
        if "texts" in vars(self):
            taken.texts = self.texts[rows]
        return taken

    def distances(self, centres: "Words") -> Int64s:
        """From every sequence to each centre."""
        return _distances(centres.texts, self.texts).T

    def tag_distances(self, centres: "Words") -> Int64s:
        """Lower bounds on `distances`: the edits that it takes if order does not matter."""
        tags = centres.profiles.dense(2 * self.alphabet, np.int32)[:, : self.alphabet]
        shared = np.zeros((self.sequences.size, len(tags)), np.int32)
        _add_shared(self.profiles, np.ascontiguousarray(tags.T), shared)
        longer = np.maximum(self.sequences.lengths[:, None], centres.sequences.lengths)
        return np.asarray(longer - shared, np.int64)

    def nearest(self, centres: "Words", prune: bool = True) -> Nearest:
        """A tie goes to the first centre, whether or not distances are pruned."""
        if not prune:
            distances = self.distances(centres)
            return Nearest(distances.argmin(axis=1), distances.min(axis=1))
        bounds = self.tag_distances(centres)
        likeliest = bounds.argmin(axis=1)
        labels, best = likeliest.copy(), np.zeros(len(likeliest), np.int64)
        for label, centre in enumerate(centres.texts):
            rows = np.flatnonzero(likeliest == label)
            best[rows] = _distances([centre], self.texts[rows])[0]
        for label, centre in enumerate(centres.texts):
            limits = best - (labels < label)
            rows = np.flatnonzero((bounds[:, label] <= limits) & (likeliest != label))
            # With a cutoff, only a band of the table is filled, and only until it is exceeded.
            [found] = _distances([centre], self.texts[rows], int(limits[rows].max(initial=0)))
            nearer = found <= limits[rows]
            labels[rows[nearer]], best[rows[nearer]] = label, found[nearer]
        return Nearest(labels, best)


def _distances(centres: Any, texts: Any, cutoff: int | None = None) -> Int64s:
    scorer: Any = Levenshtein.distance
    return np.asarray(cdist(centres, texts, scorer=scorer, dtype=np.int64, score_cutoff=cutoff))


@kernel
def _profile(sequences: Sequences, alphabet: int, rows: Rows) -> None:
    items, starts = sequences
    _, columns, values = rows
    places = np.zeros(alphabet, np.int64)  # just past each item's two entries, if it has them
    size = 0
    for row in range(len(starts) - 1):
        first = size
        for at in range(starts[row], starts[row + 1]):
            item = items[at]
            if item < 0:
                continue
            if places[item] <= first:
                columns[size], columns[size + 1] = item, alphabet + item
                values[size] = values[size + 1] = 0
                size += 2
                places[item] = size
            values[places[item] - 2] += 1
            values[places[item] - 1] += at - starts[row]
        rows.starts[row + 1] = size


@kernel
def _add_shared(profiles: Rows, tags: Int32s, shared: Int32s) -> None:
    starts, columns, values = profiles
    for row in range(len(shared)):
        for at in range(starts[row], starts[row + 1], 2):
            item, count = columns[at], np.int32(values[at])
            for centre in range(shared.shape[1]):
                shared[row, centre] += min(count, tags[item, centre])
