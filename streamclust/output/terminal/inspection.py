"""What `inspect` prints."""

from collections.abc import Iterator
from itertools import accumulate, islice, pairwise
from typing import Any

import numpy as np
import orjson

from streamclust.columns.batch import SequenceBatch
from streamclust.columns.events import SECOND, microseconds
from streamclust.kernels import Int64s
from streamclust.output.terminal import printable
from streamclust.settings.durations import as_flag, readable_unit

_SEQUENCES_SHOWN, _ITEMS_SHOWN, _COMMONEST, _WIDEST = 5, 8, 15, 100
_QUANTILES = {"median": 0.5, "75%": 0.75, "90%": 0.9, "99%": 0.99, "longest": 1.0}
_GAPS = (300, 1800, 7200, 86_400, 604_800, 2_592_000)


def sequence_lines(batch: SequenceBatch) -> Iterator[bytes]:
    items = batch.names.to_list()
    for _, piece in batch.blocks(1 << 16):
        sizes = iter(np.diff(piece.step_starts).tolist())
        rows = zip(piece.keys.to_list(), piece.sequences.to_lists(), piece.step_counts, strict=True)
        for key, row, count in rows:
            sequence: dict[str, Any] = {"key": key, "items": [items[number] for number in row]}
            bounds = list(accumulate(islice(sizes, count), initial=0))
            if count < len(row):
                sequence["steps"] = [sequence["items"][a:b] for a, b in pairwise(bounds)]
            yield orjson.dumps(sequence, option=orjson.OPT_APPEND_NEWLINE)


def first_sequences(batch: SequenceBatch, labels: list[str]) -> Iterator[str]:
    yield "First sequences"
    first = batch.take(np.arange(min(batch.size, _SEQUENCES_SHOWN)))
    for row, key in enumerate(first.keys.to_list()):
        one = first.between(row, row + 1)
        names = [labels[item] for item in one.sequences.items[:_ITEMS_SHOWN]]
        marks = ["", *(" + " if tied else " > " for tied in one.ties()[1:_ITEMS_SHOWN])]
        items = "".join(mark + _shown(name) for mark, name in zip(marks, names, strict=True))
        hidden = len(one.sequences.items) - len(names)
        yield f"  {_shown(key)}: {items}{f' and {hidden:,} more' if hidden else ''}"


def commonest_items(batch: SequenceBatch, labels: list[str]) -> Iterator[str]:
    counts = np.bincount(batch.sequences.items, minlength=batch.names.size)
    used = np.flatnonzero(counts)
    yield f"Commonest of {len(used):,} items, {np.sum(counts == 1):,} seen once (see --drop)"
    top = used[np.argsort(-counts[used], kind="stable")[:_COMMONEST]]
    for item, name in zip(top, batch.names.take(top).to_list(), strict=True):
        label = "" if labels[item] == name else f"  {_shown(labels[item])}"  # rules need the code
        yield f"  {counts[item] / counts.sum():6.1%} {counts[item]:>10,}  {_shown(name)}{label}"
    endings: dict[str, int] = {}
    for count, name in zip(counts[used].tolist(), batch.names.take(used).to_list(), strict=True):
        path, _, ending = name.rpartition(".")
        if "/" in path and ending.isalnum() and len(ending) <= 5:
            endings[ending.lower()] = endings.get(ending.lower(), 0) + count
    if common := sorted(endings, key=endings.__getitem__, reverse=True)[:5]:
        shares = (f"*.{ending} {endings[ending] / counts.sum():.1%}" for ending in common)
        yield f"  By file type: {', '.join(shares)}"


def lengths(batch: SequenceBatch, key_sizes: Int64s) -> Iterator[str]:
    sizes = batch.sequences.lengths
    yield "Lengths"
    yield "  " + ", ".join(f"{name} {size:,}" for name, size in _quantiles(sizes))
    yield f"  {np.mean(sizes == 1):.1%} of sequences have one event (see --min-length)"
    yield (
        f"  The busiest of {len(key_sizes):,} keys has {key_sizes.max() / key_sizes.sum():.1%} "
        "of the events (see --placeholder)"
    )


def pauses_and_gaps(pauses: Int64s, longest: Int64s, gap: float | None) -> Iterator[str]:
    yield "Pauses between the events of a key"
    yield "  " + ", ".join(
        f"{name} {_duration(size / SECOND)}" for name, size in _quantiles(pauses)
    )
    yield f"  {np.mean(pauses == 0):.1%} are tied in time (see --ties)"
    for seconds in sorted({*_GAPS, gap or _GAPS[0]}):
        split = np.count_nonzero(longest > microseconds(seconds))
        sequences = len(longest) + np.count_nonzero(pauses > microseconds(seconds))
        yield (
            f"  --gap {as_flag(seconds):<4} splits {split:,} keys ({split / len(longest):.1%}), "
            f"for {sequences:,} sequences"
        )


def _quantiles(values: Int64s) -> Iterator[tuple[str, int]]:
    found = np.quantile(values, list(_QUANTILES.values()), method="lower")
    return zip(_QUANTILES, found.tolist(), strict=True)


def _duration(seconds: float) -> str:
    unit, size = readable_unit(seconds)
    return f"{round(seconds / size, 1 if seconds >= 1 else 3):g} {unit}"


def _shown(text: str) -> str:
    return printable(text if len(text) <= _WIDEST else text[:_WIDEST] + "...")
