"""What the engine needs of a set of patterns, however it was found."""

from typing import NamedTuple, Protocol

from streamclust.columns.batch import SequenceBatch
from streamclust.columns.sequences import Sequences
from streamclust.patterns.rows import Rows

LONGEST_NAME = 200  # letters of an item that are shown


class Pattern(NamedTuple):
    """Items in order."""

    items: tuple[int, ...]
    gaps: bool  # whether other events may come between the items

    def text(self, names: list[str]) -> str:
        return (" … " if self.gaps else " → ").join(
            names[item][:LONGEST_NAME] for item in self.items
        )


class Patterns(Protocol):
    """Numbered patterns that sequences can be matched against."""

    @property
    def size(self) -> int: ...

    def pattern(self, index: int) -> Pattern: ...

    def count(self, sequences: Sequences) -> Rows:
        """How often each pattern occurs in each sequence; absent patterns are not stored."""


class Matched(NamedTuple):
    """Sequences with their pattern counts, so that matching is done once for all its uses."""

    batch: SequenceBatch
    counts: Rows

    @staticmethod
    def of(batch: SequenceBatch, patterns: Patterns) -> "Matched":
        return Matched(batch, patterns.count(batch.sequences))

    @property
    def sequences(self) -> Sequences:
        return self.batch.sequences
