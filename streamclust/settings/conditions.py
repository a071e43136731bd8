"""When a setting has an effect. Each names its conditions where it is declared."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from pydantic import BaseModel

if TYPE_CHECKING:
    from streamclust.settings.loading import Settings

Group = TypeVar("Group", bound=BaseModel)


class Use(NamedTuple):
    """What settings are about to be used for."""

    command: str  # or the Python class or function that was called
    offered: Collection[str]  # the settings that it takes
    algorithm: str | None  # None until a stored model tells; the command, if it runs none
    reads_files: bool = False

    @property
    def live(self) -> bool:
        return self.command in ("run", "demo", "Engine")


@dataclass(frozen=True)
class Condition:
    """Something that must hold for a setting to have an effect."""

    holds: Callable[["Settings", Use], object]
    otherwise: str  # ends "... does not apply", and may name the {command} or the {algorithm}


def only(*conditions: Condition) -> Callable[[type[Group]], type[Group]]:
    """Puts conditions on every setting of a group."""

    def mark(group: type[Group]) -> type[Group]:
        for field in group.model_fields.values():
            field.metadata[:0] = conditions
        return group

    return mark


def under(*algorithms: str) -> Condition:
    return Condition(lambda _, use: use.algorithm in (None, *algorithms), "to {algorithm}")


def not_under(*algorithms: str) -> Condition:
    return Condition(lambda _, use: use.algorithm not in algorithms, "to {algorithm}")


LIVE = Condition(lambda _, use: use.live, "to {command}, which is not live")
CUTTING = Condition(
    lambda settings, use: use.live or (settings.cuts_sequences and settings.as_live),
    "when each key is one whole sequence, or without --as-live",
)
FITTING = Condition(lambda settings, _: not settings.freeze, "under --freeze")
FITTING_OR_SHOWING = Condition(  # a page samples and describes under a frozen model too
    lambda settings, use: not settings.freeze or use.live or settings.report, "under --freeze"
)
READING_FILES = Condition(lambda _, use: use.reads_files, "to a topic's messages")
