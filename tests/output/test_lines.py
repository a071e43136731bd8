from datetime import datetime, timedelta

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.json
import pytest

from streamclust.columns.batch import FACTS, REASONS, SequenceBatch
from streamclust.columns.texts import Texts
from streamclust.ingest.times import EARLIEST, LATEST
from streamclust.model.assignments import Answers, Assignments
from streamclust.output.assignments import assignment_table
from streamclust.output.lines import json_lines, json_messages

NAMES = {id_: f'"{id_}" \\ é' for id_ in range(0, 280, 2)}


def spelled(time):
    precision = (
        "seconds" if time % 10**6 == 0 else "milliseconds" if time % 1000 == 0 else "microseconds"
    )
    return (datetime(1970, 1, 1) + timedelta(microseconds=time)).isoformat(timespec=precision) + "Z"


@pytest.fixture(scope="module")
def finals():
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
    return Assignments(SequenceBatch(None, None, Texts.of(keys), facts), answers, True, 42, NAMES)


@pytest.mark.parametrize("timed", [True, False])
@pytest.mark.parametrize("times_as_text", [True, False])
def test_columns_hold_what_the_lines_do(finals, timed, times_as_text):
    finals = finals._replace(answers=finals.answers._replace(scores=finals.answers.scores / 7))
    table = assignment_table(finals, timed, times_as_text)
    lines = json_lines(finals, timed)
    assert table.column_names == list(orjson.loads(lines.to_bytes()[0]))
    options = pyarrow.json.ParseOptions(explicit_schema=table.schema)
    assert table == pyarrow.json.read_json(pa.py_buffer(lines.data), parse_options=options)


def test_lines_equal_those_of_a_json_library(finals):
    keys, facts, answers = finals.traces.keys.to_list(), finals.traces.facts, finals.answers
    lines = json_messages(finals)
    for line, key, fact, cluster, score, outlier in zip(
        lines, keys, facts.tolist(), *answers, strict=True
    ):
        number, _, start, end, length, reason, *_ = fact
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
            "name": NAMES.get(cluster),
        }
