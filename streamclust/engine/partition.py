"""Everything that one input partition knows: open sequences, window, and their tally."""

from collections import Counter

import numpy as np
from numpy.random import Generator

from streamclust.columns.events import Events, microseconds
from streamclust.columns.ragged import distinct
from streamclust.columns.sequences import Corpus
from streamclust.columns.texts import Texts, Vocabulary
from streamclust.columns.traces import CAPACITY, END_OF_INPUT, Assignments, Traces
from streamclust.engine.scoring import Scoring
from streamclust.engine.summary import Progress, Summary
from streamclust.engine.window import UNCOUNTED, Closed, Window
from streamclust.kernels import Bools, Int32s, Int64s
from streamclust.model.model import Map, Model
from streamclust.model.sampling import Draw
from streamclust.sequencing.clock import Clock, live_clock
from streamclust.sequencing.event_lists import Rules
from streamclust.sequencing.open import OpenSequences, Spans
from streamclust.sequencing.shaping import shape
from streamclust.settings import Settings

_FEWEST_NAMES_TO_COMPACT = 65_536
_KEYS_COMPARED = 2048
_SAMPLE_SURPLUS = 4  # how far above its even share of the sample a busy partition may go


class Partition:
    def __init__(
        self, settings: Settings, of: int = 1, clock: Clock | None = None, map_blocks: Map = map
    ) -> None:
        """One `of` so many partitions, which share the limits of the settings evenly."""
        self.settings, self._of, self._map = settings, of, map_blocks
        end_items = Vocabulary(Texts.of(sorted(settings.end_item)))
        gap, max_duration = microseconds(settings.gap), microseconds(settings.max_duration)
        rules = Rules(gap, max_duration, settings.max_length, end_items.size)
        self.open = OpenSequences(rules, clock or live_clock(settings), names=end_items)
        self.window = Window(self._share(settings.window))
        self.waiting: list[Traces] = []  # closed before there was a model
        self.scoring: Scoring | None = None
        self.events = self.closed = 0
        self.skipped: Counter[str] = Counter()  # of those events, once their sequence has closed
        self._closed_at = 0  # the events taken in when all that was due was last closed
        self._compact_names_at = _FEWEST_NAMES_TO_COMPACT

    @property
    def progress(self) -> Progress:
        return Progress(self.events, self.closed, self.open.size, self.window.size)

    @property
    def backlogged(self) -> bool:
        """Whether so much waits for the first model that no more events should be fed."""
        return self.scoring is None and self.closed > max(
            self.window.size, self.settings.first_fit_at
        )

    def feed(
        self, events: Events, provisional: bool = True, patience: int = 0
    ) -> list[Assignments]:
        """Closing a few sequences costs nearly as much as closing many, so those that fall due
        may be left until `patience` events have come, or until the next `wait`."""
        slots = self.open.slots_for(events.keys)
        touched = distinct(slots)
        self._uncount(touched)
        lengths = self.open.slots["events"][touched]
        spans = self.open.insert(events, slots, touched)
        self.events += events.size
        limits = self._share(self.settings.max_open), self._share(self.settings.max_open_events)
        assignments = []
        if len(spans) or self.events - self._closed_at >= patience or self.open.exceeds(*limits):
            assignments += self._finalise(np.concatenate([spans, self._close_due()]))
        if self.open.exceeds(*limits):
            assignments += self._force(self.open.excess(*limits), CAPACITY)
        if provisional and self.scoring:
            grown = _has_grown(lengths, self.open.slots["events"][touched])
            assignments += self._provisional(touched[grown], self.scoring)
        self.open.compact(max_remembered=limits[0])
        self._compact_names()
        return assignments

    def wait(self, seconds: float = 0) -> list[Assignments]:
        """So much wall time has passed while connected, caught up and without an event."""
        self.open.clock.wait(microseconds(seconds))
        return self._finalise(self._close_due())

    def finish(self) -> list[Assignments]:
        return self._force(self.open.occupied(), END_OF_INPUT)

    def install(self, model: Model) -> list[Assignments]:
        """Assign with this model from now on. After a recluster the tally has to catch up."""
        if self.scoring and self.scoring.model.digest == model.digest:
            self.scoring.model = model
            return []
        self.scoring = Scoring(model, self._map)
        self.open.slots["counted"] = False
        for chunk in self.window.chunks:
            chunk.labels[:] = UNCOUNTED
        if not self.waiting:
            return []
        traces, self.waiting = Traces.join(self.waiting), []
        return [Assignments(traces, self.scoring.answers(self._named(traces)), True, model.number)]

    def catch_up(self, events: float = np.inf, closed_only: bool = False) -> bool:
        """Bring about so many events into the tally. Returns whether it now equals a recount."""
        if self.scoring is None:
            return True
        stale: list[Closed] = []
        for chunk in (chunk for chunk in self.window.chunks if chunk.labels[0] == UNCOUNTED):
            if events <= 0:
                self._enter_stale(stale, self.scoring)
                return False
            stale.append(chunk.between(0, chunk.uncounted))
            events -= len(stale[-1].sequences.items)
        self._enter_stale(stale, self.scoring)
        if closed_only:
            return True
        slots = self.open.occupied()
        slots = slots[~self.open.slots["counted"][slots]]
        fitting = np.searchsorted(np.cumsum(self.open.slots["events"][slots]), events) + 1
        self._count_open(slots[:fitting], 1)
        return bool(fitting >= len(slots))

    def summary(self) -> Summary:
        """The sums are included only if they have caught up with the model."""
        size = self.settings.sample_size
        size = min(self._share(_SAMPLE_SURPLUS * size), size)
        rng = np.random.default_rng([self.settings.seed, self.events])
        members, progress = self.window.all(), self.progress
        keys = np.zeros(0, np.int64)
        if self._of > 1:
            everyone = np.append(members.owners, self.open.keys.texts.hashes())
            keys = distinct(everyone)[:_KEYS_COMPARED]
        if progress.window < min(progress.open, size):
            members = Closed.join([members, self._stand_ins(size, rng)])
        closed = np.arange(len(members.owners)) < progress.window
        draw = Draw(self._named(members), members.owners, closed).shuffled(size, rng)
        if self.scoring is None or not self.catch_up(0, closed_only=True):
            return Summary(
                progress, draw, keys, None, np.zeros((0, 0), np.int64), np.zeros(0, np.int64)
            )
        stats = self.scoring.stats
        return Summary(
            progress, draw, keys, self.scoring.model.digest, stats.sums.copy(), stats.sizes.copy()
        )

    def peek(self, slots: Int64s) -> tuple[Traces, Int64s]:
        """The open sequences of these slots, and the slot of each."""
        runs, slots = self.open.peek(slots)
        traces, rows, _ = shape(runs, self.open.names.texts, self.settings)
        return traces, slots[rows]

    def _enter_stale(self, parts: list[Closed], scoring: Scoring) -> None:
        if parts:
            labels = scoring.enter(self._named(Closed.join(parts))).labels
            for part in parts:
                part.labels[:], labels = np.split(labels, [len(part.labels)])

    def _stand_ins(self, size: int, rng: Generator) -> Closed:
        slots = self.open.occupied()
        # By hash and not by slot, whose numbers depend on when keys were last compacted.
        slots = slots[np.argsort(self.open.keys.texts.hashes()[slots])]
        return Closed.of(self.peek(rng.permutation(slots)[:size])[0])

    def _share(self, total: int) -> int:
        return -(-total // self._of)

    def _named(self, members: Traces | Closed) -> Corpus:
        return Corpus(members.sequences, self.open.names.texts, members.details)

    def _close_due(self) -> Spans:
        self._closed_at = self.events
        slots, watermarks = self.open.due()
        self._uncount(slots)
        return self.open.close(slots, watermarks)

    def _force(self, slots: Int64s, reason: int) -> list[Assignments]:
        if not len(slots):
            return []
        self._uncount(slots)
        return self._finalise(self.open.force(slots, reason))

    def _finalise(self, spans: Spans) -> list[Assignments]:
        assignments = []
        if len(spans):
            traces, _, skipped = shape(
                self.open.release(spans), self.open.names.texts, self.settings
            )
            self.skipped += skipped
            assignments = self._enter_window(traces) if traces.size else []
        self._expire()
        return assignments

    def _enter_window(self, traces: Traces) -> list[Assignments]:
        self.closed += traces.size
        closed, assignments = Closed.of(traces), []
        # A wrong clock must not keep its sequence, and all behind it, from ageing.
        np.minimum(closed.ends, self.open.clock.newest, out=closed.ends)
        if self.scoring:
            model, scored = self.scoring.model, self.scoring.enter(self._named(traces))
            assignments = [Assignments(traces, model.answers(scored), True, model.number)]
            closed.labels[:] = scored.labels
        else:
            self.waiting.append(traces)
        self.window.add(closed)
        return assignments

    def _expire(self) -> None:
        clock = self.open.clock
        oldest = clock.newest + clock.idle - microseconds(self.settings.window_age)
        counted = [
            each.between(each.uncounted, len(each.labels)) for each in self.window.expire(oldest)
        ]
        if self.scoring and counted:
            leaving = Closed.join(counted)
            self.scoring.leave(self._named(leaving), leaving.labels)

    def _uncount(self, slots: Int64s) -> None:
        """Take open sequences out of the supports before they change."""
        counted = slots[self.open.slots["counted"][slots]]
        if len(counted):
            self._count_open(distinct(counted), -1)

    def _count_open(self, slots: Int64s, sign: int) -> None:
        if self.scoring and len(slots):
            self.scoring.count(self._named(self.peek(slots)[0]), sign)
            self.open.slots["counted"][slots] = sign > 0

    def _provisional(self, touched: Int64s, scoring: Scoring) -> list[Assignments]:
        """For each key, the sequence with its latest event, if that has changed cluster."""
        traces, slots = self.peek(touched)
        if not traces.size:
            return []
        if (slots[1:] == slots[:-1]).any():
            order = np.lexsort(
                (np.maximum.reduceat(traces.positions, traces.event_starts[:-1]), slots)
            )
            current = order[np.append(np.diff(slots[order]) != 0, True)]
            traces, slots = traces.take(current), slots[current]
        answers = scoring.predict_prefix(self._named(traces))
        digests = traces.facts["id"] + answers.clusters.astype(np.uint64)
        news = np.flatnonzero(digests != self.open.slots["told"][slots])
        self.open.slots["told"][slots] = digests
        if not len(news):
            return []
        return [Assignments(traces.take(news), answers.take(news), False, scoring.model.number)]

    def _compact_names(self) -> None:
        """Now and then, forget the names that nothing held has any more."""
        names = self.open.names
        if names.size < self._compact_names_at:
            return
        used = np.arange(names.size) < max(self.open.rules.end_items, 1)
        for column in self.open.name_columns():
            used[column] = True
        held: list[Closed | Traces] = [*self.window.chunks, *self.waiting]
        for members in held:
            used[members.sequences.items] = True
        numbers = (np.cumsum(used) - 1).astype(np.int32)
        self.open.names = Vocabulary(names.texts.take(np.flatnonzero(used)))
        for column in self.open.name_columns():
            column[:] = numbers[column]
        self.window.renumber(numbers)
        self.waiting = [t._replace(sequences=t.sequences.renumbered(numbers)) for t in self.waiting]
        if self.scoring:
            self.scoring.forget_names()
        self._compact_names_at = max(2 * self.open.names.size, _FEWEST_NAMES_TO_COMPACT)


def _has_grown(before: Int32s, after: Int32s) -> Bools:
    """Always if short; if long, by each sixteenth or so, or a hot key would take quadratic time."""
    unit = np.maximum(np.frexp(after)[1] - 5, 0)
    return np.asarray((after < 32) | (before >> unit != after >> unit))
