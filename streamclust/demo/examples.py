"""Simulated exports to try the commands on, with the fields that real ones have."""

from collections.abc import Iterator
from datetime import UTC, datetime

import numpy as np

from streamclust.demo.simulated import SCENARIOS, Scenario

Row = dict[str, str]

_SEQUENCES = 3000
_START = datetime(2026, 3, 2, tzinfo=UTC).timestamp()
_DAY = 86_400
_LEAVING = {"desktop": 0.15, "phone": 0.4}  # the chance that a visit stops short
_HOSPITALS = "North", "South", "Harbour"


def shop() -> list[Row]:
    """Two weeks of clicks. Visitors on phones give up more often."""
    rng, rows = np.random.default_rng(0), []
    for number, events in enumerate(_sequences(SCENARIOS["shop"], 14, rng)):
        device = str(rng.choice(list(_LEAVING)))
        kept = -rng.integers(1, 3) if rng.random() < _LEAVING[device] else None
        for time, page in events[:kept]:
            price = f"{rng.lognormal(3.8, 0.6):.2f}" if page == "confirmation" else ""
            visit = {"time": time, "visitor": f"v{number:04}", "page": page}
            rows.append(visit | {"device": device, "price": price})
    return sorted(rows, key=lambda row: row["time"])


def clinic() -> list[Row]:
    """A year of stays. Patients come back, so there are fewer of them than stays."""
    rng, rows = np.random.default_rng(0), []
    for number, events in enumerate(_sequences(SCENARIOS["clinic"], 365, rng)):
        stay = {"stay": f"s{number:04}", "patient": f"p{rng.integers(_SEQUENCES):04}"}
        hospital = str(rng.choice(_HOSPITALS))
        for time, activity in events:
            lactate = f"{rng.lognormal(0.7, 0.5):.1f}" if activity == "lactate" else ""
            charted = {"activity": activity, "hospital": hospital, "lactate": lactate}
            rows.append({"time": time} | stay | charted)
    return sorted(rows, key=lambda row: row["time"])


def _sequences(
    scenario: Scenario, days: int, rng: np.random.Generator
) -> Iterator[list[tuple[str, str]]]:
    """The time and item of each event."""
    shares = np.array([kind.share for kind in scenario.kinds])
    for start in np.sort(rng.uniform(_START, _START + days * _DAY, _SEQUENCES)):
        items = scenario.visit(
            scenario.kinds[rng.choice(len(shares), p=shares / shares.sum())], rng
        )
        times = start + np.cumsum(scenario.pause * rng.uniform(0.2, 1.8, len(items)))
        texts = (f"{datetime.fromtimestamp(time, UTC):%Y-%m-%dT%H:%M:%SZ}" for time in times)
        yield list(zip(texts, items, strict=True))
