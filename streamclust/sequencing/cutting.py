"""Cutting events that are all at hand: sort each key's, and split them where the rules say."""

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclust.columns import generic
from streamclust.columns.batch import EMPTY, END_ITEM, END_OF_INPUT, LENGTH, SequenceBatch
from streamclust.columns.events import FOREVER, NEVER, Events
from streamclust.columns.ragged import row_numbers, starts_of
from streamclust.columns.sequences import Sequences
from streamclust.columns.texts import Texts, Vocabulary
from streamclust.kernels import Int32s, Int64s, lean_kernel
from streamclust.sequencing.corrections.resolving import corrected
from streamclust.sequencing.dropped import DroppedRecords
from streamclust.sequencing.optional_columns import OptionalColumns, optional_columns
from streamclust.sequencing.rules import Rules, deadline, is_fragment, rules_and_names
from streamclust.sequencing.shaping import RawSequences, shape
from streamclust.sequencing.stamps import in_arrival_order
from streamclust.settings.engine import SequenceSettings

_SPLIT = np.dtype(
    [("stop", "i8"), ("ordinal", "i8"), ("key", "i4"), ("reason", "i1"), ("late", "?")]
)
_SHORT = 256  # events of a key, up to which sorting by insertion is quicker


class Cut(NamedTuple):
    """Sequences in order of their keys' first events, and the events left out, by reason."""

    batch: SequenceBatch
    skipped: Counter[str]


def cut(
    batches: Iterable[Events], settings: SequenceSettings, timed: bool = True, newest: int = NEVER
) -> Cut:
    """The sequences that a stream of these events in time order would close. There must be one.

    If they are only some of a stream's keys, `newest` is the latest time of the whole stream.
    """
    (rules, names), keys = rules_and_names(settings), Vocabulary()
    if not settings.cuts_sequences:
        rules = rules._replace(max_length=FOREVER)
    dropped, (batches, replaced) = DroppedRecords(rules), _standing(iter(batches))
    starts, columns = _by_key(map(dropped.set_aside, batches), keys, names)
    if not keys.size:
        return Cut(EMPTY, replaced)
    rules = rules._replace(sets=rules.sets and "ties" not in columns)
    columns = _in_time_order(starts, columns, names.texts, rules)
    items, times, positions = (columns.pop(name) for name in ("items", "times", "positions"))
    splits = np.empty(len(items) if settings.cuts_sequences else keys.size, _SPLIT)
    newest = max(newest, int(times.max()))
    splits = splits[: _split(items, times, starts, rules, newest, splits)]
    raw = RawSequences(
        keys.texts if len(splits) == keys.size else keys.texts.take(splits["key"]),
        Sequences(items, np.append(0, splits["stop"])),
        names.texts,
        times,
        positions,
        columns,
        splits["reason"],
        splits["ordinal"].copy(),
        splits["late"],
    )
    batch, _, skipped = shape(dropped.attached(raw), settings)
    return Cut(batch if timed else batch._replace(times=None), skipped + replaced)


def _standing(batches: Iterator[Events]) -> tuple[Iterable[Events], Counter[str]]:
    first = next(batches)
    if first.versions is None:
        return itertools.chain([first], batches), Counter()
    events, skipped = corrected(Events.join([first, *batches]))
    return [events], skipped


def _by_key(
    batches: Iterable[Events], keys: Vocabulary, names: Vocabulary
) -> tuple[Int64s, OptionalColumns]:
    """A counting sort, straight from the batches, each of which can then be let go."""
    parts: list[tuple[Int32s, OptionalColumns]] = []
    latest = np.zeros(0, np.int64)
    for batch in batches:
        owners, times = keys.add(batch.keys), batch.times
        if batch.any_stamped:
            latest = np.append(latest, np.full(keys.size - len(latest), NEVER))
            times = in_arrival_order(batch, owners, latest)
        part: OptionalColumns = {
            "items": names.add(batch.items),
            "times": times,
            "positions": batch.positions,
        }
        parts.append((owners, part | optional_columns(batch, names)))
    counts = np.zeros(keys.size, np.int64)
    for owners, _ in parts:
        _places(owners, counts)
    starts = starts_of(counts)
    columns = {name: np.empty(starts[-1], column.dtype) for name, column in parts[0][1].items()}
    next_place = starts[:-1].copy()
    while parts:
        owners, part = parts.pop(0)
        places = _places(owners, next_place)
        for name, values in part.items():
            columns[name][places] = values
    return starts, columns


