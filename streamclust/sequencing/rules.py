"""Where one sequence of a key ends and the next begins, for streams and finite input alike."""

from typing import NamedTuple

from streamclust.columns.batch import DURATION, END_ITEM, GAP
from streamclust.columns.events import microseconds
from streamclust.columns.texts import Texts, Vocabulary
from streamclust.kernels import lean_kernel
from streamclust.settings.engine import SequenceSettings


class Rules(NamedTuple):
    """The settings that cut, as kernels take them."""

    gap: int
    max_duration: int
    max_length: int
    end_items: int  # items numbered below this end a sequence
    sets: bool  # the events of one time have no order, so all of them go with an end item


def rules_and_names(settings: SequenceSettings) -> tuple[Rules, Vocabulary]:
    """The rules, and the vocabulary to number items by, which begins with the end items."""
    names = Vocabulary(Texts.of(sorted(settings.end_item)))
    gap, max_duration = microseconds(settings.gap), microseconds(settings.max_duration)
    return Rules(gap, max_duration, settings.max_length, names.size, settings.ties == "sets"), names


@lean_kernel
def deadline(rules: Rules, start: int, last_item: int, last_time: int) -> tuple[int, int]:
    """The latest time that an event may have and still join a sequence, and why."""
    if last_item < rules.end_items:
        return last_time if rules.sets else last_time - 1, END_ITEM
    if start + rules.max_duration < last_time + rules.gap:
        return start + rules.max_duration, DURATION
    return last_time + rules.gap, GAP


@lean_kernel
def is_fragment(rules: Rules, ended_at: int, start: int, last_item: int) -> bool:
    """Whether what follows an end item trails after it, and is no sequence in its own right."""
    return start <= ended_at + rules.gap and last_item >= rules.end_items
