"""`replay --as-live`: a finite source through the live engine, the same way every time."""

from collections.abc import Generator, Iterable, Iterator, Mapping
from concurrent.futures import Executor, Future

from streamclust.backfill.local import OnProgress
from streamclust.backfill.pieces import in_pieces
from streamclust.backfill.steps import handed_over, in_range, newest_of, require_sequences
from streamclust.columns.batch import SequenceBatch
from streamclust.columns.events import FOREVER, NEVER, Events
from streamclust.engine.engine import Engine
from streamclust.ingest.ordering import in_steps, in_time_order
from streamclust.model.assignments import Assignments
from streamclust.model.fitting import recounted
from streamclust.model.model import Model
from streamclust.model.sampling import by_hash
from streamclust.output.census import Census
from streamclust.sequencing.corrections.keyless import Keyless
from streamclust.sequencing.corrections.resolving import corrected
from streamclust.settings import Settings

_LARGEST_STEP = 1 << 17
_LONGEST_LAG = _LARGEST_STEP


class AsLive:
    """Labels each sequence as it closes, with the model of that moment."""

    def __init__(
        self, settings: Settings, model: Model | None, census: Census, pool: Executor
    ) -> None:
        self.model = model
        self.held: list[SequenceBatch] = []  # what a report looks at
        self._settings, self._census, self._pool = settings, census, pool
        self.displays: Mapping[str, str] = {}  # what the input calls its items, once it is read
        self._events, self._newest = 0, NEVER

    def finals(
        self, events: Iterable[Events], timed: bool, progress: OnProgress
    ) -> Generator[Assignments, None, None]:
        if self._settings.has_corrections:  # which have no place in the order of time
            events = self._corrected(events)
        for finals in self._live(map(self._watched, events), progress):
            rows = handed_over(finals.traces, self._settings, self._newest, self._census.skipped)
            if rows is None or len(rows):
                yield finals if rows is None else finals.take(rows)

    def _corrected(self, batches: Iterable[Events]) -> Iterator[Events]:
        keyless = Keyless(FOREVER)
        keyed = (events for events in map(keyless.taken_from, batches) if events.size)
        for piece in map(keyless.applied_to, in_pieces(keyed)):
            events, skipped = corrected(piece, for_good=not self._settings.has_links)
            self._census.skipped += skipped
            if (events := in_range(events, self._settings, self._census.skipped)).size:
                yield events
        require_sequences(self._events, self._settings)

    def _watched(self, events: Events) -> Events:
        self._newest = newest_of(events, self._newest)
        self._events += events.size
        return events

    def _live(self, events: Iterable[Events], progress: OnProgress) -> Iterator[Assignments]:
        """A model is learnt beside the steps, and installed a fixed number of events later."""
        engine = Engine(self._settings, self.model, ordered=True, thorough=False)
        engine.displays, self.model = self.displays, engine.model
        learning: Future[Model] | None = None
        ready_at = 0
        with in_time_order(events) as ordered:
            for step in in_steps(ordered, _step_sizes()):
                yield from engine.feed(step, provisional=False)
                done = engine.partition.events
                if learning and (done >= ready_at or engine.partition.holding):
                    yield from self._install(engine, learning.result())
                    learning = None
                if not learning and (job := engine.request()):
                    learning, ready_at = self._pool.submit(job), done + min(done // 8, _LONGEST_LAG)
                progress("Clustering", done, self._events)
        if learning:
            yield from self._install(engine, learning.result())
        last = engine.finish()
        require_sequences(engine.partition.closed, self._settings)
        self.model = engine.model
        self._census.skipped += engine.counts.skipped
        self.held = engine.partition.window.batches()
        if self.model and (self._settings.freeze or self.model.outdated):  # of other sequences
            sample = by_hash(SequenceBatch.join(self.held), self._settings.sample_size)
            self.model = recounted(self.model, sample, self._settings)
        yield from last

    def _install(self, engine: Engine, model: Model) -> list[Assignments]:
        self.model = model
        self._census.follow(model)
        return engine.install(model)


def _step_sizes() -> Iterator[int]:
    """Models change only between steps: small ones at first, while there is most to learn."""
    size = 512
    while True:
        yield size
        size = min(size + size // 8, _LARGEST_STEP)
