"""Everything that one input partition knows: open sequences, window, and their tally."""

from typing import NamedTuple

import numpy as np

from streamclust.algorithms.protocol import Verdicts
from streamclust.engine.chains import Rules
from streamclust.engine.clock import WITNESSES, Clock
from streamclust.engine.events import Events, microseconds
from streamclust.engine.model import Model
from streamclust.engine.open import Cuts, OpenSequences
from streamclust.engine.summary import Draw, Progress, Summary
from streamclust.engine.tally import Tally
from streamclust.engine.traces import CAPACITY, END_OF_INPUT, Assignments, Traces
from streamclust.engine.window import UNCOUNTED, Closed, Window
from streamclust.kernels import Int64s
from streamclust.sequences.packed import Corpus, Sequences
from streamclust.sequences.texts import Texts, Vocabulary
from streamclust.settings import Settings

DEFAULT_LATENESS = 60.0
_FEWEST_ITEMS_TO_COMPACT = 65_536
_SAMPLE_SURPLUS = 4  # how far above its even share of the sample a busy partition may go


class _Scoring(NamedTuple):
    model: Model
    tally: Tally


class Partition:
    def __init__(self, settings: Settings, of: int = 1, ordered: bool = False) -> None:
        """One `of` so many partitions. Events that are `ordered` in time need no waiting for."""
        self._settings, self._of = settings, of
        self._end_items = Texts.of(dict.fromkeys(settings.end_item))
        self.items = Vocabulary(self._end_items)
        gap = microseconds(settings.gap)
        lateness = min(gap, microseconds(DEFAULT_LATENESS))
        if settings.lateness is not None:
            lateness = microseconds(settings.lateness)
        rules = Rules(
            gap, microseconds(settings.max_duration), settings.max_length, self.items.size
        )
        self.open = OpenSequences(
            rules, Clock(gap, 0, witnesses=1) if ordered else Clock(gap, lateness, WITNESSES)
        )
        self.window = Window(self._share(settings.window))
        self.waiting: list[Traces] = []  # closed before there was a model
        self.events = self.closed = 0
        self._scoring: _Scoring | None = None
        self._in_model = np.zeros(0, np.int32)  # the model's number for each of our items
        self._compact_items_at = _FEWEST_ITEMS_TO_COMPACT

    @property
    def progress(self) -> Progress:
        return Progress(self.events, self.closed, self.open.size, self.window.size)

    @property
    def tally(self) -> Tally | None:
        """Equal to a recount of the window once `catch_up` has returned True."""
        return self._scoring.tally if self._scoring else None

    def feed(self, events: Events, provisional: bool = True) -> list[Assignments]:
        slots = self.open.slots_for(events.keys)
        touched = np.unique(slots).astype(np.int64)
        self._uncount(touched)
        cuts = self.open.insert(events, self.items.add(events.items), slots, touched)
        self.events += events.size
        assignments = self._finalise(np.concatenate([cuts, self._close_due()]))
        excess = self.open.excess(
            self._share(self._settings.max_open), self._share(self._settings.max_open_events)
        )
        assignments += self._force(excess, CAPACITY)
        if provisional:
            assignments += self._provisional(touched)
        self.open.compact(self._share(self._settings.max_open))
        self._compact_items()
        return assignments

    def wait(self, seconds: float) -> list[Assignments]:
        """So much wall time has passed while connected, caught up and without an event."""
        self.open.clock.wait(microseconds(seconds))
        return self._finalise(self._close_due())

    def finish(self) -> list[Assignments]:
        return self._force(self.open.occupied(), END_OF_INPUT)

    def install(self, model: Model) -> list[Assignments]:
        """Assign with this model from now on. After a recluster the tally has to catch up."""
        if self._scoring and self._scoring.model.recluster == model.recluster:
            self._scoring = _Scoring(model, self._scoring.tally)
            return []
        self._scoring = _Scoring(model, Tally(model.clusterer))
        self._in_model = np.zeros(0, np.int32)
        self.open.slots["counted"] = False
        for chunk in self.window.chunks:
            chunk.labels[:] = UNCOUNTED
        if not self.waiting:
            return []
        traces, self.waiting = Traces.join(self.waiting), []
        answers = model.answers(model.judge(self._numbered(traces.sequences)))
        return [Assignments(traces, answers, final=True, model=model.number)]

    def catch_up(self, events: float = np.inf, closed_only: bool = False) -> bool:
        """Bring about so many events into the tally. Returns whether it is now complete."""
        if self._scoring is None:
            return True
        for chunk in self.window.chunks:
            if chunk.labels[0] == UNCOUNTED:  # they are always the oldest of a chunk
                if events <= 0:
                    return False
                stale = chunk.between(0, int(np.count_nonzero(chunk.labels == UNCOUNTED)))
                stale.labels[:] = self._enter(stale.sequences).labels
                events -= len(stale.sequences.items)
        if closed_only:
            return True
        slots = self.open.occupied()
        slots = slots[~self.open.slots["counted"][slots]]
        fitting = np.searchsorted(np.cumsum(self.open.slots["events"][slots]), events) + 1
        self._count_open(slots[:fitting], 1)
        return bool(fitting >= len(slots))

    def summary(self, seed: int) -> Summary:
        """The sums are included only if they have caught up with the model."""
        size = min(
            self._share(_SAMPLE_SURPLUS * self._settings.sample_size), self._settings.sample_size
        )
        rng = np.random.default_rng([self._settings.seed, seed])
        closed, progress = self.window.all(), self.progress
        sequences, owners = closed.sequences, closed.owners
        if progress.window < min(progress.open, size):
            sequences, owners = self._with_stand_ins(closed, size, rng)
        draw = Draw.of(Corpus(sequences, self.items.texts), owners, size, rng)
        if self._scoring is None or not self.catch_up(0, closed_only=True):
            return Summary(progress, draw, 0, np.zeros((0, 0), np.int64), np.zeros(0, np.int64))
        model, tally = self._scoring
        return Summary(progress, draw, model.recluster, tally.sums.copy(), tally.sizes.copy())

    def _with_stand_ins(
        self, closed: Closed, size: int, rng: np.random.Generator
    ) -> tuple[Sequences, np.ndarray[tuple[int], np.dtype[np.uint64]]]:
        slots = self.open.occupied()
        # By hash and not by slot, whose numbers depend on when keys were last compacted.
        slots = slots[np.argsort(self.open.keys.texts.hashes()[slots])]
        traces, _ = self.open.peek(rng.permutation(slots)[:size])
        sequences = Sequences.join([closed.sequences, traces.sequences])
        return sequences, np.append(closed.owners, traces.facts["owner"])

    def _share(self, total: int) -> int:
        return -(-total // self._of)

    def _numbered(self, sequences: Sequences) -> Sequences:
        assert self._scoring
        if len(self._in_model) < self.items.size:
            new = self.items.texts.take(np.arange(len(self._in_model), self.items.size))
            self._in_model = np.append(self._in_model, self._scoring.model.items.find(new))
        return sequences.renumbered(self._in_model)

    def _close_due(self) -> Cuts:
        slots, watermarks = self.open.due()
        self._uncount(slots)
        return self.open.close(slots, watermarks)

    def _force(self, slots: Int64s, reason: int) -> list[Assignments]:
        if not len(slots):
            return []
        self._uncount(slots)
        return self._finalise(self.open.force(slots, reason))

    def _finalise(self, cuts: Cuts) -> list[Assignments]:
        assignments = []
        if len(cuts):
            traces = self.open.release(cuts)
            self.closed += traces.size
            labels = np.full(traces.size, UNCOUNTED, np.int32)
            if self._scoring:
                model, verdicts = self._scoring.model, self._enter(traces.sequences)
                assignments = [Assignments(traces, model.answers(verdicts), True, model.number)]
                labels = verdicts.labels
            else:
                self.waiting.append(traces)
            # A wrong clock must not keep its sequence, and all behind it, from ageing.
            ends = np.minimum(traces.facts["end"], self.open.clock.newest)
            self.window.add(Closed(traces.sequences, traces.facts["owner"].copy(), ends, labels))
        self._expire()
        return assignments

    def _enter(self, sequences: Sequences) -> Verdicts:
        assert self._scoring
        model, tally = self._scoring
        verdicts = []
        for _, matched in model.match(self._numbered(sequences)):
            verdicts.append(model.clusterer.assign(matched))
            tally.add(matched, verdicts[-1].labels, 1)
        return Verdicts.join(verdicts)

    def _expire(self) -> None:
        clock = self.open.clock
        oldest = clock.newest + clock.idle - microseconds(self._settings.window_age)
        for closed in self.window.expire(oldest):
            counted = np.flatnonzero(closed.labels != UNCOUNTED)
            if self._scoring and len(counted):
                model, tally = self._scoring
                for rows, matched in model.match(self._numbered(closed.sequences.take(counted))):
                    tally.add(matched, closed.labels[counted[rows]], -1)

    def _uncount(self, slots: Int64s) -> None:
        """Take open sequences out of the supports before they change."""
        self._count_open(np.unique(slots[self.open.slots["counted"][slots]]), -1)

    def _count_open(self, slots: Int64s, sign: int) -> None:
        if self._scoring and len(slots):
            model, tally = self._scoring
            for _, matched in model.match(self._numbered(self.open.peek(slots)[0].sequences)):
                tally.count(matched, sign)
            self.open.slots["counted"][slots] = sign > 0

    def _provisional(self, touched: Int64s) -> list[Assignments]:
        """For each key, the sequence with its latest event, if that has changed cluster."""
        if self._scoring is None:
            return []
        traces, slots = self.open.peek(touched)
        if not traces.size:
            return []
        latest = np.maximum.reduceat(traces.positions, traces.sequences.starts[:-1])
        order = np.lexsort((latest, slots))
        current = order[np.append(np.diff(slots[order]) != 0, True)]
        model = self._scoring.model
        answers = model.answers(model.judge(self._numbered(traces.sequences.take(current))))
        digests = traces.facts["id"][current] + answers.clusters.astype(np.uint64)
        news = np.flatnonzero(digests != self.open.slots["told"][slots[current]])
        self.open.slots["told"][slots[current]] = digests
        if not len(news):
            return []
        return [Assignments(traces.take(current[news]), answers.take(news), False, model.number)]

    def _compact_items(self) -> None:
        """Now and then, forget the names of items that no sequence held has any more."""
        if self.items.size < self._compact_items_at:
            return
        held = [self.open.items(), *(chunk.sequences.items for chunk in self.window.chunks)]
        held += [traces.sequences.items for traces in self.waiting]
        used = np.arange(self.items.size) < self._end_items.size
        for items in held:
            used[items] = True
        numbers = (np.cumsum(used) - 1).astype(np.int32)
        self.items = Vocabulary(self.items.texts.take(np.flatnonzero(used)))
        self.open.items()[:] = numbers[self.open.items()]
        self.window.renumber(numbers)
        self.waiting = [t._replace(sequences=t.sequences.renumbered(numbers)) for t in self.waiting]
        self._in_model = np.zeros(0, np.int32)
        self._compact_items_at = max(2 * self.items.size, _FEWEST_ITEMS_TO_COMPACT)
