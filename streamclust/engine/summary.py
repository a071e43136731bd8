"""What a partition tells whoever learns: its progress, a sample, and its running sums."""

from collections.abc import Mapping
from typing import NamedTuple

from streamclust.columns.batch import SequenceBatch
from streamclust.columns.stored import Stored
from streamclust.columns.texts import Texts
from streamclust.kernels import Int64s
from streamclust.model import sampling


class Progress(NamedTuple):
    """How much a partition, or all of them, has seen and holds."""

    events: int = 0  # ever taken in
    closed: int = 0  # ever
    open: int = 0
    window: int = 0  # closed sequences now held

    @staticmethod
    def total(parts: "list[Progress]") -> "Progress":
        return Progress(*map(sum, zip(*parts, strict=True)))

    @property
    def sequences(self) -> int:
        return self.closed + self.open


class Summary(NamedTuple):
    """All that learning needs of one partition."""

    progress: Progress
    sample: SequenceBatch
    digest: str | None  # of the fit that the sums belong to; None if they have not caught up
    sums: Int64s
    sizes: Int64s
    strange_to: str | None = None  # the digest of a fit under which its alarm is raised
    displays: Mapping[str, str] = {}  # what the feed calls the items of the sample
    erased: int = 0  # the number of the last request for erasure that it reflects

    def with_displays(self, displays: Mapping[str, str]) -> "Summary":
        items = self.sample.names.to_list() if displays else []
        return self._replace(displays={item: displays[item] for item in items if item in displays})

    def save(self) -> Stored:
        return {
            "progress": list(self.progress),
            "names": self.sample.names.save(),
            "sample": self.sample.save(),
            "digest": self.digest,
            "sums": self.sums,
            "sizes": self.sizes,
            "strange_to": self.strange_to,
            "displays": list(self.displays.items()),
            "erased": self.erased,
        }

    @staticmethod
    def restore(stored: Stored) -> "Summary":
        sample = SequenceBatch.restore(stored["sample"], Texts.restore(stored["names"]))
        rest = (
            stored["digest"],
            stored["sums"],
            stored["sizes"],
            stored["strange_to"],
            dict(stored["displays"]),
            stored.get("erased", 0),
        )
        return Summary(Progress(*stored["progress"]), sample, *rest)


def merge_samples(summaries: list[Summary], size: int) -> SequenceBatch:
    """One sample, to which each partition gives in proportion to its traffic."""
    traffic = max(sum(summary.progress.sequences for summary in summaries), 1)
    parts = [
        sampling.first(s.sample, -(-size * s.progress.sequences // traffic)) for s in summaries
    ]
    return SequenceBatch.merge(parts).canonical()
