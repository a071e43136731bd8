"""Rules that define a segment, such as `has purchase` or `duration>30m`."""

import operator
import re
import unicodedata
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from streamclust.columns.batch import SequenceBatch
from streamclust.columns.ragged import starts_of
from streamclust.columns.texts import UNKNOWN, Texts, Vocabulary
from streamclust.errors import StreamclustError
from streamclust.kernels import Bools
from streamclust.settings.kinds import seconds

SYNTAX = "has ITEM, lacks ITEM, starts at ITEM, ends at ITEM, length>N or duration>30m"
_ABOUT_ITEMS = re.compile(r"(has|lacks|starts at|ends at) +(.+)", re.DOTALL)
_COMPARISON = re.compile(r"(length|duration) *([<>]=?) *(.+)")
_OPERATORS: dict[str, Callable[[Any, float], Bools]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


class Rule(NamedTuple):
    """One test of a sequence. It names its items, so it does not depend on any fit."""

    text: str  # as it was given
    subject: str
    items: tuple[str, ...] = ()  # any one of them will do
    comparison: str = ""
    bound: float = 0

    @staticmethod
    def parse(text: str, known: Callable[[str], list[str]]) -> "Rule":
        """`known` gives the items that some words stand for, since an item may contain "or"."""
        text = unicodedata.normalize("NFC", text).strip()
        if found := _ABOUT_ITEMS.fullmatch(text):
            choices = [found[2]] if known(found[2]) else found[2].split(" or ")
            items = (item for words in choices for item in known(words) or [words])
            return Rule(text, found[1], tuple(items))
        try:
            if found := _COMPARISON.fullmatch(text):
                bound = int(found[3]) if found[1] == "length" else seconds(found[3])
                return Rule(text, found[1], (), found[2], bound)
        except ValueError:
            pass
        raise StreamclustError(f"the rule {text!r} is not of the form {SYNTAX}")

    @staticmethod
    def restore(fields: dict[str, Any]) -> "Rule":
        return Rule(**fields)._replace(items=tuple(fields["items"]))

    def holds(self, batch: SequenceBatch) -> Bools:
        """The batch must have its own item names: a fit's numbers hide the items that it lacks."""
        if self.comparison:
            values = batch.facts["length"] if self.subject == "length" else batch.durations
            return _OPERATORS[self.comparison](values, self.bound)
        firsts, stops = batch.sequences.starts[:-1], batch.sequences.starts[1:]
        if self.subject == "starts at":
            steps = batch.step_starts
            stops = steps.take(np.searchsorted(steps, firsts, "right"), mode="clip")
        elif self.subject == "ends at":
            steps = batch.step_starts
            firsts = steps.take(np.searchsorted(steps, stops) - 1, mode="clip")
        before = starts_of(self._is_wanted(batch))
        return np.asarray((before[stops] > before[firsts]) != (self.subject == "lacks"))

    def _is_wanted(self, batch: SequenceBatch) -> Bools:
        wanted, items = Vocabulary(Texts.of(self.items)), batch.sequences.items
        if batch.alphabet > len(items):  # a partition's batches share all of its names
            return np.asarray(wanted.find(batch.names.take(items)) != UNKNOWN)
        return np.asarray(wanted.find(batch.names) != UNKNOWN)[items]
