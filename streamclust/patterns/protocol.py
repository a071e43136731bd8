"""What the engine needs of a set of patterns, however it was found."""

from typing import NamedTuple, Protocol

from streamclust.columns.batch import SequenceBatch
from streamclust.columns.delays import BOUNDS
from streamclust.columns.sequences import Sequences
from streamclust.kernels import Arrays
from streamclust.patterns.rows import Rows

LONGEST_NAME = 200  # letters of an item that are shown


class Delay(NamedTuple):
    """One side of a bound on the time from a sequence's start to an item's first occurrence."""

    bound: int  # an index into BOUNDS
    after: bool

    def __str__(self) -> str:
        return f"{'after' if self.after else 'within'} {list(BOUNDS)[self.bound]}"


class Pattern(NamedTuple):
    """Items in order, some perhaps in one step; or one item with its delay."""

    items: tuple[int, ...]
    gaps: bool  # whether other steps may come between its own
    tied: frozenset[int] = frozenset()  # the places whose item is in the step of the one before
    delay: Delay | None = None

    @property
    def steps(self) -> list[tuple[int, ...]]:
        steps: list[tuple[int, ...]] = []
        for place, item in enumerate(self.items):
            steps.append((*steps.pop(), item) if place in self.tied else (item,))
        return steps

    def text(self, names: list[str]) -> str:
        steps = (" + ".join(names[item][:LONGEST_NAME] for item in step) for step in self.steps)
        return (" … " if self.gaps else " → ").join(steps) + (
            f" {self.delay}" if self.delay else ""
        )


class Patterns(Protocol):
    """Numbered patterns that sequences can be matched against."""

    @property
    def size(self) -> int: ...

    def pattern(self, index: int) -> Pattern: ...

    def count(self, batch: SequenceBatch) -> Rows:
        """How often each pattern occurs in each sequence; absent patterns are not stored."""

    def to_arrays(self) -> Arrays: ...


class Matched(NamedTuple):
    """Sequences with their pattern counts, so that matching is done once for all its uses."""

    batch: SequenceBatch
    counts: Rows

    @staticmethod
    def of(batch: SequenceBatch, patterns: Patterns) -> "Matched":
        return Matched(batch, patterns.count(batch))

    @property
    def sequences(self) -> Sequences:
        return self.batch.sequences
