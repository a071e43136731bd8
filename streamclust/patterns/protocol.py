"""What the engine needs of a set of patterns, however it was found."""

from typing import NamedTuple, Protocol

from streamclust.columns.details import Details
from streamclust.columns.sequences import Sequences
from streamclust.patterns.rows import Rows

LONGEST_NAME = 200  # letters of an item that are shown


class Pattern(NamedTuple):
    items: tuple[int, ...]
    gaps: bool  # whether other events may come between the items

    def text(self, names: list[str]) -> str:
        return (" … " if self.gaps else " → ").join(
            names[item][:LONGEST_NAME] for item in self.items
        )


class Patterns(Protocol):
    @property
    def size(self) -> int: ...

    def pattern(self, index: int) -> Pattern: ...

    def count(self, sequences: Sequences) -> Rows:
        """How often each pattern occurs in each sequence; absent patterns are not stored."""


class Matched(NamedTuple):
    """Sequences with their pattern counts, so that matching is done once for all its uses."""

    sequences: Sequences
    counts: Rows
    details: Details | None = None

    @staticmethod
    def of(sequences: Sequences, patterns: Patterns, details: Details | None = None) -> "Matched":
        return Matched(sequences, patterns.count(sequences), details)
