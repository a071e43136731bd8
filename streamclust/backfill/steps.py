"""The steps of a backfill: cut everything, fit on a sample of all of it, label everything.

Cutting and labelling take a piece of the input at a time, in any order and in any process. What
they count can be added up, so no result depends on how the input was divided.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from streamclust.backfill.erased import without_erased
from streamclust.columns.batch import EMPTY, SequenceBatch
from streamclust.columns.events import FOREVER, NEVER, Events, microseconds
from streamclust.errors import StreamclustError
from streamclust.ingest.pseudonyms import Pseudonyms
from streamclust.kernels import Int64s
from streamclust.model.assignments import Assignments
from streamclust.model.drift import with_drift
from streamclust.model.fitting import described, fit
from streamclust.model.labels import NO_LABELS
from streamclust.model.model import Model
from streamclust.model.reasons import explained
from streamclust.model.sampling import by_hash
from streamclust.output.assignments import assignment_table
from streamclust.sequencing.corrections.resolving import corrected
from streamclust.sequencing.cutting import cut
from streamclust.sequencing.handover import closed_before
from streamclust.settings import Settings

_ITEMS_AT_ONCE = 1 << 16


class Survey(NamedTuple):
    """What cutting has found, in one piece or in several."""

    sample: SequenceBatch
    sequences: int
    skipped: Counter[str]  # events, by reason

    @staticmethod
    def total(surveys: "Iterable[Survey]", settings: Settings) -> "Survey":
        total = NOTHING
        for each in surveys:
            both = SequenceBatch.merge([total.sample, each.sample])
            sample = by_hash(both, settings.sample_size)
            total = Survey(sample, total.sequences + each.sequences, total.skipped + each.skipped)
        return total


NOTHING = Survey(EMPTY, 0, Counter())


def admitted(
    batches: Iterable[Events], settings: Settings, pseudonyms: Pseudonyms, skipped: Counter[str]
) -> Iterator[Events]:
    """The events between --since and --until, with their keys as they are to be published."""
    for events in batches:
        if (events := events if events.versions else in_range(events, settings, skipped)).size:
            yield pseudonyms.apply(events)


def standing(piece: Events, settings: Settings, skipped: Counter[str]) -> Events:
    """A piece with its corrections made. Only then is it known which events are in range."""
    if not piece.versions:
        return piece
    piece, replaced = corrected(piece)
    skipped += replaced
    return in_range(piece, settings, skipped)


def in_range(events: Events, settings: Settings, skipped: Counter[str]) -> Events:
    if not (settings.since or settings.until):
        return events
    since, until = _moment(settings.since, NEVER), _moment(settings.until, FOREVER)
    within = (events.times >= since) & (events.times < until)
    skipped["out_of_range"] += int(np.count_nonzero(~within & events.has_item))
    return events.filtered(within)


def newest_of(events: Events, so_far: int) -> int:
    """The latest time of an input, which tells what had closed by its end."""
    times = events.times if (dropped := events.dropped) is None else events.times[~dropped]
    return int(times.max(initial=so_far))


def cut_piece(
    piece: Events, settings: Settings, timed: bool, newest: int
) -> tuple[SequenceBatch, Survey]:
    """A piece has all the events of its keys. `newest` is the latest time of the whole input."""
    left_out, newest = Counter[str](), min(newest, _moment(settings.until, FOREVER))
    piece = without_erased(standing(piece, settings, left_out), settings, left_out)
    batch, skipped = cut([piece], settings, timed, newest)
    skipped += left_out
    survey = Survey(by_hash(batch, settings.sample_size), batch.size, skipped)
    rows = handed_over(batch, settings, newest, skipped)
    return batch if rows is None else batch.take(rows), survey


def handed_over(
    batch: SequenceBatch, settings: Settings, newest: int, skipped: Counter[str]
) -> Int64s | None:
    """With --handover, the rows that are a backfill's to write. The rest are the service's."""
    if (time := settings.handover_time) is None:
        return None
    if time > datetime.now(UTC) and _moment(time, NEVER) > newest:
        raise StreamclustError("--handover is still to come: replay once that time has passed")
    closed = closed_before(batch, time, settings)
    skipped["after_handover"] += int(batch.facts["length"][~closed].sum())
    return np.flatnonzero(closed)


def check_handover(settings: Settings) -> None:
    if settings.predecessor:
        raise StreamclustError("--handover takes an ISO time here; a service's name is for run")
    if settings.handover and not settings.gap:
        raise StreamclustError("--handover needs --gap, the one that the service will have")
    if _moment(settings.until, FOREVER) < _moment(settings.handover_time, NEVER):
        raise StreamclustError("--until is before --handover: nobody would write what lies between")


def model_for(
    survey: Survey,
    previous: Model | None,
    settings: Settings,
    displays: Mapping[str, str] = NO_LABELS,
) -> Model:
    """The one model that labels every sequence. Even a frozen one is described on this input."""
    require_sequences(survey.sequences, settings)
    if previous and not survey.sample.size:
        return previous
    if previous and settings.freeze:
        previous = with_drift(previous, survey.sample)
        return described(previous, survey.sample, settings, displays)
    return fit(previous, survey.sample, survey.sequences, settings, displays)


def labelled(batch: SequenceBatch, model: Model, settings: Settings) -> list[Assignments]:
    """The finals of a piece, in blocks that are small enough to be spelt out."""
    if not batch.size:
        return []
    answers = model.label(batch)
    blocks = batch.blocks(_ITEMS_AT_ONCE)
    finals = [model.assignments(block, answers.take(rows)) for rows, block in blocks]
    return [explained(each, model) for each in finals] if settings.why else finals


def as_table(finals: Assignments, timed: bool, settings: Settings) -> pa.Table:
    """For a frame, with the columns that `--out` gives a Parquet file."""
    return assignment_table(finals, timed, times_as_text=False, marks_late=bool(settings.end_item))


def require_events(usable: int, skipped: Counter[str]) -> None:
    if skipped["out_of_range"] == usable:
        raise StreamclustError("no event is between --since and --until")


def require_finals(finals: int) -> None:
    if not finals:
        raise StreamclustError("no sequence had closed by --handover")


def require_sequences(sequences: int, settings: Settings) -> None:
    if not sequences and (settings.keep_sequence_if or settings.drop_sequence_if):
        raise StreamclustError("--keep-sequence-if and --drop-sequence-if leave no sequence")
    if not sequences and settings.has_corrections and settings.min_length == 1:
        in_range = " between --since and --until" * bool(settings.since or settings.until)
        raise StreamclustError(f"no event is left{in_range} once the corrections are made")
    if not sequences and settings.erased and settings.min_length == 1:
        raise StreamclustError("--erased leaves no sequence")
    if not sequences:
        raise StreamclustError(f"no sequence has --min-length {settings.min_length} events")


def _moment(time: datetime | None, default: int) -> int:
    return microseconds(time.replace(tzinfo=time.tzinfo or UTC).timestamp()) if time else default
