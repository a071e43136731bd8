"""What docs/reading.md says that each word on a report means, in plain Python.

It reads `--out` and `--events-out`, and imports nothing of the product.
"""

import csv
import itertools
import json
import re
from collections import defaultdict
from datetime import datetime
from typing import NamedTuple

UNITS = {"s": 1, "min": 60, "h": 3600, "day": 86_400, "days": 86_400}
AMOUNT = r"([\d.e+]+)(?: (s|min|h|days?))?"


class Sequence(NamedTuple):
    key: str
    cluster: int | None
    events: int
    times: list[float]  # of each step, in seconds
    steps: list[set[str]]

    @property
    def duration(self):
        return self.times[-1] - self.times[0]

    def first(self, seconds):
        kept = sum(time - self.times[0] <= seconds for time in self.times)
        return self._replace(times=self.times[:kept], steps=self.steps[:kept])


def read_sequences(out, events_out, item, time):
    steps = defaultdict(lambda: defaultdict(set))
    with events_out.open(newline="") as file:
        for row in csv.DictReader(file):
            if row["sequence"]:
                steps[row["sequence"]][_seconds(row[time])].add(row[item])
    sequences = []
    for final in map(json.loads, out.read_text().splitlines()):
        times, sets = map(list, zip(*sorted(steps[final["sequence"]].items()), strict=True))
        sequences.append(Sequence(final["key"], final["cluster"], final["length"], times, sets))
    return sequences


def _seconds(text):
    return int(text) if text.isdigit() else datetime.fromisoformat(text[:19] + "Z").timestamp()


def follows(path):
    """Of steps such as "A + B", with anything between them."""
    wanted = [set(step.split(" + ")) for step in path]

    def holds(sequence):
        rest = iter(sequence.steps)
        return all(any(items <= step for step in rest) for items in wanted)

    return holds


def pattern(text):
    if timed := re.fullmatch(rf"(.+) (within|after) {AMOUNT}", text):
        item, side, limit = timed[1], timed[2], _amount(*timed.groups()[2:])

        def in_time(s):
            times = [time for time, step in zip(s.times, s.steps, strict=True) if item in step]
            return bool(times) and (times[0] - s.times[0] > limit) == (side == "after")

        return in_time
    if " → " not in text:
        return follows(text.split(" … "))
    run = [set(step.split(" + ")) for step in text.split(" → ")]
    return lambda s: any(
        all(map(set.issubset, run, s.steps[at : at + len(run)]))
        for at in range(len(s.steps) - len(run) + 1)
    )


def claim(text, items):
    """A name or a rule. An item in it may be cut short with "…"."""
    for joint, combine in (", ", all), (" and ", all), (" or ", any):
        if joint in text:
            parts = [claim(part, items) for part in text.split(joint)]
            return lambda s, combine=combine, parts=parts: combine(part(s) for part in parts)
    if match := re.fullmatch(r"(first|last) item = (.+)", text):
        return lambda s: s.steps[-(match[1] == "last")] == set(match[2].split(" + "))
    if match := re.fullmatch(rf"(?:{AMOUNT} < )?(length|items|duration) (<=|>) {AMOUNT}", text):
        return _bounded(*match.groups())
    if match := re.fullmatch(r"(at most |at least )?([\d,]+) events?", text):
        number = int(match[2].replace(",", ""))
        return lambda s: s.events >= number if match[1] == "at least " else s.events <= number
    if match := re.fullmatch(r"(no|only|mostly|starts at|ends at) (.+)", text):
        return _about(match[1], _in_full(match[2], items))
    return pattern(_in_full(text, items))


def _about(word, item):
    return {
        "no": lambda s: not any(item in step for step in s.steps),
        "only": lambda s: all(step == {item} for step in s.steps),
        "mostly": lambda s: 2 * sum(item in step for step in s.steps) > sum(map(len, s.steps)),
        "starts at": lambda s: item in s.steps[0],
        "ends at": lambda s: item in s.steps[-1],
    }[word]


def _bounded(low, low_unit, column, sign, limit, unit):
    def holds(s):
        value = {"length": s.events, "items": sum(map(len, s.steps)), "duration": s.duration}[
            column
        ]
        above = low is None or value > _amount(low, low_unit)
        return above and (value > _amount(limit, unit)) == (sign == ">")

    return holds


def _amount(number, unit):
    return round(float(number) * UNITS[unit or "s"], 6)


def _in_full(text, items):
    if text.startswith("…") or text.endswith("…"):
        [text] = [i for i in items if i.endswith(text[1:]) or i.startswith(text[:-1])]
    return text


def table_line(visits, items, min_keys):
    """From (step, key) pairs, where the step None is after the end."""
    columns = [*items, "other", "ended"]

    def count(shown):
        keys = defaultdict(list)
        for step, key in visits:
            cells = {"ended"} if step is None else step
            for cell in {cell if cell in shown else "other" for cell in cells}:
                keys[cell].append(key)
        return {cell: len(each) for cell, each in keys.items() if len(set(each)) >= min_keys}

    return list(map(count(count(set(columns))).get, columns))


def moves(sequences, items):
    """For each item and "other": the (next step, key) of every step that has it."""
    found = defaultdict(list)
    for sequence in sequences:
        for step, following in itertools.pairwise([*sequence.steps, None]):
            for item in {item if item in items else "other" for item in step}:
                found[item].append((following, sequence.key))
    return [found[item] for item in [*items, "other"]]
