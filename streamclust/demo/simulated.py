"""Simulated feeds with planted kinds of visitor, for the demo, the tests and the benchmarks."""

import heapq
import itertools
from typing import NamedTuple

import numpy as np
from numpy.random import Generator


class Kind(NamedTuple):
    """In a path, > separates steps and | choices; ? marks an optional step, + a repeated one."""

    name: str
    share: float
    path: str


class Scenario(NamedTuple):
    """The kinds of visit in a simulated feed, and how fast they go."""

    kinds: tuple[Kind, ...]
    newcomer: Kind  # joins in when told to
    noise: tuple[str, ...]  # anyone may stray to these
    pause: float  # mean seconds between a key's events
    gap: float
    outcomes: tuple[str, ...] = ()  # for the demo to show

    def visit(self, kind: Kind, rng: Generator) -> list[str]:
        items = []
        for step in (step.strip() for step in kind.path.split(">")):
            repeats = {"?": rng.integers(2), "+": rng.integers(1, 4)}.get(step[-1], 1)
            choices = step.rstrip("?+").split("|")
            for _ in range(repeats):
                items.append(choices[rng.integers(len(choices))])
                if rng.random() < 0.04:
                    items.append(self.noise[rng.integers(len(self.noise))])
        return items


SCENARIOS = {
    "shop": Scenario(
        (
            Kind("browser", 0.3, "home > category+ > product+ > category > product?"),
            Kind("buyer", 0.25, "home? > product > cart > checkout > payment > confirmation"),
            Kind("searcher", 0.2, "search > results > filter+ > results > compare > reviews?"),
            Kind("returner", 0.13, "login > orders > order details > return form > return label"),
            Kind("help seeker", 0.12, "home? > help > faq+ > contact > chat?"),
        ),
        Kind("deal hunter", 0.15, "sale > coupon+ > flash deal+ > wishlist > share?"),
        ("home", "product", "help", "search", "account"),
        pause=25,
        gap=600,
        outcomes=("bought=has confirmation", "used help=has help", "to pay=from cart to payment"),
    ),
    "clinic": Scenario(
        (
            Kind("minor injury", 0.35, "walk-in > triage > x-ray > dressing|splint > discharge"),
            Kind("chest pain", 0.25, "triage > ECG > troponin+ > ECG > cardiology > observation"),
            Kind(
                "sepsis", 0.2, "ambulance > lactate > cultures > antibiotics > fluids+ > ward|ICU"
            ),
            Kind("stroke", 0.12, "ambulance > stroke call > CT head > thrombolysis? > stroke unit"),
            Kind("left unseen", 0.08, "walk-in > waiting room+ > left without being seen"),
        ),
        Kind("influenza", 0.15, "isolation > swab > oxygen+ > antivirals > respiratory ward"),
        ("vitals", "pain relief", "triage"),
        pause=900,
        gap=6 * 3600,
        outcomes=("intensive care=has ICU", "to antibiotics=from ambulance to antibiotics"),
    ),
}


class Feed:
    """Visits start at random, `rate` of them in the time of one pause."""

    def __init__(self, scenario: Scenario, rate: float, seed: int, start: float = 0) -> None:
        self.kinds = list(scenario.kinds)
        self._scenario, self._spacing = scenario, scenario.pause / rate
        self._rng = np.random.default_rng(seed)
        self._next_visit = start
        self._numbers = itertools.count()
        self._coming: list[tuple[float, str, str]] = []

    def until(self, time: float) -> list[tuple[str, str, float]]:
        """The (key, item, time) of the events since the last call. A key begins with its kind."""
        rng, scenario = self._rng, self._scenario
        shares = np.cumsum([kind.share for kind in self.kinds])
        while self._next_visit <= time:
            kind = self.kinds[np.searchsorted(shares, rng.random() * shares[-1])]
            key, moment = f"{kind.name}-{next(self._numbers)}", self._next_visit
            for item in scenario.visit(kind, rng):
                heapq.heappush(self._coming, (moment, key, item))
                moment += scenario.pause * rng.uniform(0.2, 1.8)
            self._next_visit += rng.exponential(self._spacing)
        events = []
        while self._coming and self._coming[0][0] <= time:
            moment, key, item = heapq.heappop(self._coming)
            events.append((key, item, moment))
        return events
