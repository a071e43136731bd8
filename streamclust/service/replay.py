"""The replay loop: a finite source through the engine, the same way every time."""

import contextlib
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

from streamclust.engine.engine import Engine
from streamclust.engine.events import Events
from streamclust.engine.model import Model
from streamclust.engine.model_format import dump_model
from streamclust.engine.traces import Assignments
from streamclust.engine.whole import answer_all, fit_whole, group
from streamclust.errors import StreamclustError
from streamclust.ingest.files.source import FileSource
from streamclust.ingest.ordering import in_steps, in_time_order
from streamclust.output.annotated import Annotations
from streamclust.output.atomic import writing
from streamclust.output.lines import json_lines
from streamclust.output.tables import table_writer
from streamclust.output.terminal import Census
from streamclust.sequences.packed import Corpus
from streamclust.service.models import starting_model
from streamclust.settings import Settings

Report = Callable[[str, int, int | None], None]  # the stage, events done, and events in all
Step = tuple[Model | None, list[Assignments]]

_LARGEST_STEP = 1 << 16
_FINALS_AT_ONCE = 1 << 13


def replay(source: FileSource, settings: Settings, report: Report) -> Census:
    """Nothing appears at any of the output paths unless the whole replay succeeds."""
    model, census = starting_model(settings), Census()
    with contextlib.ExitStack() as files:
        out = settings.out and files.enter_context(table_writer(settings.out))
        events_out = settings.events_out and files.enter_context(table_writer(settings.events_out))
        model_out = settings.save_model and files.enter_context(writing(settings.save_model))
        annotations = None
        in_pieces = settings.gap or settings.end_item or settings.max_duration
        run = _streamed if in_pieces or settings.given("max_length") else _whole
        for model, finals in run(source, model, settings, census, report):  # noqa: B020
            census.follow(model)
            for assignments in finals:
                census.count(assignments)
                if out:
                    out.write_assignments(json_lines(assignments, source.timed))
                if events_out:
                    annotations = annotations or Annotations(source.ledger.read)
                    annotations.note(assignments)
        if not census.sizes:
            raise StreamclustError(f"no sequence has --min-length {settings.min_length} events")
        if events_out and annotations:
            annotations.write(source.rows(), events_out)
        if model_out and model:
            model_out.write(dump_model(model))
    return census


def _whole(
    source: FileSource, model: Model | None, settings: Settings, census: Census, report: Report
) -> Iterator[Step]:
    traces, names, skipped = group(_reading(source, report), settings)
    census.skipped = skipped
    if not traces.size:
        return
    report("Clustering", 0, source.ledger.events)
    if model is None or not settings.freeze:
        model = fit_whole(model, traces, names, settings)
    with ThreadPoolExecutor(settings.threads or os.cpu_count()) as pool:
        answers = answer_all(model, Corpus(traces.sequences, names), pool.map)
    for rows, piece in traces.pieces(_FINALS_AT_ONCE):
        yield model, [Assignments(piece, answers.take(rows), True, model.number)]
        report("Clustering", source.ledger.events * rows.stop // traces.size, source.ledger.events)


def _streamed(
    source: FileSource, model: Model | None, settings: Settings, census: Census, report: Report
) -> Iterator[Step]:
    engine = Engine(settings, model, ordered=True)
    with in_time_order(_reading(source, report), settings.threads) as ordered:
        for events in in_steps(ordered, _step_sizes()):
            yield engine.model, engine.feed(events, provisional=False)
            released = engine.learn()
            yield engine.model, released
            report("Clustering", engine.partition.events, source.ledger.events)
    finals = engine.finish()
    census.skipped = engine.partition.skipped
    yield engine.model, finals


def _reading(source: FileSource, report: Report) -> Iterator[Events]:
    for events in source.events():
        yield events
        report("Reading", source.ledger.read, None)


def _step_sizes() -> Iterator[int]:
    """Models change only between steps: small ones at first, while there is most to learn."""
    size = 512
    while True:
        yield size
        size = min(size + size // 8, _LARGEST_STEP)
