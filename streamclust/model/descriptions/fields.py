"""A description as it is stored and published. A field added later needs a default."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Trait:
    pattern: str
    support: float  # the share of the cluster's sequences that have it
    lift: float  # that, over the share of all sequences


@dataclass(frozen=True)
class Lack:
    item: str
    support: float | None  # None if too few of the cluster's keys have it, or none
    overall: float  # the share of all sequences that have it


@dataclass(frozen=True)
class Path:
    items: tuple[str, ...]  # other events may come between them
    support: float


@dataclass(frozen=True)
class Condition:
    rule: str
    support: float
    precision: float  # the share of the sequences that meet it which are in the cluster


_NESTED: dict[str, type] = {"patterns": Trait, "lacks": Lack, "endings": Trait, "rules": Condition}


@dataclass(frozen=True)
class Description:
    cluster: int
    share: float
    duration: float | None = None  # the median, in seconds
    patterns: tuple[Trait, ...] = ()
    name: str = ""
    withheld: bool = False  # it has too few keys for even its share to be shown
    size: int | None = None  # in the sample
    length: float | None = None  # the median, in items
    paths: tuple[Path, ...] = ()  # one for each audience
    lacks: tuple[Lack, ...] = ()
    endings: tuple[Trait, ...] = ()
    rules: tuple[Condition, ...] = ()
    stability: float | None = None

    def worded(self) -> "Description":
        return self

    @staticmethod
    def from_json(fields: dict[str, Any]) -> "Description":
        nested: dict[str, Any] = {
            name: tuple(kind(**each) for each in fields[name]) for name, kind in _NESTED.items()
        }
        nested["paths"] = tuple(Path(tuple(p["items"]), p["support"]) for p in fields["paths"])
        return Description(**fields | nested)


@dataclass(frozen=True)
class Sketch(Description):
    """Only a share, until more is asked for: most of a replay's models are never read."""

    _words: Callable[[], Description] = field(kw_only=True, compare=False, repr=False)

    def worded(self) -> Description:
        return self._words()
