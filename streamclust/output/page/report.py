"""The page of a replay."""

from streamclust.columns.batch import SequenceBatch
from streamclust.columns.events import SECOND
from streamclust.ingest.source import Source
from streamclust.model.assignments import Assignments
from streamclust.model.model import Model
from streamclust.output.history import History
from streamclust.output.page import contents, page, totals
from streamclust.output.terminal import Census
from streamclust.settings import Settings


class Reporter:
    def __init__(self, source: Source, settings: Settings) -> None:
        self._source, self._settings, self._history = source, settings, History(settings.min_keys)

    def count(self, finals: Assignments, model: Model | None) -> None:
        ends = finals.traces.facts["end"] // (SECOND if self._source.timed else 1)
        self._history.count(finals, ends)
        if model:  # dated to the period, and not to one key's event
            self._history.follow(model, self._history.latest)

    def page(self, model: Model | None, held: list[SequenceBatch], census: Census) -> bytes:
        ledger = self._source.ledger
        skipped = ledger.skipped + census.skipped
        feed = totals(ledger.read, skipped, census.sizes.total(), census.outliers)
        feed |= {"state": "replay", "timed": self._source.timed}
        data = contents(model, [held], self._settings)
        return page(data | {"history": self._history.view(), "feed": feed})
