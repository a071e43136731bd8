"""A feed of fixed journeys through a live engine."""

import numpy as np

from streamclust import Engine, Events, Settings
from tests.engine.twin import rows

JOURNEYS = {
    "buy": "search product basket pay receipt",
    "read": "blog article comments share",
    "help": "help faq chat survey",
    "job": "careers role apply thanks",
    "bill": "login account invoices download logout",
    "deal": "offer voucher redeem confirm",
    "game": "lobby play score replay",
}
FIVE = {"buy": 40, "read": 25, "help": 15, "job": 12, "bill": 8}


class Site:
    """Each visit's key begins with the name of its journey."""

    def __init__(self, model=None, partitions=1, **settings):
        self.settings = Settings(gap=5, lateness=0, **settings)
        self.engine = Engine(self.settings, model, thorough=False, partitions=partitions)
        self.rng, self.visits, self.changes, self._digest = np.random.default_rng(0), 0, [], None

    def events(self, mix, count, rename=str):
        shares = np.array(list(mix.values())) / sum(mix.values())
        names = enumerate(self.rng.choice(list(mix), count, p=shares), self.visits)
        self.visits += count
        visits = ((f"{name}-{n}", JOURNEYS[name].split(), n) for n, name in names)
        events = (
            (k, rename(item), n + at / 10) for k, path, n in visits for at, item in enumerate(path)
        )
        return Events.of(events, 10 * self.visits)

    def run(self, mix, visits, step=100, rename=str):
        """The finals, in the order in which they were given."""
        out = []
        for turn in range(visits // step):
            partition = turn % len(self.engine.partitions)
            out += self.engine.feed(self.events(mix, step, rename), False, partition)
            out += self.engine.learn()
            if (model := self.engine.model) and model.digest != self._digest:
                self.changes += model.lineage if self._digest else ()
                self._digest = model.digest
        return rows(out)


def clusters_by_journey(finals):
    found = {}
    for final in finals:
        found.setdefault(final["key"].split("-")[0], set()).add(final["cluster"])
    return found
