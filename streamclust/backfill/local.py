"""The steps of a backfill on one machine, in memory that does not grow with the input."""

import functools
import itertools
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping

from streamclust.backfill.linking import Linker
from streamclust.backfill.pieces import Map, in_pieces
from streamclust.backfill.spool import Spool
from streamclust.backfill.steps import Survey, cut_piece, labelled, model_for, newest_of
from streamclust.columns.batch import SequenceBatch
from streamclust.columns.events import NEVER, Events
from streamclust.ingest.files.table import in_parallel
from streamclust.model.assignments import Assignments
from streamclust.model.model import Model
from streamclust.output.census import Census
from streamclust.settings import Settings

OnProgress = Callable[[str, int, int | None], None]  # the stage, events done, and events in all

_MOST_PIECES_AT_ONCE = 4


class OneModel:
    """Labels every sequence with one model, fitted on a sample of them all."""

    def __init__(
        self, settings: Settings, model: Model | None, census: Census, threads: int
    ) -> None:
        self.model = model
        self.held: list[SequenceBatch] = []  # what a report looks at
        self._settings, self._census = settings, census
        self._events = 0
        self.displays: Mapping[str, str] = {}  # what the input calls its items, once it is read
        self._map = functools.partial(in_parallel, threads=min(threads, _MOST_PIECES_AT_ONCE))

    def finals(
        self, events: Iterable[Events], timed: bool, progress: OnProgress
    ) -> Generator[Assignments, None, None]:
        settings, numbers = self._settings, list[int]()
        with Spool[SequenceBatch]() as spool:

            def surveys() -> Iterator[Survey]:
                for batch, survey in self._cut(events, timed, progress):
                    numbers.append(spool.put(batch))
                    yield survey

            survey = Survey.total(surveys(), settings)
            self._census.skipped += survey.skipped
            progress("Clustering", 0, self._events)
            self.model = model = model_for(survey, self.model, settings, self.displays)
            self.held = [survey.sample]
            # The threads share out the pieces, or the blocks of the only one.
            each_piece: Map = self._map if numbers[1:] else map
            label = functools.partial(labelled, model=model, settings=settings)
            done = survey.skipped.total()
            for finals in itertools.chain.from_iterable(each_piece(label, map(spool.get, numbers))):
                yield finals
                done += int(finals.traces.facts["length"].sum())
                progress("Clustering", done, self._events)

    def _cut(
        self, batches: Iterable[Events], timed: bool, progress: OnProgress
    ) -> Iterator[tuple[SequenceBatch, Survey]]:
        newest, done, linker = NEVER, 0, Linker(self._settings)

        def watched(events: Events) -> Events:
            nonlocal newest
            newest, self._events = newest_of(events, newest), self._events + events.size
            return events

        def pieces() -> Iterator[Events]:
            nonlocal done
            for piece in in_pieces(linker.linked(map(watched, batches)), self._map):
                progress("Cutting", done, self._events)
                done += piece.size
                yield piece

        def cut(piece: Events) -> tuple[SequenceBatch, Survey]:
            return cut_piece(linker.finished(piece), self._settings, timed, newest)

        return self._map(cut, pieces())
