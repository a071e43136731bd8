"""Compile every kernel before serving: compiling on the event loop would stall its heartbeats."""

import numpy as np
from aiokafka import TopicPartition

from streamclust.columns.details import PERSON, RATE, TIME
from streamclust.columns.events import Events
from streamclust.columns.roles import with_details, with_roles
from streamclust.columns.texts import Texts
from streamclust.columns.versions import (
    AMENDMENT,
    CONTENT,
    COUNTS,
    KIND,
    ORIGINAL,
    SERIES,
    Versions,
)
from streamclust.daemon.precompile import precompiling
from streamclust.engine import lookups
from streamclust.engine.engine import Engine
from streamclust.engine.learning import recluster, refresh
from streamclust.engine.partition import Partition
from streamclust.engine.storage.model_format import dump_model, load_model
from streamclust.engine.storage.snapshot import restore_partition, snapshot_of
from streamclust.ingest.messages import MessageReader
from streamclust.kafka.packing import packed
from streamclust.kafka.partitioners import PARTITIONERS
from streamclust.kafka.unpacking import warm_up_unpacking
from streamclust.model.assignments import Assignments
from streamclust.model.model import Model
from streamclust.output.lines import json_lines
from streamclust.settings import Settings


def warm_up(settings: Settings, model: Model | None) -> None:
    with precompiling(_algorithm(settings, model)):
        _warm_up_messages(settings)
        for assignments in _toy_run(settings, model):
            json_lines(assignments)


def warm_up_engine(settings: Settings, model: Model | None) -> None:
    """All that is needed where no message is read or written."""
    with precompiling(_algorithm(settings, model)):
        _toy_run(settings, model)


def _algorithm(settings: Settings, model: Model | None) -> str | None:
    return settings.algorithm or (model.algorithm if model else None)


def _warm_up_messages(settings: Settings) -> None:
    MessageReader(settings).warm_up()
    warm_up_unpacking()
    text = Texts.of(["text"])
    list(packed(TopicPartition("topic", 0), text, text, np.arange(1), 1024))
    for partitioner in PARTITIONERS.values():
        partitioner(Texts.of(["key"]), 2)


def _toy_run(settings: Settings, model: Model | None) -> list[Assignments]:
    algorithm, answers = _algorithm(settings, model), []
    toy = {"algorithm": algorithm, "gap": 1.0, "min_length": 1, "window": 20, "k": None}
    toy |= {"model": None, "freeze": False}
    settings = settings.model_copy(update=toy)
    rng = np.random.default_rng(0)
    rows = [(f"{(n + 1) // 6}", f"{n // 6 % 3}{rng.integers(3)}", n / 20) for n in range(600)]
    engine = Engine(settings)

    def events(first: int, stop: int) -> Events:
        plain = Events.of(rows[first:stop], first)
        marks = np.ones(plain.size, np.uint8)
        details = {PERSON: plain.keys, f"{RATE}.any": marks, f"{TIME}.none": marks}
        asked = settings.person or settings.outcome
        plain = plain._replace(details=details if asked else None, stamped=marks)
        plain = _corrected(plain) if settings.has_corrections else plain
        return _linked(plain) if settings.has_links else plain

    engine.feed(events(0, 300))
    for first in 300, 450:
        model = recluster(engine.model, engine.summaries(), settings)
        engine.install(load_model(dump_model(model), "the warm-up"))
        engine.partition.catch_up()
        answers += engine.feed(events(first, first + 150))
        refresh(model, engine.summaries(), settings)
    engine.wait(0)
    lookups.listed(engine.view(), None, None, None, 1)
    restore_partition(Partition(settings), snapshot_of(engine.partition)(), model, "the warm-up")
    engine.partition.save(since=1)
    return answers


def _corrected(events: Events) -> Events:
    """Some amend an event by its id, and some by its series."""
    numbers = events.positions.astype(np.uint64)
    kinds = np.where(numbers % 5, ORIGINAL | COUNTS, AMENDMENT | COUNTS).astype(np.uint8)
    versions: Versions = {KIND: kinds, CONTENT: numbers, SERIES: (numbers + 1) // 4 + 1}
    return events._replace(ids=(numbers + 1) // 2 + 1, versions=versions)


def _linked(events: Events) -> Events:
    """Some are on devices, some name only a person, and some merge one."""
    persons = events.keys.take(np.arange(events.size) // 2)
    formers = Texts.of("0" * (row % 9 == 0) for row in range(events.size))
    return with_roles(with_details(events, person=persons), merged_from=formers)
