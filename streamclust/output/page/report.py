"""The page of a replay."""

from streamclust.columns.batch import SequenceBatch
from streamclust.columns.events import SECOND
from streamclust.ingest.source import Source
from streamclust.model.assignments import Assignments
from streamclust.model.model import Model
from streamclust.output.census import Census
from streamclust.output.figures import with_figures
from streamclust.output.history import History
from streamclust.output.page import contents, page, totals
from streamclust.output.page.origin import named_settings
from streamclust.settings import Settings


class Reporter:
    """Counts a replay's finals over time, and makes its report."""

    def __init__(self, source: Source, settings: Settings) -> None:
        self._source, self._settings, self.history = source, settings, History(settings.min_keys)

    def count(self, finals: Assignments, model: Model | None) -> None:
        ends = finals.traces.facts["end"] // (SECOND if self._source.timed else 1)
        self.history.count(finals, ends)
        if model:  # dated to the period, and not to one key's event
            self.history.follow(model, self.history.latest)

    def page(self, model: Model | None, held: list[SequenceBatch], census: Census) -> bytes:
        ledger = self._source.ledger
        skipped = ledger.skipped + census.skipped
        feed = totals(ledger.read, skipped, census.sizes.total(), census.outliers)
        feed |= {"state": "replay", "timed": self._source.timed, "unassigned": census.sizes[-1]}
        if model:
            self.history.follow(model, self.history.latest)
            model = census.sized(model)
        data = contents(model, [held], self._settings, windowed=self._settings.as_live)
        data = with_figures(data, census.shown_figures())
        data |= {"input": self._source.name, "settings": named_settings(self._settings)}
        return page(data | {"history": self.history.view(), "feed": feed})
