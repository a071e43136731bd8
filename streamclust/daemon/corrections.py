"""What a checkpoint writes to NAME.corrections: those that came after their finals."""

from collections.abc import Callable

import orjson

from streamclust.columns.texts import Texts
from streamclust.daemon.context import Context
from streamclust.daemon.current import Said
from streamclust.kafka.producer import Messages
from streamclust.kafka.regrouping import origins
from streamclust.output.corrections import correction_messages
from streamclust.sequencing.corrections.case import LateCorrections
from streamclust.sequencing.corrections.live import Corrections
from streamclust.sequencing.erasures import Erasures, Whose

_MESSAGE_BYTES = 300  # about


class LateTopic:
    """Gathers one partition's late corrections between checkpoints."""

    def __init__(self, context: Context, number: int) -> None:
        self._context, self._number = context, number
        self._held: list[LateCorrections] = []

    def collect(self, corrections: Corrections) -> int:
        """Take over those of the last step. Returns the bytes that they will take."""
        late, corrections.late = corrections.late, []
        self._held += late
        return _MESSAGE_BYTES * sum(each.events.size for each in late)

    def erase(self, erasures: Erasures) -> None:
        kept = ((each, ~erasures.covers(Whose.of_events(each.events))) for each in self._held)
        self._held = [
            LateCorrections(each.events.filtered(rows), each.sequences[rows])
            for each, rows in kept
            if rows.any()
        ]

    def capture(self) -> Callable[[], list[Messages]]:
        """The rest of the work can be on any thread."""
        held, self._held = self._held, []
        return lambda: [messages for late in held for messages in self._messages(late)]

    def _messages(self, late: LateCorrections) -> list[Messages]:
        context, (sources, offsets) = self._context, origins(late.events.positions)
        if not context.layout.regrouped:
            sources[:] = self._number
        places = [
            (*context.layout.source(source, context.topics), offset)
            for source, offset in zip(sources.tolist(), offsets.tolist(), strict=True)
        ]
        lines = (orjson.dumps(each).decode() + "\n" for each in correction_messages(late, places))
        said = Said(late.events.keys, Texts.of(lines))
        return context.messages(context.topics.corrections, self._number, said)
