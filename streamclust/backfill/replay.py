"""A replay: a finite source is clustered, and its finals go to the outputs that are asked for."""

import contextlib
import functools
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from streamclust.backfill.as_live import AsLive
from streamclust.backfill.local import OneModel, OnProgress
from streamclust.backfill.steps import admitted, require_events
from streamclust.backfill.threads import behind
from streamclust.columns.events import Events
from streamclust.ingest.source import Source
from streamclust.model.assignments import Assignments
from streamclust.model.fitting import elaborate
from streamclust.model.model import Model
from streamclust.output.annotated import annotating
from streamclust.output.atomic import writing
from streamclust.output.lines import json_messages
from streamclust.output.model_files import saving_model
from streamclust.output.tables import table_writer
from streamclust.output.terminal import Census
from streamclust.settings import Settings

Sink = Callable[[Assignments], None]


class Replay:
    """One run over a finite source, starting from `model` if there is one."""

    def __init__(
        self, source: Source, settings: Settings, model: Model | None, progress: OnProgress
    ) -> None:
        self.model, self.census = model, Census()
        self._source, self._settings, self._progress = source, settings, progress
        threads = settings.threads or os.cpu_count() or 1
        self._pool = ThreadPoolExecutor(threads + 1)  # one learns, or waits for the others
        self._labeller: OneModel | AsLive
        if settings.as_live and settings.cuts_sequences:  # or else nothing closes before the end
            self._labeller = AsLive(settings, model, self.census, self._pool)
        else:
            self._labeller = OneModel(settings, model, self.census, self._pool, threads)

    def run(self) -> None:
        """Nothing appears at any of the output paths unless the whole replay succeeds."""
        settings, labeller = self._settings, self._labeller
        with self._pool, contextlib.ExitStack() as outputs:
            outputs.enter_context(saving_model(settings, lambda: self.model))
            sinks = [self.census.count, *self._sinks(outputs)]
            everything = labeller.finals(self._events(), self._source.timed, self._progress)
            for finals in outputs.enter_context(contextlib.closing(everything)):
                self.model = labeller.model
                self.census.follow(self.model)
                for sink in sinks:
                    sink(finals)
            self.model = labeller.model
            if self.model and (settings.save_model or settings.report):
                self.model = elaborate(self.model, settings)

    def _sinks(self, outputs: contextlib.ExitStack) -> Iterator[Sink]:
        settings, source = self._settings, self._source
        if settings.report:  # entered first, it is written only when all the rest has been
            yield outputs.enter_context(self._reporting(settings.report))
        if settings.out:
            out = outputs.enter_context(table_writer(settings.out))
            write: Sink = functools.partial(out.write_assignments, timed=source.timed)
            yield outputs.enter_context(behind(write))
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
            file.write(reporter.page(self.model, self._labeller.held, self.census))

    def _events(self) -> Iterator[Events]:
        ledger, skipped = self._source.ledger, self.census.skipped
        for events in admitted(self._source.events(), self._settings, skipped):
            yield events
            self._progress("Reading", ledger.read, None)
        require_events(ledger.events, skipped)
