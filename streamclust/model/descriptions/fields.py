"""A description as it is stored and published. A field added later needs a default."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Trait:
    """A pattern or an ending, and how common it is in a cluster."""

    pattern: str
    support: float  # the share of the cluster's sequences that have it
    lift: float  # that, over the share of all sequences


@dataclass(frozen=True)
class Lack:
    """An item that is common elsewhere and rare in a cluster."""

    item: str
    support: float | None  # None if too few of the cluster's keys have it, or none
    overall: float  # the share of all sequences that have it


@dataclass(frozen=True)
class Path:
    """Steps that much of a cluster goes through in order."""

    items: tuple[str, ...]  # each is a step, such as "A + B"; others may come between
    support: float


@dataclass(frozen=True)
class Condition:
    """A record algorithm's rule, and how well it singles out a cluster."""

    rule: str
    support: float
    precision: float  # the share of the sequences that meet it which are in the cluster


_NESTED: dict[str, type] = {"patterns": Trait, "lacks": Lack, "endings": Trait, "rules": Condition}


@dataclass(frozen=True)
class Description:
    """All that a card says of a cluster."""

    cluster: int
    share: float
    duration: float | None = None  # the median, in seconds
    patterns: tuple[Trait, ...] = ()
    name: str = ""
    withheld: bool = False  # it has too few keys for even its share to be shown
    size: int | None = None  # in the sample; in a replay, among all of its sequences
    length: float | None = None  # the median, in events
    paths: tuple[Path, ...] = ()  # one for each audience
    lacks: tuple[Lack, ...] = ()
    endings: tuple[Trait, ...] = ()
    rules: tuple[Condition, ...] = ()
    stability: float | None = None
    sample: int | None = None  # how many members all but the size and share were counted on
    outdated: bool = False  # an edit has changed its members since they were counted

    @property
    def uncounted(self) -> bool:
        """Whether it is of a cluster that an edit has only just made."""
        return self.outdated and not self.share

    @staticmethod
    def from_json(fields: dict[str, Any]) -> "Description":
        nested: dict[str, Any] = {
            name: tuple(kind(**each) for each in fields[name]) for name, kind in _NESTED.items()
        }
        nested["paths"] = tuple(Path(tuple(p["items"]), p["support"]) for p in fields["paths"])
        return Description(**fields | nested)
