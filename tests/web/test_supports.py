"""The pattern supports of `/metrics`, against plain counting."""

import asyncio

from streamclust.columns.events import Events
from streamclust.engine.engine import Engine
from streamclust.engine.learning import recluster
from streamclust.settings import Settings
from streamclust.web.supports import Supports


def test_a_gap_is_of_any_length_in_closed_and_open_sequences():
    near, far = ["a", "b", "x"], ["a", *"x" * 40, "b"]
    visits = [near] * 30 + [far] * 20 + [["b", "a"]] * 10 + [far] * 7
    starts = [*[0] * 60, *[5000] * 7]  # the last ones close the others, and stay open
    rows = [
        (f"key {key}", item, start + at)
        for key, (visit, start) in enumerate(zip(visits, starts, strict=True))
        for at, item in enumerate(visit)
    ]
    engine = Engine(settings := Settings(gap=600, k=2), ordered=True)
    engine.feed(Events.of(sorted(rows, key=lambda row: row[2])))
    engine.install(model := recluster(None, engine.summaries(), settings))
    assert not engine.partition.catch_up(0)  # as when a scrape closely follows a recluster
    assert engine.view().progress.open == 7

    supports = Supports(engine.view)
    asyncio.run(supports.update())
    shown = {text: supports.counts[index] for index, text in model.top_patterns(20).items()}
    assert (shown["a … b"], shown["a → b"], shown["a"]) == (57, 30, 67)
    assert engine.partition.scoring.sizes(engine.partition.window).total() == 60