def _in_time_order(
    starts: Int64s, columns: OptionalColumns, names: Texts, rules: Rules
) -> OptionalColumns:
    times = columns["times"]
    if "ties" in columns:
        ties = names.ranks()[columns["ties"]]
    elif rules.sets and rules.end_items:
        ties = (columns["items"] < rules.end_items).astype(np.int64)
    elif _ascending(times, starts):
        return columns
    else:
        ties = np.zeros(len(times), np.int64)
    return generic.take(columns, _sorting_order(starts, times, ties))


def _sorting_order(starts: Int64s, times: Int64s, ties: Int64s) -> Int64s:
    """Within each key, by time and then tie, and otherwise as they are."""
    order, lengths = np.arange(len(times)), np.diff(starts)
    _sort_short_rows(starts, times, ties, order)
    long = np.flatnonzero(np.repeat(lengths > _SHORT, lengths))
    rows = row_numbers(starts_of(lengths[lengths > _SHORT]))
    order[long] = long[np.lexsort((ties[long], times[long], rows))]
    return order


@lean_kernel
def _sort_short_rows(starts: Int64s, times: Int64s, ties: Int64s, order: Int64s) -> None:
    for row in range(len(starts) - 1):
        if starts[row + 1] - starts[row] <= _SHORT:
            for new in range(starts[row], starts[row + 1]):
                at, rank = new, (times[new], ties[new])
                while at > starts[row] and (times[order[at - 1]], ties[order[at - 1]]) > rank:
                    order[at] = order[at - 1]
                    at -= 1
                order[at] = new


def _places(owners: Int32s, next_place: Int64s) -> Int64s:
    places = np.empty(len(owners), np.int64)
    _fill_places(owners, next_place, places)
    return places


@lean_kernel
def _fill_places(owners: Int32s, next_place: Int64s, places: Int64s) -> None:
    for row in range(len(owners)):
        places[row] = next_place[owners[row]]
        next_place[owners[row]] += 1


@lean_kernel
def _ascending(times: Int64s, starts: Int64s) -> bool:
    for row in range(len(starts) - 1):
        for at in range(starts[row] + 1, starts[row + 1]):
            if times[at] < times[at - 1]:
                return False
    return True


@lean_kernel
def _split(
    items: Int32s, times: Int64s, starts: Int64s, rules: Rules, newest: int, splits: NDArray[Any]
) -> int:
    size = 0
    for key in range(len(starts) - 1):
        first, stop, earlier_start, ordinal = starts[key], starts[key + 1], NEVER, 0
        ended_at = NEVER
        for at in range(first, stop):
            due, reason = deadline(rules, times[first], items[at], times[at])
            if at + 1 - first >= rules.max_length and reason != END_ITEM:
                reason = LENGTH
            elif at + 1 < stop and times[at + 1] <= due:
                continue
            elif due >= newest and reason != END_ITEM:
                reason = END_OF_INPUT
            ordinal = ordinal + 1 if times[first] == earlier_start else 0
            split = splits[size]
            split.stop, split.ordinal, split.key, split.reason = at + 1, ordinal, key, reason
            split.late = is_fragment(rules, ended_at, times[first], items[at])
            ended_at = due if items[at] < rules.end_items else NEVER
            earlier_start, first, size = times[first], at + 1, size + 1
    return size
