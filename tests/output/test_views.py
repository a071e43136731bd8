"""The numbers behind the charts, against plain counting."""

import itertools
from collections import defaultdict
from types import SimpleNamespace

import numpy as np
import pytest

from streamclust.columns.batch import SequenceBatch
from streamclust.columns.events import SECOND
from streamclust.model.descriptions.groups import SequenceGroup
from streamclust.model.descriptions.steps import Steps
from streamclust.model.fitting import fit
from streamclust.model.identity import Change
from streamclust.output import history, views
from streamclust.output.views import flow
from streamclust.settings import Settings

MIN_KEYS = 5


def line_of(occurrences, items):
    """From (item, owner) pairs, where the item None is an ending."""
    cells = defaultdict(list)
    for item, owner in occurrences:
        cells[item].append(owner)
    for item in list(cells):
        if item not in [*items, None] or len(set(cells[item])) < MIN_KEYS:
            cells["other"] += cells.pop(item)
    columns = (cells[item] for item in [*items, "other", None])
    return [len(owners) if len(set(owners)) >= MIN_KEYS else None for owners in columns]


@pytest.mark.parametrize("seed", range(5))
def test_tables_equal_plain_counts_and_noise_does_not_rise(seed):
    rng = np.random.default_rng(seed)
    rows = [[f"i{n}" for n in rng.geometric(0.2, rng.integers(1, 9))] for _ in range(300)]
    owners = rng.geometric(0.08, 300).astype(np.uint64)
    draw = SequenceBatch.of(rows)
    draw.facts["owner"], draw.facts["start"], draw.facts["end"] = owners, *[np.arange(300)] * 2
    model = fit(None, draw, 300, Settings(k=2))
    view = views.views_of(draw, model, MIN_KEYS)["all"]

    items, members = view["items"], list(zip(rows, owners.tolist(), strict=True))
    assert len(items) > 5
    assert all(len({key for row, key in members if item in row}) >= MIN_KEYS for item in items)
    assert view["steps"] == [
        line_of([(row[step] if step < len(row) else None, key) for row, key in members], items)
        for step in range(9)
    ]
    moves = defaultdict(list)
    for row, key in members:
        for item, following in itertools.pairwise([*row, None]):
            moves[item if item in items else "other"].append((following, key))
    assert view["transitions"] == [line_of(moves[item], items) for item in [*items, "other"]]
    assert view["totals"] == [len(moves[item]) for item in [*items, "other"]]
    assert view["rising"] == []


@pytest.mark.parametrize("seed", range(3))
def test_the_flow_equals_plain_counts(seed):
    rng = np.random.default_rng(seed)
    rows = [
        [
            sorted({f"i{n}" for n in rng.geometric(0.5, rng.integers(1, 3))})
            for _ in range(rng.integers(1, 10))
        ]
        for _ in range(600)
    ]
    owners = rng.geometric(0.05, 600).astype(np.uint64)
    batch = SequenceBatch.of([list(itertools.chain(*row)) for row in rows])
    tied = np.array([at > 0 for row in rows for step in row for at in range(len(step))])
    batch, wanted = batch._replace(tied=tied), rng.random(600) < 0.7
    group = SequenceGroup.of(owners, MIN_KEYS).where(wanted)
    columns = flow.Flow(Steps(batch), batch.names.to_list()).of(group)

    def public(members):
        return len(members) if len(set(owners[list(members)])) >= MIN_KEYS else None

    assert len(columns) == flow.STEPS
    before = []
    for number, nodes in enumerate(columns):
        named = [node["items"] for node in nodes if node["kind"] == "step"]
        members = defaultdict(set)
        for at in np.flatnonzero(wanted):
            if number < len(row := rows[at]):
                members[" ".join(row[number]) if row[number] in named else "other"].add(at)
            elif number == len(row):
                members["ended"].add(at)
        here = [members.pop(" ".join(node["items"]) or node["kind"]) for node in nodes]
        assert [node["sequences"] for node in nodes] == list(map(public, here))
        assert not any(map(public, members.values()))
        links = [[public(source & target) for source in before] for target in here]
        assert [node["from"] for node in nodes] == links
        before = here
    assert any(len(node["items"]) > 1 for node in columns[0])
    assert any(None in node["from"] for node in columns[-1])


