"""Writing to the regrouped topic, as one of its sources."""

import time
from collections.abc import Callable
from typing import Any

from streamclust.columns.events import SECOND, Events
from streamclust.daemon.context import Context
from streamclust.kafka.producer import Messages
from streamclust.kafka.regrouping import route, wrap
from streamclust.sequencing.clock import Report


class Sender:
    """Sends events to the partitions of their keys, each lot followed by the source's report."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._told_all_at = 0.0

    def owes_all(self, silence: int) -> bool:
        """Every partition is due a report each second, or less often after a long silence."""
        return time.monotonic() - self._told_all_at >= min(max(1, silence / SECOND / 20), 5)

    def capture(
        self, batches: list[Events], report: Report, note: dict[str, Any], to_all: bool
    ) -> Callable[[], list[Messages]]:
        """Counts them in the note. The rest of the work can be on any thread."""
        context, partitions = self._context, self._context.layout.partitions
        if to_all:
            self._told_all_at = time.monotonic()
        parts = route(Events.join(batches), report.source, partitions) if batches else {}
        before = note.get("sent", [0] * partitions)
        sent = [n + (parts[home].size if home in parts else 0) for home, n in enumerate(before)]
        note["sent"] = sent

        def wrapped(home: int) -> Messages:
            target = context.output(context.topics.regrouped, home)
            return wrap(target, parts.get(home), report, sent[home], context.message_bytes)

        return lambda: list(map(wrapped, range(partitions) if to_all else parts))
