"""A simulated shop with logins and server-side orders, and the truth about its visits."""

import random
from collections import Counter
from typing import NamedTuple

ORDER = "Order Completed"
START = 1_772_442_000
JOURNEYS = {  # the pages after the first, and the chance of an order once signed in
    "reading": (["blog", "help", "about"], 0.1),
    "searching": (["search", "results", "filter", "cart"], 0.4),
    "deals": (["deals", "coupon", "gift", "basket"], 0.6),
}


class Visit(NamedTuple):
    key: str
    person: str | None
    items: tuple[str, ...]


def shop(visits, seed, seconds=20_000):
    """Segment's calls in time order, and the visits that they were.

    People have several devices, and a tenth of the visits that sign in are followed at once by
    somebody else's on the same device. The first one's order may come during the second's visit.
    """
    rng, calls, truth = random.Random(seed), [], []
    busy_until = Counter()

    def call(time, kind, device, person, **fields):
        fields |= {"type": kind, "anonymousId": device, "userId": person}
        calls.append(fields | {"messageId": f"m{len(calls)}", "timestamp": round(time, 3)})

    def visit(time, device, person):
        pages, chance = rng.choice(list(JOURNEYS.values()))
        items = ["home", *rng.choices(pages, k=rng.randint(3, 8))]
        signs_in = rng.randrange(len(items)) if person else len(items)
        for step, item in enumerate(items):
            if step == signs_in:
                call(time := time + 1, "identify", device, person)
            known = person if step >= signs_in else None
            call(time := time + rng.uniform(2, 40), "page", device, known, name=item)
        if person and rng.random() < chance:
            call(time + rng.uniform(0.01, 50), "track", None, person, event=ORDER)
            items.append(ORDER)
        truth.append(Visit(device, person, tuple(items)))
        busy_until[device] = busy_until[person] = time + 1900
        return time

    def somebody(time):
        person = f"user-{rng.randrange(visits // 2)}"
        return person if busy_until[person] < time else None

    for time in sorted(START + rng.uniform(0, seconds) for _ in range(visits)):
        if busy_until[device := f"device-{rng.randrange(visits)}"] < time:
            person = somebody(time) if rng.random() < 0.7 else None
            time = visit(time, device, person)
            if person and rng.random() < 0.1 and (other := somebody(time - 400)):
                visit(time, device, other)
    return sorted(calls, key=lambda each: each["timestamp"]), truth


def jostled(calls, seconds, seed):
    """In an order of arrival where each may be up to so many seconds late."""
    rng = random.Random(seed)
    return sorted(calls, key=lambda each: each["timestamp"] + rng.uniform(0, seconds))


def visits_in(batches):
    found = Counter()
    for batch in batches:
        persons = (batch.details or {}).get("person", batch.keys).to_list()
        rows = zip(batch.keys.to_list(), persons, batch.to_lists(), strict=True)
        found.update(Visit(key, person or None, tuple(items)) for key, person, items in rows)
    return found


def as_finals(visits):
    """What a final shows of each, with the outcome `bought`."""
    return Counter((v.key, v.person, len(v.items), ORDER in v.items) for v in visits)


def shown(finals):
    return Counter((f["key"], f["person"], f["length"], f["outcomes"]["bought"]) for f in finals)


def closing(after):
    """A crowd that goes on long enough to close everything else."""
    return [
        {
            "type": "page",
            "anonymousId": f"last-{n % 60}",
            "name": "home",
            "timestamp": after + 5 * n,
        }
        for n in range(1200)
    ]