def stays(late_rate):
    """One starts each hour. Some come back after 300 hours, and `late_rate` of the last do."""
    rng, rows, times = np.random.default_rng(0), [], []
    for start in range(4000):
        back = rng.random() < (0.4 if start < 2750 else late_rate)
        rows.append(["in", "out", "back"][: 2 + back])
        times += [start, start + 1, start + 300][: 2 + back]
    batch = SequenceBatch.of(rows)._replace(times=np.array(times) * 3600 * SECOND)
    batch.facts["start"] = batch.times[batch.sequences.starts[:-1]]
    batch.facts["end"] = batch.times[batch.sequences.starts[1:] - 1]
    return batch


@pytest.mark.parametrize("late_rate", [0.4, 0.7])
@pytest.mark.parametrize("seen", ["all", "until the log ends", "in a window"])
def test_what_rises_is_judged_by_start_and_on_equal_time(seen, late_rate):
    batch, now = stays(late_rate), 4000 * 3600 * SECOND
    if seen == "until the log ends":
        batch = batch.keeping(batch.times < now)
        batch.facts["end"] = batch.times[batch.sequences.starts[1:] - 1]
    if seen == "in a window":
        ends = batch.facts["end"]
        batch = batch.take(np.flatnonzero((ends > now // 2) & (ends < now)))
    model = fit(None, batch, batch.size, Settings(k=2))
    view = views.views_of(batch, model, MIN_KEYS, windowed=seen == "in a window")["all"]
    assert ["back" in each["pattern"] for each in view["rising"]] == [True] * (late_rate > 0.4)
    for each in view["rising"]:
        assert each["support"] == pytest.approx(late_rate, abs=0.05)


def count(past, times, clusters, owners):
    traces = SimpleNamespace(facts={"owner": np.array(owners, np.uint64)})
    answers = SimpleNamespace(clusters=np.array(clusters, np.int32))
    past.count(SimpleNamespace(traces=traces, answers=answers), np.array(times))


def test_history_folds_what_too_few_keys_did():
    past = history.History(MIN_KEYS)
    count(past, [0] * 17, [0] * 5 + [1] * 9 + [2] * 3, [*range(5), *[7, 8, 9] * 3, 10, 11, 12])
    count(past, [1] * 9, [0] * 9, [1, 2, 3] * 3)
    assert past.view()["periods"] == [{"at": 0, "sizes": {"0": 5, "other": 12}, "total": 17}]
    count(past, [2] * 7, [0] * 5 + [1] * 2, range(7))
    assert past.view()["periods"][-1] == {"at": 2, "sizes": {"0": 5}, "total": 7}


def test_histories_merge_into_what_one_would_have_counted():
    rng, (whole, *parts) = np.random.default_rng(0), [history.History(MIN_KEYS) for _ in range(4)]
    for part, span in zip(parts, [50, 90_000, 3000], strict=True):
        times, owners = rng.integers(span, size=(2, 2000))
        count(part, times, owners % 3, owners)
        count(whole, times, owners % 3, owners)
    for part in parts[1:]:
        parts[0].merge(part)
    assert parts[0].view() == whole.view()


def test_history_widens_without_loss_and_a_wrong_clock_costs_one_period():
    past, rng = history.History(MIN_KEYS), np.random.default_rng(0)
    times = 1_700_000_000 + rng.integers(86_400, size=20_000)
    for part in np.split(times, 10):
        count(past, part, part % 3, rng.integers(1 << 60, size=len(part)))
    count(past, [0], [0], [1])
    view = past.view()
    assert view["width"] == 1800
    sizes = np.unique_counts(times // 1800).counts.tolist()
    assert [sum(period["sizes"].values()) for period in view["periods"]] == sizes


def test_live_history_is_bounded():
    past = history.History(1, widest=10)
    for number in range(1000):
        count(past, [10 * number], [number], [1])
        model = SimpleNamespace(digest=number, number=number, names={number: "new"})
        model.identity = SimpleNamespace(lineage=[Change("birth", number)])
        model.catalogue = SimpleNamespace(edits=())
        past.follow(model, 10 * number)
    view = past.view()
    assert (len(view["periods"]), view["periods"][-1]["at"]) == (history.MOST_PERIODS, 9990)
    assert len(view["changes"]) == len(view["names"]) == history.MOST_CHANGES
