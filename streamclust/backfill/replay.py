"""The replay loop: a finite source through the engine, the same way every time."""

import contextlib
import os
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from streamclust.columns.batch import SequenceBatch
from streamclust.columns.events import FOREVER, NEVER, Events, microseconds
from streamclust.engine.engine import Engine
from streamclust.errors import StreamclustError
from streamclust.ingest.ordering import in_steps, in_time_order
from streamclust.ingest.pseudonyms import Pseudonyms
from streamclust.ingest.source import Source
from streamclust.model.assignments import Assignments
from streamclust.model.fitting import elaborate, fit
from streamclust.model.model import Model
from streamclust.model.sampling import by_hash, first
from streamclust.output.annotated import annotating
from streamclust.output.atomic import writing
from streamclust.output.lines import json_messages
from streamclust.output.model_files import saving_model
from streamclust.output.tables import table_writer
from streamclust.output.terminal import Census
from streamclust.sequencing.cutting import cut
from streamclust.settings import Settings

OnProgress = Callable[[str, int, int | None], None]  # the stage, events done, and events in all
Sink = Callable[[Assignments], None]

_LARGEST_STEP = 1 << 17
_LONGEST_LAG = _LARGEST_STEP
_ITEMS_AT_ONCE = 1 << 16


class Replay:
    """One run over a finite source, starting from `model` if there is one."""

    def __init__(
        self, source: Source, settings: Settings, model: Model | None, progress: OnProgress
    ) -> None:
        self.model, self.census = model, Census()
        self._source, self._settings, self._progress = source, settings, progress
        self._pool = ThreadPoolExecutor((settings.threads or os.cpu_count() or 1) + 1)  # one learns
        self._pseudonyms = Pseudonyms(settings)
        self._held: list[SequenceBatch] = []  # what a report looks at

    def run(self) -> None:
        """Nothing appears at any of the output paths unless the whole replay succeeds."""
        settings = self._settings
        with self._pool, contextlib.ExitStack() as outputs:
            outputs.enter_context(saving_model(settings, lambda: self.model))
            sinks = [self.census.count, *self._sinks(outputs)]
            for finals in self._streamed() if settings.cuts_sequences else self._whole():
                self.census.follow(self.model)
                for sink in sinks:
                    sink(finals)
            if not self.census.sizes:
                raise StreamclustError(f"no sequence has --min-length {settings.min_length} events")
            if self.model and (settings.save_model or settings.report):
                self.model = elaborate(self.model, settings)

    def _sinks(self, outputs: contextlib.ExitStack) -> Iterator[Sink]:
        settings, source = self._settings, self._source
        if settings.report:  # entered first, it is written only when all the rest has been
            yield outputs.enter_context(self._reporting(settings.report))
        if settings.out:
            out = outputs.enter_context(table_writer(settings.out))
            yield outputs.enter_context(
                _behind(lambda finals: out.write_assignments(finals, source.timed))
            )
        if settings.out_topic:
            from streamclust.kafka.blocking import topic_sink  # slow to import

            send = outputs.enter_context(topic_sink(settings.out_topic, settings))
            yield lambda finals: send(
                finals.traces.keys.to_bytes(), json_messages(finals, source.timed)
            )
        if settings.events_out:
            writer = outputs.enter_context(table_writer(settings.events_out))
            yield outputs.enter_context(annotating(source, writer))

    @contextlib.contextmanager
    def _reporting(self, path: Path) -> Iterator[Sink]:
        from streamclust.output.page.report import Reporter  # not worth importing otherwise

        reporter = Reporter(self._source, self._settings)
        with writing(path) as file:
            yield lambda finals: reporter.count(finals, self.model)
            file.write(reporter.page(self.model, self._held, self.census))

    def _whole(self) -> Iterator[Assignments]:
        settings, ledger = self._settings, self._source.ledger
        batch, skipped = cut(self._events(), settings, self._source.timed)
        self.census.skipped += skipped
        if not batch.size:
            return
        self._held = [batch]
        self._progress("Clustering", 0, ledger.events)
        if self.model is None or not settings.freeze:
            sample = by_hash(batch, settings.sample_size, settings.seed)
            self.model = fit(self.model, first(sample, settings.sample_size), batch.size, settings)
        answers = self.model.label(batch, self._pool.map)
        for rows, block in batch.blocks(_ITEMS_AT_ONCE):
            yield Assignments(block, answers.take(rows), True, self.model.number)
            self._progress("Clustering", ledger.events * rows.stop // batch.size, ledger.events)

    def _streamed(self) -> Iterator[Assignments]:
        """A model is learnt beside the steps, and installed a fixed number of events later."""
        engine = Engine(
            self._settings, self.model, ordered=True, thorough=False, map_blocks=self._pool.map
        )
        learning: Future[Model] | None = None
        ready_at = 0
        with in_time_order(self._events()) as ordered:
            total = self._source.ledger.events
            for events in in_steps(ordered, _step_sizes()):
                yield from engine.feed(events, provisional=False)
                done = engine.partition.events
                if learning and done >= ready_at:
                    yield from self._install(engine, learning.result())
                    learning = None
                if not learning and (job := engine.request()):
                    learning, ready_at = self._pool.submit(job), done + min(done // 8, _LONGEST_LAG)
                self._progress("Clustering", done, total)
        if learning:
            yield from self._install(engine, learning.result())
        last = engine.finish()
        self.model = engine.model
        self.census.skipped += engine.partition.skipped
        self._held = engine.partition.window.batches()
        yield from last

    def _install(self, engine: Engine, model: Model) -> list[Assignments]:
        self.model = model
        self.census.follow(model)
        return engine.install(model)

    def _events(self) -> Iterator[Events]:
        settings, skipped = self._settings, self.census.skipped
        since, until = _moment(settings.since, NEVER), _moment(settings.until, FOREVER)
        for events in self._source.events():
            if settings.since or settings.until:
                within = np.flatnonzero((events.times >= since) & (events.times < until))
                skipped["out_of_range"] += events.size - len(within)
                events = events.take(within)
            if events.size:
                yield self._pseudonyms.apply(events)
            self._progress("Reading", self._source.ledger.read, None)
        if skipped["out_of_range"] == self._source.ledger.events:
            raise StreamclustError("no event is between --since and --until")


@contextlib.contextmanager
def _behind(sink: Sink) -> Iterator[Sink]:
    """The sink on a thread of its own, in order and at most a few calls behind."""
    calls: deque[Future[None]] = deque()

    def call(finals: Assignments) -> None:
        calls.append(thread.submit(sink, finals))
        if len(calls) > 4:
            calls.popleft().result()

    with ThreadPoolExecutor(1) as thread:
        yield call
        for pending in calls:
            pending.result()


def _moment(time: datetime | None, default: int) -> int:
    return microseconds(time.replace(tzinfo=time.tzinfo or UTC).timestamp()) if time else default


def _step_sizes() -> Iterator[int]:
    """Models change only between steps: small ones at first, while there is most to learn."""
    size = 512
    while True:
        yield size
        size = min(size + size // 8, _LARGEST_STEP)
