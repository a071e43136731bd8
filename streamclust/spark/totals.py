"""All that tasks send to the driver.

It travels as rows, and not through accumulators, so a task that is run again counts once.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field

import pyarrow as pa

from streamclust.backfill.steps import NOTHING, Survey
from streamclust.output.census import Census
from streamclust.output.history import History
from streamclust.settings import Settings
from streamclust.spark.source import Account


@dataclass
class Totals:
    """What some tasks have read, cut and labelled. Its size does not grow with theirs."""

    account: Account = field(default_factory=Account)
    survey: Survey = NOTHING
    census: Census = field(default_factory=Census)
    history: History | None = None
    schema: pa.Schema | None = None  # of the finals
    problem: str | None = None  # for the user to fix, so no reason to retry the task

    def merge(self, other: "Totals", settings: Settings) -> None:
        self.account.merge(other.account)
        if other.survey.sequences or other.survey.skipped:
            self.survey = Survey.total([self.survey, other.survey], settings)
        self.census.merge(other.census)
        if self.history and other.history:
            self.history.merge(other.history)
        self.history = self.history or other.history
        self.schema = self.schema or other.schema
        self.problem = self.problem or other.problem

    @staticmethod
    def of(parts: "Iterable[Totals]", settings: Settings) -> "Totals":
        total = Totals()
        for part in parts:
            total.merge(part, settings)
        return total
