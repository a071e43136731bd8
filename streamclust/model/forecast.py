"""From the start of a sequence to the cluster that it is likely to end in.

Scoring a prefix as if it were complete misleads: most stays begin like those that end early. So
this is a multinomial regression, trained on every prefix of the sample against the whole
sequence's label. Its features are the items and adjacent pairs so far, and the latest item.
Sequences are given `marked`, so a pair tells whether it is in one step, and when it came. How
far to trust them at each length is set on held-out sequences, which makes the score a probability
and leaves the plain odds of the clusters wherever the features tell nothing.
"""

from typing import NamedTuple

import numpy as np

from streamclust.algorithms.protocol import UNASSIGNED
from streamclust.columns.batch import MARK_SHIFT
from streamclust.columns.ragged import row_numbers, starts_of
from streamclust.columns.sequences import Sequences
from streamclust.columns.stored import Stored
from streamclust.kernels import Float32s, Float64s, Int32s, Int64s, kernel, lean_kernel

LONGEST = 256  # events of a sequence that are learnt from
_LENGTHS = np.array([1, 2, 3, 4, 5, 6, 8, 11, 15, 20, 30, 50, 100])  # where each band begins
_BANDS = np.searchsorted(_LENGTHS, np.arange(1, LONGEST + 1), "right") - 1
_FADING = np.arange(1, LONGEST + 1) ** -0.25  # what the sum of so many events is scaled by
_PAIRS = 1 << 13  # lines that pairs are hashed into
_MARKS_FOLDED = 50_331_653  # a prime, which brings an item's marks down to where the hash looks
_EVENTS_TO_TRAIN = 150_000
_RATE = 0.5
_TRUSTS = np.array([0, 0.25, 0.5, 0.75, 1, 1.3, 1.7])
_CAUTION = 8.0  # nats of held-out likelihood that trust must gain over the plain odds


class Forecast(NamedTuple):
    """The regression's weights, and its calibration for each band of lengths."""

    weights: Float32s  # a line for each item, each item as the latest, each pair and each hint
    odds: Float64s  # the log share of each cluster among sequences that reach each band
    trust: Float64s  # of each band

    def predict(self, prefixes: Sequences, hints: Int32s) -> tuple[Int32s, Float64s]:
        """The likeliest labels, and their probabilities. A hint is a label, or UNASSIGNED."""
        evidence = np.zeros((prefixes.size, self.weights.shape[1]))
        _evidence(self.weights, prefixes, hints, False, *_scratch(self.weights), evidence)
        bands = bands_of(prefixes.lengths)
        return _chances(self.odds, self.trust, bands, evidence, np.full_like(hints, UNASSIGNED))

    def save(self) -> Stored:
        return {"weights": self.weights, "odds": self.odds, "trust": self.trust}

    @staticmethod
    def restore(stored: Stored) -> "Forecast":
        return Forecast(stored["weights"], stored["odds"], stored["trust"])


