"""The steps of a backfill on one machine, in memory that does not grow with the input."""

import contextlib
import functools
import pickle
import tempfile
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Executor

from streamclust.backfill.pieces import Pieces, in_pieces
from streamclust.backfill.steps import Survey, cut_piece, labelled, model_for
from streamclust.backfill.threads import map_ahead
from streamclust.columns.batch import SequenceBatch
from streamclust.columns.events import Events
from streamclust.model.assignments import Assignments
from streamclust.model.model import Model
from streamclust.output.terminal import Census
from streamclust.settings import Settings

OnProgress = Callable[[str, int, int | None], None]  # the stage, events done, and events in all

_MOST_PIECES_AT_ONCE = 4


class OneModel:
    """Labels every sequence with one model, fitted on a sample of them all."""

    def __init__(
        self, settings: Settings, model: Model | None, census: Census, pool: Executor, threads: int
    ) -> None:
        self.model = model
        self.held: list[SequenceBatch] = []  # what a report looks at
        self._settings, self._census, self._pool = settings, census, pool
        self._map = functools.partial(map_ahead, pool, min(threads, _MOST_PIECES_AT_ONCE))

    def finals(
        self, events: Iterable[Events], timed: bool, progress: OnProgress
    ) -> Generator[Assignments, None, None]:
        settings = self._settings
        with contextlib.closing(_Shelf()) as shelf:
            with in_pieces(events, self._map) as pieces:
                survey = Survey.total(self._cut(pieces, timed, shelf, progress), settings)
            self._census.skipped += survey.skipped
            progress("Clustering", 0, shelf.events)
            self.model = model = model_for(survey, self.model, settings)
            self.held = [survey.sample]
            # The threads share out the pieces, or the blocks of the only one.
            map_blocks = map if len(pieces.readers) > 1 else self._pool.map
            label = functools.partial(
                labelled, model=model, settings=settings, map_blocks=map_blocks
            )
            done = 0
            for blocks in self._map(label, shelf.batches()):
                for finals in blocks:
                    yield finals
                    done += int(finals.traces.facts["length"].sum())
                    progress("Clustering", done, shelf.events)

    def _cut(
        self, pieces: Pieces, timed: bool, shelf: "_Shelf", progress: OnProgress
    ) -> Iterator[Survey]:
        def cut(read: Callable[[], Iterable[Events]]) -> tuple[SequenceBatch, Survey]:
            return cut_piece(read(), self._settings, timed, pieces.newest)

        for batch, survey in self._map(cut, pieces.readers):
            shelf.add(batch)
            progress("Cutting", shelf.events, None)
            yield survey


class _Shelf:
    """Sequences that wait for their model: the first batch in memory, and the rest on disk."""

    def __init__(self) -> None:
        self.events = 0
        self._first: list[SequenceBatch] = []
        self._others = 0
        self._file = tempfile.SpooledTemporaryFile(1)  # noqa: SIM115 (made by the first write)

    def add(self, batch: SequenceBatch) -> None:
        self.events += int(batch.facts["length"].sum())
        if self._first:
            pickle.dump(batch, self._file, pickle.HIGHEST_PROTOCOL)
            self._others += 1
        else:
            self._first.append(batch)

    def batches(self) -> Iterator[SequenceBatch]:
        yield self._first.pop()
        self._file.seek(0)
        for _ in range(self._others):
            yield pickle.load(self._file)

    def close(self) -> None:
        self._file.close()
