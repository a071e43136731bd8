"""What each record adds to an outcome, or to a test of its whole sequence."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamclust.columns.details import FROM, TO
from streamclust.columns.texts import Texts, Vocabulary
from streamclust.ingest import columns
from streamclust.ingest.mapping.expressions import Expression, Parser
from streamclust.ingest.records import Records
from streamclust.settings.outcomes import Measure


class Measurer:
    """Gives each record a number: its amount, or marks for what it is. 0 is nothing."""

    def __init__(
        self, measure: Measure, parser: Parser, numbers: Callable[[Texts], NDArray[Any]]
    ) -> None:
        self._numbers, text = numbers, measure.operands[0]
        self._condition = parser.condition(text) if measure.verb == "where" else None
        self.subject: Expression | None = self._condition.subject if self._condition else None
        if measure.verb == "sum":
            self.subject = parser.expression(text)
        self._items = Vocabulary()
        which = self._items.add(columns.composed(Texts.of(measure.operands)))
        self._marks = np.zeros(self._items.size + 1, np.uint8)  # the last is for other items
        np.bitwise_or.at(self._marks, which, np.array([FROM, TO], np.uint8)[: len(which)])

    def __call__(self, records: Records, items: Texts) -> NDArray[Any]:
        if self._condition:
            return self._condition(records).astype(np.uint8)
        if self.subject:
            amounts = self._numbers(self.subject(records))
            return np.where(np.isnan(amounts), 0, amounts)
        return self._marks.take(self._items.find(items))
