"""A replay: a finite source is clustered, and its finals go to the outputs that are asked for."""

import contextlib
import functools
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, Any

from streamclust.algorithms.registry import algorithm_named
from streamclust.backfill.as_live import AsLive
from streamclust.backfill.behind import behind
from streamclust.backfill.local import OneModel, OnProgress
from streamclust.backfill.steps import admitted, check_handover, require_events, require_finals
from streamclust.columns.batch import SequenceBatch
from streamclust.columns.events import Events
from streamclust.engine.storage.model_file import starting_model
from streamclust.errors import StreamclustError
from streamclust.ingest.files.finding import would_find
from streamclust.ingest.pseudonyms import Pseudonyms
from streamclust.ingest.source import Source
from streamclust.kernels.cores import lending, usable_cores
from streamclust.model.assignments import Assignments
from streamclust.model.fitting import elaborate
from streamclust.model.model import Model
from streamclust.model.quality_by_k import Quality, qualities
from streamclust.model.sampling import by_hash
from streamclust.output.annotated import annotating
from streamclust.output.atomic import writing
from streamclust.output.census import Census
from streamclust.output.cluster_files import writing_clusters
from streamclust.output.clusters import clusters_of
from streamclust.output.figures import with_figures
from streamclust.output.lines import json_messages
from streamclust.output.model_files import saving_model
from streamclust.output.tables import table_writer
from streamclust.settings import Settings
from streamclust.settings.kinds import topic_names

if TYPE_CHECKING:
    from streamclust.output.page.report import Reporter

Sink = Callable[[Assignments], None]


def prepared(settings: Settings, inputs: list[Path]) -> tuple[Settings, Model | None]:
    """The model to start from, if any, and the settings with those that it carries."""
    _refuse_clashes(inputs, settings)
    check_handover(settings)
    model = starting_model(settings)
    return model.inherited(settings, str(settings.model)) if model else settings, model


class Replay:
    """One run over a finite source, starting from `model` if there is one.

    With `shown`, it keeps what `page` needs even if no report is to be written.
    """

    def __init__(
        self,
        source: Source,
        settings: Settings,
        model: Model | None,
        progress: OnProgress = lambda stage, done, total: None,
        shown: bool = False,
    ) -> None:
        self.source, self.settings, self.model, self.census = (
            source,
            settings,
            model,
            Census(settings),
        )
        self._progress = progress
        self._held: list[SequenceBatch] = []  # what a report looks at
        self._reporter: Reporter | None = None
        if shown or settings.report:
            from streamclust.output.page import report  # not worth importing otherwise

            self._reporter = report.Reporter(source, settings)

    def run(self, *sinks: Sink) -> None:
        """Nothing appears at any of the output paths unless the whole replay succeeds."""
        settings = self.settings
        with contextlib.ExitStack() as outputs:
            outputs.enter_context(saving_model(settings, lambda: self.model))
            outputs.enter_context(writing_clusters(settings.clusters_out, self.clusters))
            report = outputs.enter_context(writing(settings.report)) if settings.report else None
            self._label(outputs, *sinks)
            require_finals(self.census.sizes.total())
            for counted in self.source.ledger, self.census:  # by name, and not as they were met
                counted.skipped = Counter(dict(sorted(counted.skipped.items())))
            if self.model and (settings.save_model or self._reporter):
                self.model = elaborate(self.model, settings)
            self.census.follow(self.model)
            if report:
                report.write(self.page())

    def page(self) -> bytes:
        assert self._reporter
        return self._reporter.page(self.model, self._held, self.census)

    def clusters(self) -> dict[str, Any]:
        """As `/api/clusters` has them, with their sizes in this run."""
        assert self.model
        data = clusters_of(self.census.sized(self.model))
        return with_figures(data, self.census.shown_figures())

    def qualities(self) -> list[Quality]:
        """Of each k of `--compare-k`."""
        settings = self.settings
        if not (settings.compare_k and self.model):
            return []
        sample = by_hash(SequenceBatch.join(self._held), settings.sample_size)
        algorithm = algorithm_named(self.model.algorithm, settings.model_dump())
        first, last = settings.compare_k
        return list(qualities(sample, algorithm, range(first, last + 1), settings.seed))

    def _label(self, outputs: contextlib.ExitStack, *sinks: Sink) -> None:
        """Set the model, count every final, and give it to the outputs that take each one."""
        settings, threads = self.settings, self.settings.threads or usable_cores()
        sinks = self._count, *self._sinks(outputs), *sinks
        with lending(threads), ThreadPoolExecutor(1) as learner:
            labeller: OneModel | AsLive
            if settings.as_live and settings.cuts_sequences:  # or nothing closes before the end
                labeller = AsLive(settings, self.model, self.census, learner)
            else:
                labeller = OneModel(settings, self.model, self.census, threads)
            labeller.displays = self.source.ledger.displays
            everything = labeller.finals(self._events(), self.source.timed, self._progress)
            with contextlib.closing(everything):
                for finals in everything:
                    self.model = labeller.model
                    for sink in sinks:
                        sink(finals)
        self.model, self._held = labeller.model, labeller.held

    def _count(self, finals: Assignments) -> None:
        self.census.follow(self.model)
        self.census.count(finals)
        if self._reporter:  # only a live run's models have times of their own
            self._reporter.count(finals, self.model if self.settings.as_live else None)

    def _sinks(self, outputs: contextlib.ExitStack) -> Iterator[Sink]:
        settings, source = self.settings, self.source
        if settings.out:
            out = outputs.enter_context(table_writer(settings.out))
            write: Sink = functools.partial(
                out.write_assignments, timed=source.timed, marks_late=bool(settings.end_item)
            )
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

    def _events(self) -> Iterator[Events]:
        ledger, skipped = self.source.ledger, self.census.skipped
        pseudonyms = Pseudonyms(self.settings)
        for events in admitted(self.source.events(), self.settings, pseudonyms, skipped):
            yield events
            self._progress("Reading", ledger.read, None)
        require_events(ledger.events, skipped)


def _refuse_clashes(inputs: list[Path], settings: Settings) -> None:
    if settings.out_topic in topic_names(settings.topic):
        raise StreamclustError(f"cannot write to {settings.out_topic}: it is the topic of events")
    inputs, taken = [path for path in inputs if str(path) != "-"], set()
    outputs = settings.out, settings.events_out, settings.save_model, settings.report
    for target in map(str, filter(None, [*outputs, settings.clusters_out])):
        is_input = target != "-" and any(would_find(path, Path(target)) for path in inputs)
        if is_input or Path(target).resolve() in taken:
            raise StreamclustError(f"cannot write {target}: it is also an input or another output")
        taken.add(Path(target).resolve())
