"""What each feature costs through `replay`, Python and `run`, at one size and at ten times that."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import polars as pl

from scripts.benchmarks._data import (
    generated,
    scratch,
    with_corrections,
    with_fields,
    with_logins,
    with_panels,
)
from scripts.benchmarks._measure import Row, growth, growth_in_process, seconds
from scripts.benchmarks.daemon import PARTITIONS, backlog
from scripts.harness import Broker
from streamclust import cluster

SMALL = 200_000
GAP = {"gap": "30m"}
OUTCOMES = {
    "outcome": ["buy=has /p3", "spent=sum price", "wait=from /p0 to /p25"],
    "by": ["country", "day"],
}
LOGINS = {"key": "key or user", "person": "user", "follow_logins": "1d", "link_if": ["link=true"]}
CORRECTIONS = {"event_id": "id", "event_version": ["version"], "retract_if": ["version=3"]}
EVERYTHING = GAP | OUTCOMES | LOGINS | CORRECTIONS | {"timing": True, "why": True}


class Feature(NamedTuple):
    """Settings, and events that call for them."""

    name: str
    settings: dict
    events: Callable[[int], pl.DataFrame] = generated

    @property
    def flags(self) -> list[str]:
        return [
            f"--{name.replace('_', '-')}" + ("" if each is True else f"={each}")
            for name, value in self.settings.items()
            for each in (value if isinstance(value, list) else [value])
        ]


def with_everything(events: pl.DataFrame, first: int = 0) -> pl.DataFrame:
    return with_corrections(with_logins(with_fields(events)), first)


FEATURES = [
    Feature("none", GAP),
    Feature("`--timing`", GAP | {"timing": True}),
    Feature("`--why`", GAP | {"why": True}),
    Feature("three outcomes, two breakdowns", GAP | OUTCOMES, lambda n: with_fields(generated(n))),
    Feature("logins", GAP | LOGINS, lambda n: with_logins(generated(n))),
    Feature("corrections", GAP | CORRECTIONS, lambda n: with_corrections(generated(n))),
    Feature("all of those", EVERYTHING, lambda n: with_everything(generated(n))),
    Feature("40-item lab panels", {"gap": "1d"}, with_panels),
    Feature("panels, timing, reasons", {"gap": "1d", "timing": True, "why": True}, with_panels),
]


def backfill_rows(feature: Feature) -> Iterator[Row]:
    def words(size: int) -> list[object]:
        feature.events(size).write_parquet(path := scratch("feature.parquet"))
        return ["replay", path, "--out", scratch("finals.jsonl"), *feature.flags]

    def call(size: int) -> float:
        frame = feature.events(size)
        return seconds(lambda: cluster(frame, **feature.settings).assignments)

    yield growth(f"{feature.name}, `replay`", words, SMALL)
    yield growth_in_process("the same, `cluster` on a frame", call, SMALL)


def service_row(broker: Broker, feature: Feature) -> Row:
    """With a model from the start, or a short backlog would be read before it could be answered."""
    small, large = map(feature.events, (SMALL, 10 * SMALL))
    cluster(small, **feature.settings).save_model(model := scratch("feature.model"))
    flags = *feature.flags, "--model", model
    runs = (backlog(broker, events, PARTITIONS, "auto", *flags) for events in (small, large))
    return Row(f"{feature.name}, `run`: {SMALL:,} and {10 * SMALL:,} events", "; ".join(runs))


def rows() -> Iterator[Row]:
    for feature in FEATURES:
        yield from backfill_rows(feature)
    with Broker(scratch("kafka")) as broker:
        for feature in FEATURES:
            yield service_row(broker, feature)