def learn_forecast(
    sequences: Sequences, hints: Int32s, labels: Int32s, k: int, alphabet: int
) -> Forecast:
    """The sequences must be in random order."""
    rows = np.flatnonzero(labels != UNASSIGNED)
    sequences = first_events(sequences.take(rows), LONGEST)
    hints, labels = hints[rows], labels[rows]
    owners = row_numbers(sequences.starts)
    bands = _BANDS[np.arange(len(owners)) - sequences.starts[owners]]
    odds = _odds(
        np.bincount(bands * k + labels[owners], minlength=len(_LENGTHS) * k).reshape(-1, k)
    )

    weights = np.zeros((2 * alphabet + _PAIRS + k, k), np.float32)
    squares, work = np.full(len(weights), 0.1), (np.zeros((LONGEST, k)), np.zeros(k))

    def train(stop: int) -> None:
        part = sequences.between(0, stop)
        _train(weights, squares, odds, part, hints, labels, *_scratch(weights), *work)

    cut = sequences.size * 3 // 4
    for _ in range(np.clip(_EVENTS_TO_TRAIN // max(len(owners), 1), 2, 5)):
        train(cut)
    held_out = slice(sequences.starts[cut], None)
    evidence = np.zeros((len(owners) - held_out.start, k))
    rest = sequences.between(cut, sequences.size)
    _evidence(weights, rest, hints[cut:], True, *_scratch(weights), evidence)
    bands, truth = bands[held_out], labels[owners[held_out]]
    losses = np.zeros((len(_TRUSTS), len(_LENGTHS)))
    reached = np.bincount(bands, minlength=len(_LENGTHS))
    caution = np.minimum(_CAUTION, reached / 10)
    for line, trust in zip(losses, _TRUSTS, strict=True):
        _, chances = _chances(odds, np.full(len(odds), trust), bands, evidence, truth)
        line += np.bincount(bands, -np.log(chances + 1e-9), len(_LENGTHS)) + caution * (trust > 0)
    trusts = _TRUSTS[losses.argmin(axis=0)]
    for band in np.flatnonzero(reached[1:] < 100) + 1:
        trusts[band] = max(trusts[band], trusts[band - 1])  # too few to judge by
    train(sequences.size)
    return Forecast(weights, odds, trusts)


def bands_of(lengths: Int64s) -> Int64s:
    return _BANDS.take(np.minimum(lengths, LONGEST) - 1)


def first_events(sequences: Sequences, count: int) -> Sequences:
    lengths = np.minimum(sequences.lengths, count)
    starts = starts_of(lengths)
    places = np.arange(starts[-1]) + np.repeat(sequences.starts[:-1] - starts[:-1], lengths)
    return Sequences(sequences.items[places], starts)


def _odds(counts: Int64s) -> Float64s:
    """A band that few sequences reach borrows from the one before it."""
    shares, smoothed = np.full(counts.shape[1], 1 / counts.shape[1]), []
    for line in counts:
        shares = (line + 5 * shares) / (line.sum() + 5)
        smoothed.append(shares)
    return np.log(np.maximum(smoothed, 1e-4))


@kernel
def _chances(
    odds: Float64s, trust: Float64s, bands: Int64s, evidence: Float64s, asked: Int32s
) -> tuple[Int32s, Float64s]:
    """The labels asked about (the likeliest for UNASSIGNED), and their probabilities."""
    labels, chances, logits = asked.copy(), np.empty(len(asked)), np.empty(odds.shape[1])
    for row in range(len(asked)):
        best = 0
        for c in range(len(logits)):
            logits[c] = odds[bands[row], c] + trust[bands[row]] * evidence[row, c]
            best = c if logits[c] > logits[best] else best
        labels[row] = best if asked[row] == UNASSIGNED else asked[row]
        whole = 0.0
        for c in range(len(logits)):
            whole += np.exp(np.float32(logits[c] - logits[best]))
        chances[row] = np.exp(np.float32(logits[labels[row]] - logits[best])) / whole
    return labels, chances


def _scratch(weights: Float32s) -> tuple[Int32s, Float64s]:
    return np.zeros(len(weights), np.int32), np.zeros(weights.shape[1])


@lean_kernel
def _lines(weights: Float32s, items: Int32s, at: int) -> tuple[int, int, int]:
    """The lines of an event's item, of its pair with the one before, and of it as the latest."""
    alphabet = (len(weights) - _PAIRS - weights.shape[1]) // 2
    item, before = _unmarked(items[at]), _unmarked(items[at - 1]) if at else -2
    pair = (((before + 2) * 1_000_003 + items[at] % _MARKS_FOLDED) * 2_654_435_761 >> 16) & (
        _PAIRS - 1
    )
    return item, 2 * alphabet + pair, alphabet + item


@lean_kernel
def _unmarked(item: int) -> int:
    return ((item + 1) & ((1 << MARK_SHIFT) - 1)) - 1


@lean_kernel
def _run(
    weights: Float32s, items: Int32s, hint: int, seen: Int32s, total: Float64s, out: Float64s
) -> None:
    """The evidence after each event, or after the last alone if `out` has one line.

    The nth occurrence of a feature counts 1/n. `seen` is left holding the occurrences.
    """
    k = len(total)
    for c in range(k):
        total[c] = 0
    for at in range(len(items)):
        item, pair, latest = _lines(weights, items, at)
        if item >= 0:
            seen[item] += 1
            seen[pair] += 1
            of_item, of_pair = 1 / seen[item], 1 / seen[pair]
            for c in range(k):
                total[c] += weights[item, c] * of_item + weights[pair, c] * of_pair
        if len(out) > 1 or at == len(items) - 1:
            line = out[min(at, len(out) - 1)]
            scale = _FADING[at] if at < LONGEST else (at + 1) ** -0.25
            for c in range(k):
                line[c] = scale * total[c]
                line[c] += (weights[latest, c] if item >= 0 else 0) + (
                    weights[hint - k, c] if hint >= 0 else 0
                )


@lean_kernel
def _evidence(
    weights: Float32s,
    sequences: Sequences,
    hints: Int32s,
    every_prefix: bool,
    seen: Int32s,
    total: Float64s,
    out: Float64s,
) -> None:
    for row in range(len(sequences.starts) - 1):
        first, stop = sequences.starts[row], sequences.starts[row + 1]
        items = sequences.items[first:stop]
        _run(
            weights,
            items,
            hints[row],
            seen,
            total,
            out[first:stop] if every_prefix else out[row : row + 1],
        )
        for at in range(len(items)):
            item, pair, _ = _lines(weights, items, at)
            seen[item] = seen[pair] = 0


@lean_kernel
def _step(
    weights: Float32s, squares: Float64s, line: int, gradient: Float64s, scale: float
) -> None:
    """AdaGrad, with one rate for a line."""
    square = 0.0
    for c in range(len(gradient)):
        square += gradient[c] * gradient[c]
    squares[line] += scale * scale * square
    rate = _RATE * scale / np.sqrt(squares[line])
    for c in range(len(gradient)):
        weights[line, c] -= rate * gradient[c]


@lean_kernel
def _train(
    weights: Float32s,
    squares: Float64s,
    odds: Float64s,
    sequences: Sequences,
    hints: Int32s,
    labels: Int32s,
    seen: Int32s,
    total: Float64s,
    work: Float64s,
    later: Float64s,
) -> None:
    """An event is part of every later prefix, so one pass backwards gathers its whole gradient."""
    k = len(total)
    for row in range(len(sequences.starts) - 1):
        items = sequences.items[sequences.starts[row] : sequences.starts[row + 1]]
        _run(weights, items, hints[row], seen, total, work[: len(items)])
        for c in range(k):
            later[c] = 0
        for at in range(len(items) - 1, -1, -1):
            errors, whole = work[at], 0.0
            for c in range(k):
                errors[c] = np.exp(np.float32(min(errors[c] + odds[_BANDS[at], c], 50.0))) + 1e-30
                whole += errors[c]
            for c in range(k):
                errors[c] = errors[c] / whole - (c == labels[row])
                later[c] += errors[c] * _FADING[at]
            item, pair, latest = _lines(weights, items, at)
            _step(weights, squares, latest, errors, 1.0)
            if hints[row] >= 0:
                _step(weights, squares, hints[row] - k, errors, 1.0)
            for line in item, pair:
                _step(weights, squares, line, later, 1 / seen[line])
                seen[line] -= 1
