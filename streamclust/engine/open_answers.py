"""The provisional answer that stands for each open sequence.

It is kept in the key's slot as it was published, so look-ups and counts agree with the topics.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamclust.algorithms.protocol import UNASSIGNED
from streamclust.columns.batch import SequenceBatch
from streamclust.columns.ragged import distinct
from streamclust.columns.texts import Texts, Vocabulary
from streamclust.kernels import Bools, Int64s
from streamclust.model.assignments import Answers
from streamclust.model.model import Model
from streamclust.sequencing.sequencer import Sequencer

NO_MODEL = 0  # as the number of the model that answered: there is no answer
_SCORE_STEPS = 1000  # as many as are published
_REVIEW_SLOTS, _REVIEW_EVENTS = 50_000, 100_000  # at a time, between batches


class OpenAnswers:
    """Reads and writes the answers in the slots of a sequencer."""

    def __init__(self, sequencer: Sequencer) -> None:
        self._sequencer, self._slots = sequencer, sequencer.open.slots

    def note(self, slots: Int64s, prefixes: SequenceBatch, answers: Answers, model: int) -> Int64s:
        """Keep those that are news, and return their rows."""
        old, ids = self._slots.take(slots), prefixes.facts["id"].astype(np.uint32)
        same = (old["told"] == ids) & (old["model"] != NO_MODEL)
        same &= (old["cluster"] == answers.clusters) & (old["outlier"] == answers.outliers)
        news = np.flatnonzero(~same)
        slots, (clusters, scores, outliers) = slots[news], answers.take(news)
        self._slots["told"][slots], self._slots["model"][slots] = ids[news], model
        self._slots["cluster"][slots], self._slots["outlier"][slots] = clusters, outliers
        self._slots["score"][slots] = scores * _SCORE_STEPS + 0.5
        return news

    def forget(self, closed: SequenceBatch) -> None:
        """Unless the answer is of a later sequence of the same key."""
        slots = self._sequencer.open.keys.find(closed.keys)
        held = self._slots.take(slots)
        over = (held["told"] == closed.facts["id"].astype(np.uint32)) | (held["events"] == 0)
        self._slots["model"][slots[over]] = NO_MODEL

    def reopen(
        self, before: SequenceBatch, slots: Int64s
    ) -> tuple[SequenceBatch, Int64s, SequenceBatch]:
        """Forget the answers of these sequences, which have been corrected. Returns what their keys
        have now, with the slots; and with a length of 0, those that had an answer and are gone."""
        before, slots = before.take(np.flatnonzero(slots >= 0)), slots[slots >= 0]
        held = self._slots.take(slots)
        stood = (held["model"] != NO_MODEL) & (held["told"] == before.facts["id"].astype(np.uint32))
        prefixes, filled = self.sequences(distinct(slots))
        self._slots["model"][slots] = NO_MODEL
        gone = before.take(np.flatnonzero(stood & ~np.isin(slots, filled)))
        gone.facts["length"] = 0
        return prefixes, filled, gone._replace(positions=None)

    def find(self, keys: Texts) -> Int64s:
        """Each key's slot if an answer stands there, and otherwise -1."""
        slots = self._sequencer.open.keys.find(keys).astype(np.int64)
        known = np.flatnonzero(slots >= 0)
        slots[known[~_stands(self._slots.take(slots[known]))]] = -1
        return slots

    def where(self, cluster: int | None = None, outlier: bool | None = None) -> Int64s:
        """The slots whose answer has this cluster and this flag, as far as those are given."""
        wanted = _stands(self._slots)
        for name, value in ("cluster", cluster), ("outlier", outlier):
            if value is not None:
                wanted &= self._slots[name] == value
        return np.flatnonzero(wanted)

    def by_cluster(self) -> dict[int, int]:
        sizes = np.bincount((self._slots["cluster"] + 2) * _stands(self._slots))[1:]
        return {int(index) - 1: int(sizes[index]) for index in np.flatnonzero(sizes)}

    def sequences(self, slots: Int64s) -> tuple[SequenceBatch, Int64s]:
        """One for each slot, with that slot: the one that was answered, or else the key's last."""
        batch, slots = self._sequencer.peek(slots)
        answered = self._slots["told"][slots] == batch.facts["id"].astype(np.uint32)
        order = np.lexsort((answered, slots))
        rows = order[np.diff(slots[order], append=-1) != 0]
        return batch.take(rows), slots[rows]

    def of(self, slots: Int64s) -> tuple[Answers, NDArray[np.int32]]:
        """With the number of the model that gave each."""
        held = self._slots.take(slots)
        scores = held["score"] / _SCORE_STEPS
        return Answers(held["cluster"].copy(), scores, held["outlier"].copy()), held["model"]


class Review:
    """One pass over the slots, for sequences that cannot wait for their next event to be answered.

    Those are the ones with no answer, no cluster, or a cluster that the model no longer has. When
    users have changed the clusters, it is all of them.
    """

    def __init__(self, model: Model, everyone: bool = False) -> None:
        self.everyone = everyone
        self._ids = model.ids[:0] if everyone else model.ids
        self._keys: Vocabulary | None = None
        self._next = self._stop = 0

    def more(self, sequencer: Sequencer) -> Int64s | None:
        """The next few slots; None once all have been seen."""
        if self._keys is not sequencer.open.keys:  # compaction has renumbered them
            self._keys, self._next = sequencer.open.keys, 0
            self._stop = self._keys.size  # later keys are answered as they come, and never stop
        first = self._next
        if not len(held := sequencer.open.slots[first : self._stop][:_REVIEW_SLOTS]):
            return None
        lacking = (held["model"] == NO_MODEL) | (held["cluster"] == UNASSIGNED)
        events = held["events"] * (lacking | ~np.isin(held["cluster"], self._ids))
        events = events[: np.searchsorted(np.cumsum(events), _REVIEW_EVENTS) + 1]
        self._next += len(events)
        return first + np.flatnonzero(events)


def review_for(model: Model, before: Model | None, under_way: Review | None) -> Review | None:
    """A refresh needs none, and the same fit with other clusters has been edited."""
    if before is None or before.digest != model.digest:
        return Review(model, bool(under_way and under_way.everyone))
    return under_way if np.array_equal(before.ids, model.ids) else Review(model, everyone=True)


def no_answers(size: int) -> Answers:
    return Answers(np.full(size, UNASSIGNED, np.int32), np.zeros(size), np.zeros(size, bool))


def _stands(slots: NDArray[Any]) -> Bools:
    return np.asarray((slots["model"] != NO_MODEL) & (slots["events"] > 0))
