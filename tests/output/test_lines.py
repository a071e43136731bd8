from datetime import datetime, timedelta

import numpy as np
import orjson

from streamclust.columns.texts import Texts
from streamclust.columns.traces import FACTS, REASONS, Answers, Assignments, Traces
from streamclust.ingest.times import EARLIEST, LATEST
from streamclust.output.lines import json_messages


def spelled(time):
    precision = (
        "seconds" if time % 10**6 == 0 else "milliseconds" if time % 1000 == 0 else "microseconds"
    )
    return (datetime(1970, 1, 1) + timedelta(microseconds=time)).isoformat(timespec=precision) + "Z"


def test_lines_equal_those_of_a_json_library():
    rng, size = np.random.default_rng(0), 2000
    keys = ["".join(rng.choice(list('a"\\\n\x01/é😀 '), rng.integers(9))) for _ in range(size)]
    facts = np.zeros(size, FACTS)
    facts["id"], facts["length"] = (
        rng.integers(2**64, size=size, dtype="u8"),
        rng.integers(2**31, size=size),
    )
    units = rng.choice([1, 1000, 10**6], size)
    facts["start"], facts["end"] = (
        rng.integers(EARLIEST, LATEST, size) // units * units,
        rng.choice([EARLIEST, 0, LATEST], size),
    )
    facts["reason"] = rng.integers(1, len(REASONS), size)
    answers = Answers(
        rng.integers(-1, 300, size, dtype="i4"),
        rng.integers(1001, size=size) / 1000,
        rng.random(size) < 0.5,
    )
    lines = json_messages(
        Assignments(Traces(Texts.of(keys), facts, None, None, None), answers, True, 42)
    )
    for line, key, fact, cluster, score, outlier in zip(
        lines, keys, facts.tolist(), *answers, strict=True
    ):
        number, _, start, end, length, reason = fact
        assert orjson.loads(line) == {
            "sequence": f"{number:016x}",
            "key": key,
            "start": spelled(start),
            "end": spelled(end),
            "length": length,
            "cluster": cluster if cluster >= 0 else None,
            "score": score,
            "outlier": outlier,
            "final": True,
            "reason": REASONS[reason],
            "model": 42,
        }
