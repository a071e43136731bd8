"""What is done with one partition's records between checkpoints: clustering, or forwarding.

A stage does no I/O. It takes records and idle time, and hands over what a checkpoint must hold.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from aiokafka import TopicPartition

from streamclust.columns.events import Events
from streamclust.daemon.context import Context
from streamclust.daemon.unpublished import Unpublished
from streamclust.engine.erasing import Erased
from streamclust.ingest.message_batch import MessageBatch
from streamclust.kafka.checkpoints import Checkpoint
from streamclust.kafka.erasures import APPLIED
from streamclust.kafka.layout import check_keys
from streamclust.kafka.producer import Messages
from streamclust.kafka.topics import where
from streamclust.sequencing.erasures import Erasures

_ON_REQUEST = {"filtered", "dropped", "retraction"}  # as the settings ask, so no dead letters
AWAITS_EVENTS = "awaits_events"  # in the note of a partition of the input that has had none


class Stage(ABC):
    """One partition's work. `held` is roughly the bytes of output that wait for a checkpoint."""

    def __init__(self, context: Context, number: int, kept_in: str) -> None:
        self.context, self.number = context, number
        self.name = where(TopicPartition(kept_in, number))
        # The number of the last request for erasure that it has carried out.
        self.erased = max(context.erasures.done, context.erasures.applied.get(self.name, 0))
        self.changed = False
        self.held = 0
        self.unpublished: Unpublished | None = None  # if it reads what a predecessor has read too
        self.note: dict[str, Any] = {}  # small facts that a checkpoint keeps beside the state
        self._notices: list[Messages] = []  # dead letters, and word of erasures

    @property
    def backlogged(self) -> bool:
        return False

    @abstractmethod
    def restore(self, state: bytes, source: str) -> None: ...

    @abstractmethod
    def take(self, records: Sequence[Any]) -> None: ...

    @abstractmethod
    def wait(self, seconds: float) -> None: ...

    @abstractmethod
    def interval(self, cost: float) -> float:
        """Seconds between checkpoints, if one of every partition here costs so much CPU time."""

    @abstractmethod
    def capture(self) -> Callable[[], Checkpoint]:
        """Take over the outputs and copy the state. The rest of the work can be on any thread."""

    def start(self) -> None:  # noqa: B027
        """From now until `stop`, this is the partition's one live stage."""

    def stop(self) -> None: ...  # noqa: B027

    def carry_out_erasures(self) -> None:
        """The next checkpoint then says so."""
        log = self.context.erasures
        if log.requested > self.erased:
            erased, self.erased = self._erase(log.after(self.erased)), log.requested
            removed = {"open": erased.open_events, "closed": erased.closed_sequences}
            self._notices += [
                *log.findings(erased.found),
                log.notice(APPLIED, self.erased, stage=self.name, removed=removed),
            ]
            self.changed = True
        # The leader deletes regrouped events only once a checkpoint is past them.
        self.changed |= log.requested > log.done and self.context.layout.regrouped

    @abstractmethod
    def _erase(self, erasures: Erasures) -> Erased: ...

    def _events(self, records: Sequence[Any]) -> Events:
        context, ledger = self.context, self.context.status.ledger
        topic = context.layout.source(self.number, context.topics).topic
        events = context.reader.events(records, ledger, topic)
        # Only at the first events, as no message may stop a stream that is under way.
        if events.size and self.note.pop(AWAITS_EVENTS, False):
            context.reader.require_known_unit(topic)
        check_keys(context.layout, events.keys, self.number)
        wanted = context.settings.dead_letters or not events.size
        skips = ledger.latest_skips() if wanted else []
        reasons = {offset: why for offset, why in skips if why not in _ON_REQUEST}
        context.status.unusable = 0 if events.size else context.status.unusable + len(reasons)
        if context.settings.dead_letters and reasons:
            batch = MessageBatch.of(records)
            faulty = batch.take(np.flatnonzero(np.isin(batch.offsets(), list(reasons))))
            self._bury([(record, reasons[record.offset]) for record in faulty])
        self.changed = True
        events = self.unpublished.events(events) if self.unpublished else events
        return context.pseudonyms.apply(events)

    def _bury(self, letters: list[tuple[Any, str]]) -> None:
        room = 3 * self.context.message_bytes // 4  # for each, so that the letter is never refused
        keys = [record.key and record.key[:room] for record, _ in letters]
        values = [record.value and record.value[:room] for record, _ in letters]
        headers = [
            [
                ("reason", reason.encode()),
                ("topic", r.topic.encode()),
                ("partition", b"%d" % r.partition),
                ("offset", b"%d" % r.offset),
            ]
            for r, reason in letters
        ]
        topic_partition = self.context.output(self.context.topics.dead, self.number)
        self._notices.append(Messages(topic_partition, keys, values, headers))
        self.held += sum(100 + len(part or b"") for part in keys + values)

    def _hand_over(self) -> list[Messages]:
        notices, self._notices, self.held, self.changed = self._notices, [], 0, False
        return notices
