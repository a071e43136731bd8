import numpy as np
import pytest

from streamclust.columns.events import Events
from streamclust.ingest import ordering


@pytest.mark.parametrize("seed", range(20))
def test_events_come_out_as_a_sort_in_memory_has_them(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    monkeypatch.setattr(ordering, "RUN_EVENTS", int(rng.integers(8, 60)))
    monkeypatch.setattr(ordering, "BLOCK_EVENTS", int(rng.integers(1, 8)))
    monkeypatch.setattr(ordering, "_FEWEST_BLOCKS", int(rng.integers(1, 4)))
    times = rng.integers(rng.choice([1, 3, 50, 10_000]), size=rng.integers(1, 500))
    times = [times, np.sort(times), np.sort(times)[::-1]][seed % 3].tolist()
    rows = [(f"key {n}", f"item {n % 7}", time) for n, time in enumerate(times)]
    batches = [Events.of(rows[first : first + 37], first) for first in range(0, len(rows), 37)]

    with ordering.in_time_order(batches) as ordered:
        found = Events.join(list(ordered))

    expected = sorted(range(len(rows)), key=times.__getitem__)
    assert found.positions.tolist() == expected
    assert found.keys.to_list() == [rows[n][0] for n in expected]
