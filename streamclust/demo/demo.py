"""The live service on a simulated feed, with no broker."""

import asyncio
import time

import numpy as np
from rich.console import Console

from streamclust.columns.events import Events
from streamclust.daemon.learner import Learner
from streamclust.daemon.logs import start_logging
from streamclust.daemon.runtime import first_of, in_thread, stop_signal
from streamclust.daemon.warmup import warm_up_engine
from streamclust.demo.simulated import SCENARIOS, Feed
from streamclust.engine.engine import Engine
from streamclust.ingest import columns
from streamclust.ingest.mapping.expressions import Parser
from streamclust.ingest.mapping.measures import Measurer
from streamclust.ingest.records import Records
from streamclust.model.assignments import Assignments
from streamclust.model.model import Model
from streamclust.output.census import Census
from streamclust.output.model_files import saving_model
from streamclust.output.terminal.clusters import cluster_table
from streamclust.settings import Settings
from streamclust.web.server import serving
from streamclust.web.status import Status

_VISITS_A_SECOND = 400
_GAPS_A_SECOND = 2  # how fast simulated time runs
_TICK_SECONDS = 0.05
_NEWCOMER_AFTER = 30  # seconds, or half way through a demo that has an end


class Demo:
    """An engine, its web server and a simulated feed, on one event loop."""

    def __init__(self, settings: Settings) -> None:
        self._scenario = SCENARIOS[settings.scenario]
        hurried = {
            "window": 3000,
            "recluster_every": 600,
            "refresh_every": 200,
            "first_fit_at": 300,
        }
        defaults = hurried | {"gap": self._scenario.gap}
        if settings.scenario == "clinic":
            defaults["min_keys"] = 11  # as in the clinical presets
        chosen = {name: value for name, value in defaults.items() if not settings.given(name)}
        measured = {"outcome": list(self._scenario.outcomes), "by": []}
        self._settings = settings.model_copy(update=chosen | measured)
        self._measurers = {
            f"{measure.kind}.{name}": Measurer(measure, Parser(), columns.numbers)
            for name, measure in self._settings.outcomes.items()
        }
        self._engine, self._status = Engine(self._settings), Status(self._settings)
        self._census, self._console = Census(self._settings), Console(highlight=False)

    async def run(self) -> None:
        settings, engine, status = self._settings, self._engine, self._status
        stop, say = stop_signal(), self._console.out
        async with serving(engine.view, status) as address:
            start_logging(settings.log_level if settings.given("log_level") else "warning")
            say("Loading kernels; a first run takes ten seconds or so to compile them.")
            await first_of(in_thread(warm_up_engine, settings, engine.model), stop.wait())
            if stop.is_set():  # or the first events would wait for the kernels
                return
            if engine.model:
                self._install(engine.model)
            status.not_ready, status.leader = None, True
            say(f"A simulated {settings.scenario} is running: see {address}/")
            with saving_model(settings, lambda: engine.model):
                await first_of(self._feed(), self._learn(), stop.wait())
        self._console.print(cluster_table(self._census))
        events, finals = status.ledger.events, self._census.sizes.total()
        say(f"{events:,} events, {finals:,} finished sequences.")

    def _install(self, model: Model) -> None:
        self._status.note_model(model)
        self._census.follow(model)
        self._count(self._engine.install(model))

    def _count(self, everything: list[Assignments]) -> None:
        for finals in (assignments for assignments in everything if assignments.final):
            self._status.note_finals(finals)
            self._census.count(finals)

    async def _feed(self) -> None:
        scenario, seconds, ledger = self._scenario, self._settings.seconds, self._status.ledger
        speed, started, epoch = _GAPS_A_SECOND * scenario.gap, time.monotonic(), time.time()
        feed = Feed(scenario, _VISITS_A_SECOND * scenario.pause / speed, self._settings.seed, epoch)
        while (elapsed := time.monotonic() - started) < (seconds or np.inf):
            if (
                elapsed > (seconds / 2 if seconds else _NEWCOMER_AFTER)
                and scenario.newcomer not in feed.kinds
            ):
                feed.kinds.append(scenario.newcomer)
                self._console.out(f"A new kind appears in the feed: {scenario.newcomer.name}.")
            events = Events.of(feed.until(epoch + speed * elapsed), ledger.read)
            if events.size:
                records = Records({}, events.positions, np.zeros(events.size, np.int8))
                ledger.enter(records.flaws, records.positions)
                details = {n: each(records, events.items) for n, each in self._measurers.items()}
                self._status.last_event_at = time.time()
                self._count(self._engine.feed(events._replace(details=details)))
            self._engine.recount()
            await asyncio.sleep(_TICK_SECONDS)

    async def _learn(self) -> None:
        engine, learner = self._engine, Learner(self._settings, self._status)
        while True:
            await asyncio.sleep(4 * _TICK_SECONDS)
            if model := await learner.next_model(engine.model, engine.summaries()):
                self._install(model)
                if model.number == model.recluster and model.lineage:
                    changes = ", ".join(map(str, model.lineage))
                    self._console.out(f"Model {model.number}: {changes}.")
            elif self._settings.freeze:
                measured = await learner.measured(engine.model, engine.summaries())
                engine.model = measured or engine.model
