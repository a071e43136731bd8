"""Everything that one input partition knows: open sequences, window, and running statistics."""

from collections import Counter

import numpy as np
from numpy.random import Generator

from streamclust.columns.batch import SequenceBatch
from streamclust.columns.events import Events, microseconds
from streamclust.columns.stored import Stored
from streamclust.columns.texts import Vocabulary
from streamclust.engine.alarm import EXCESS, FEWEST, Alarm
from streamclust.engine.open_answers import OpenAnswers, Review, no_answers, review_for
from streamclust.engine.scoring import Scoring
from streamclust.engine.summary import Progress, Summary
from streamclust.engine.window import UNCOUNTED, Chunk, Window
from streamclust.kernels import Int64s
from streamclust.model import sampling
from streamclust.model.assignments import Answers, Assignments
from streamclust.model.model import Model
from streamclust.model.reasons import explained
from streamclust.sequencing.clock import Clock, live_clock
from streamclust.sequencing.sequencer import Sequencer
from streamclust.settings import Settings

_FEWEST_NAMES_TO_COMPACT = 65_536
_SAMPLE_SURPLUS = 4  # how far above its even share of the sample a busy partition may go
_KEPT_FROM_BEFORE = 2000  # sequences at least, so that a burst of strangers costs no cluster


class Partition:
    """Cuts its events, labels what closes, and keeps that in its window."""

    def __init__(self, settings: Settings, of: int = 1, clock: Clock | None = None) -> None:
        """One `of` so many partitions, which share the limits of the settings evenly."""
        self.settings, self._of = settings, of
        self.sequencer = Sequencer(settings, clock or live_clock(settings), of)
        self.open = self.sequencer.open
        self.window = Window(self._share(settings.window))
        self.waiting: list[SequenceBatch] = []  # closed before there was a model that knew them
        self.alarm = Alarm()
        self.waits_for_learner = False  # whether finals may be held back while the alarm is raised
        self._held_again = False
        self._review: Review | None = None
        self.scoring: Scoring | None = None
        self.closed = 0
        self._compact_names_at = _FEWEST_NAMES_TO_COMPACT

    @property
    def events(self) -> int:
        return self.sequencer.events

    @property
    def skipped(self) -> Counter[str]:
        return self.sequencer.skipped

    @property
    def progress(self) -> Progress:
        return Progress(self.events, self.closed, self.open.size, self.window.size)

    @property
    def answers(self) -> OpenAnswers:
        return OpenAnswers(self.sequencer)

    @property
    def holding(self) -> bool:
        """Whether finals wait for a recluster, as the feed has become strange to the model."""
        return self.alarm.raised and self.waits_for_learner

    @property
    def backlogged(self) -> bool:
        """Whether so much waits for a model that no more events should be fed."""
        first_is_late = self.closed > max(self.window.size, self.settings.first_fit_at)
        return self.holding if self.scoring else first_is_late

    def feed(
        self, events: Events, provisional: bool = True, patience: int = 0
    ) -> list[Assignments]:
        self.sequencer.corrections.start_step()
        assignments = self._finalise(self.sequencer.feed(events, patience))
        if provisional and self.scoring:
            assignments += self._news(self.scoring)
        if self.open.names.size >= self._compact_names_at:
            self.forget_unused_names()
        return assignments

    def wait(self, seconds: float = 0) -> list[Assignments]:
        before = self.events
        self.sequencer.corrections.start_step()
        assignments = self._finalise(self.sequencer.wait(seconds))
        if self.scoring and (self.events != before or self.sequencer.corrections.changed):
            assignments += self._news(self.scoring)  # of what links had held
        return assignments

    def review(self) -> list[Assignments]:
        """Go a little further with the review that the last new model began."""
        slots = self._review.more(self.sequencer) if self._review else None
        if slots is None or self.scoring is None:
            self._review = None
            return []
        return self._provisional(self.scoring, *self.answers.sequences(slots))

    def finish(self) -> list[Assignments]:
        return self._finalise(self.sequencer.finish())

    def forget_open(self, clock: Clock) -> None:
        """Drop the open sequences, which go on elsewhere, and start again by another clock."""
        old, self.sequencer = self.sequencer, Sequencer(self.settings, clock, self._of)
        self.open = self.sequencer.open
        self.open.names, self.open.late = old.open.names, old.open.late
        self.sequencer.events, self.sequencer.skipped = old.events - old.open.events, old.skipped

    def install(self, model: Model) -> list[Assignments]:
        """Assign with this model from now on. After a recluster the statistics have to catch up."""
        self._review = review_for(model, self.scoring.model if self.scoring else None, self._review)
        if self.scoring and self.scoring.model.digest == model.digest:
            self.scoring.model = model
        else:
            self.scoring = Scoring(model)
            if self.alarm.raised:  # what came long before the change would only drown it
                self.window.keep_latest(self._relevant())
            self.alarm = Alarm()
            self.window.uncount()
        return [] if self.holding else self.release()

    def release(self, for_good: bool = False) -> list[Assignments]:
        """Answer what has waited. The model may have been begun before those closed, so if they
        raise the alarm anew they wait once more."""
        if not (self.scoring and self.waiting):
            return []
        closed, self.waiting, model = SequenceBatch.join(self.waiting), [], self.scoring.model
        answers = model.label(closed)
        if for_good or self.alarm.raised or self._held_again:
            finals = [self.assignments(model, closed, answers)]
        else:
            finals = self._answered(closed, answers, model)
        self._held_again = bool(self.waiting)
        return finals

    def assignments(
        self, model: Model, batch: SequenceBatch, answers: Answers, final: bool = True
    ) -> Assignments:
        plain = model.assignments(batch, answers, final)
        return explained(plain, model) if self.settings.why else plain

    def catch_up(self, items: float = np.inf) -> bool:
        """Bring about so many items into the statistics. Returns whether they equal a recount."""
        if self.scoring is None:
            return True
        stale, done = [], True
        for chunk in (chunk for chunk in self.window.chunks if chunk.labels[0] == UNCOUNTED):
            if not (done := items > 0):
                break
            stale.append(chunk.between(0, chunk.uncounted))
            items -= stale[-1].items
        if stale:
            labels, _ = self.scoring.enter(Chunk.join(stale).batch)
            for chunk in stale:
                chunk.labels[:], labels = np.split(labels, [len(chunk.labels)])
        return done

    def summary(self) -> Summary:
        """The sums are included only if they have caught up with the model."""
        size = self.settings.sample_size
        size = min(self._share(_SAMPLE_SURPLUS * size), size)
        rng = np.random.default_rng([self.settings.seed, self.events])
        members, progress = SequenceBatch.join(self.window.batches()), self.progress
        members = members.between(max(members.size - self._relevant(), 0), members.size)
        if progress.window < min(progress.open, size) and not self.alarm.raised:
            members = SequenceBatch.join([members, self._stand_ins(size, rng)])
        sample = sampling.shuffled(members, size, rng)
        strange_to = self.scoring.model.digest if self.scoring and self.alarm.raised else None
        if self.scoring is None or not self.catch_up(0):
            nothing = np.zeros((0, 0), np.int64), np.zeros(0, np.int64)
            return Summary(progress, sample, None, *nothing, strange_to)
        digest, stats = self.scoring.model.digest, self.scoring.stats
        return Summary(progress, sample, digest, stats.sums.copy(), stats.sizes.copy(), strange_to)

    def save(self, since: int = 0, entered: int | None = None) -> Stored:
        """A copy, which another thread can pack. The arguments are for `storage.increments`."""
        return {
            "sequencer": self.sequencer.save(since),
            "closed": self.closed,
            "alarm": self.alarm.save(),
            "window": self.window.save(entered),
            "waiting": SequenceBatch.join(self.waiting).save() if self.waiting else None,
            "digest": self.scoring and self.scoring.model.digest,
            "stats": self.scoring.stats.save() if self.scoring and not since else None,
        }

    def restore(self, stored: Stored, model: Model | None) -> list[Assignments]:
        """Fill a new partition and give it the present model, which releases what waited."""
        self.sequencer.restore(stored["sequencer"])
        names, self.closed = self.open.names.texts, stored["closed"]
        self.window.restore(stored["window"], names)
        self.alarm = Alarm(**stored["alarm"])
        if stored["waiting"]:
            self.waiting = [SequenceBatch.restore(stored["waiting"], names)]
        if model and stored["digest"] == model.digest:
            self.scoring, self._review = Scoring(model), Review(model)
            if stored["stats"]:
                self.scoring.stats.restore(stored["stats"])
            else:
                self.window.uncount()
        return self.install(model) if model else []

    def _stand_ins(self, size: int, rng: Generator) -> SequenceBatch:
        slots = self.open.occupied()
        # By hash and not by slot, whose numbers depend on when keys were last compacted.
        slots = slots[np.argsort(self.open.keys.texts.hashes()[slots])]
        chosen, _ = self.sequencer.peek(rng.permutation(slots)[:size])
        return sampling.without_late(chosen).anonymous()

    def _share(self, total: int) -> int:
        return -(-total // self._of)

    def _finalise(self, batches: list[SequenceBatch]) -> list[Assignments]:
        assignments = []
        for closed in batches:
            labels = np.full(closed.size, UNCOUNTED, np.int32)
            if self.scoring:
                self.answers.forget(closed)
                labels[:], answers = self.scoring.enter(closed)
                assignments += self._answered(closed, answers, self.scoring.model)
            else:
                self.waiting.append(closed)
            self.closed += closed.size
            if len(late := np.flatnonzero(closed.facts["late"])):  # answered, but not learnt from
                if self.scoring:
                    self.scoring.leave(closed.take(late), labels[late])
                closed, labels = sampling.without_late(closed), np.delete(labels, late)
            # A wrong clock must not keep its sequence, and all behind it, from ageing.
            ends = np.minimum(closed.facts["end"], self.open.clock.newest)
            self.window.add(Chunk(closed.anonymous(), ends, labels))
        self._expire()
        return assignments

    def _answered(self, closed: SequenceBatch, answers: Answers, model: Model) -> list[Assignments]:
        """The finals of these, but for any that are to wait for a model that knows them."""
        if not self.settings.freeze:
            excess = max(self._share(EXCESS), FEWEST)
            count = self.alarm.watch(answers.outliers, model.fit.outliers.expected_share, excess)
            if self.holding and count < closed.size:
                self.waiting.append(closed.between(count, closed.size))
                closed, answers = closed.between(0, count), answers.take(slice(count))
        return [self.assignments(model, closed, answers)] if closed.size else []

    def _relevant(self) -> int:
        """How many of the window's latest sequences the learner is to look at."""
        if self.alarm.raised:
            return self.alarm.since + max(self.alarm.since, self._share(_KEPT_FROM_BEFORE))
        # A frozen model's drift is to show at once, and not when the window has turned over.
        return self._share(self.settings.sample_size) if self.settings.freeze else self.window.size

    def _expire(self) -> None:
        clock = self.open.clock
        oldest = clock.newest + clock.idle - microseconds(self.settings.window_age)
        self.count_out(self.window.expire(oldest))

    def count_out(self, left: list[Chunk]) -> None:
        """Take what has left the window out of the statistics."""
        counted = [chunk.between(chunk.uncounted, len(chunk.labels)) for chunk in left]
        if self.scoring and counted:
            leaving = Chunk.join(counted)
            self.scoring.leave(leaving.batch, leaving.labels)

    def _news(self, scoring: Scoring) -> list[Assignments]:
        """The provisionals that the last events call for."""
        assignments = []
        if self.sequencer.corrections.changed:
            prefixes, slots, gone = self.answers.reopen(*self.sequencer.corrected())
            assignments += self._provisional(scoring, prefixes, slots)
            if gone.size:
                assignments.append(scoring.model.assignments(gone, no_answers(gone.size), False))
        return assignments + self._provisional(scoring, *self.sequencer.grown())

    def _provisional(
        self, scoring: Scoring, prefixes: SequenceBatch, slots: Int64s
    ) -> list[Assignments]:
        """For these open sequences, the answers that have changed."""
        if not prefixes.size:
            return []
        answers = scoring.model.predict_prefix(prefixes, scoring.numbered(prefixes))
        news = self.answers.note(slots, prefixes, answers, scoring.model.number)
        if not len(news):
            return []
        changed = prefixes._replace(positions=None).take(news)
        return [self.assignments(scoring.model, changed, answers.take(news), final=False)]

    def forget_unused_names(self) -> None:
        names, columns = self.open.names, self.open.name_columns()
        used = np.arange(names.size + 1) < self.open.rules.end_items  # the last stands for -1
        for column in columns:
            used[column] = True
        for batch in self.window.batches() + self.waiting:
            used[batch.sequences.items] = True
        numbers = (np.cumsum(used) - 1).astype(np.int32)
        self.open.names = names = Vocabulary(names.texts.take(np.flatnonzero(used[:-1])))
        for column in columns:
            column[:] = numbers[column]
        self.window.renumber(numbers, names.texts)
        self.waiting = [batch.renumbered(numbers, names.texts) for batch in self.waiting]
        if self.scoring:
            self.scoring.forget_names()
        self._compact_names_at = max(2 * names.size, _FEWEST_NAMES_TO_COMPACT)
