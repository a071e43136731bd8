"""The sequence estimators and `mine_patterns`, as a Python caller meets them."""

import pickle
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics import adjusted_rand_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import streamclust
from scripts.harness import ROOT
from streamclust import KSPAM, POPC, SCWSPS, Bottleneck, PSClu, mine_patterns
from tests.algorithms.twin import by_first_member, planted

every_estimator = pytest.mark.parametrize("kind", [Bottleneck, SCWSPS, KSPAM, POPC, PSClu])

WORDS, KINDS = planted(np.random.default_rng(0), 90)
EVENTS = pd.DataFrame(
    [(f"u{key}", item, at) for key, word in enumerate(WORDS) for at, item in enumerate(word)],
    columns=["key", "item", "ts"],
)
LISTS = [list(word) for word in WORDS]


@every_estimator
def test_the_scikit_learn_conventions_hold(kind):
    model = kind(2, random_state=5).set_params(n_clusters=3)
    assert clone(model).get_params() == model.get_params()
    with pytest.raises(NotFittedError):
        model.predict(WORDS)
    labels = model.fit_predict(WORDS)
    assert adjusted_rand_score(KINDS, labels) > 0.9
    assert model.n_clusters_ == 3
    assert kind is POPC or labels.tolist() == by_first_member(labels)
    assert np.array_equal(pickle.loads(pickle.dumps(model)).predict(LISTS), labels)
    assert model.predict(["??"]).tolist() == [-1]

    split = FunctionTransformer(lambda lines: [line.split() for line in lines])
    pipeline, lines = make_pipeline(split, clone(model)), list(map(" ".join, WORDS))
    assert np.array_equal(pipeline.fit(lines).predict(lines), labels)


@every_estimator
def test_batches_keep_ids_and_a_new_kind_gets_a_new_one(kind):
    model = kind(3).partial_fit(WORDS)
    labels = model.labels_
    assert np.array_equal(model.partial_fit(WORDS[::-1][:40]).labels_, labels[::-1][:40])
    more, kinds = planted(np.random.default_rng(1), 200, kinds=4)
    model.set_params(n_clusters=4).partial_fit(more)
    assert adjusted_rand_score(kinds, model.labels_) > 0.9
    assert (model.predict(WORDS) == labels).mean() > 0.95
    assert model.predict(["mnopmn"]).tolist() == [3]


@pytest.mark.parametrize(
    "form",
    [
        LISTS,
        map(tuple, WORDS),
        np.array(LISTS),
        pd.Series(LISTS),
        pl.Series(LISTS),
        pl.Series(WORDS),
        pa.array([[], *LISTS])[1:],
        pa.array(WORDS),
        EVENTS.sample(frac=1, random_state=0),
        EVENTS.drop(columns="ts").astype("category"),
        pa.table(EVENTS),
        pl.DataFrame(EVENTS[::-1]).with_columns(pl.col("item").cast(pl.Categorical)),
        EVENTS[::-1].assign(ts=lambda rows: pd.to_datetime(rows.ts, unit="h", utc=True)),
        EVENTS[::-1].assign(ts=lambda rows: [f"2026-01-01T12:00:00-0{at}:00" for at in rows.ts]),
        EVENTS[::-1].assign(ts=lambda rows: (rows.ts + 7).astype(str)),
    ],
)
def test_every_form_of_input_gives_the_same_sequences(form):
    assert mine_patterns(form, 0.1) == mine_patterns(WORDS, 0.1)


def test_a_frame_gives_a_label_for_each_key():
    shuffled = EVENTS.sample(frac=1, random_state=0).set_axis(["who", "what", "when"], axis=1)
    model = Bottleneck(3, key="who", item="what", time="when").fit(shuffled)
    assert model.keys_ == shuffled.who.unique().tolist()
    assert adjusted_rand_score([KINDS[int(key[1:])] for key in model.keys_], model.labels_) > 0.9


def test_patterns_are_in_the_callers_own_items():
    assert mine_patterns([[7, 10], ["7", 3, 10], [10]], 2) == [((10,), 3), ((7,), 2), ((7, 10), 2)]
    assert mine_patterns([[], []], 0.5) == []


def test_events_of_one_time_can_go_together():
    panels = pl.DataFrame({"key": [1, 1, 1, 2, 2, 2], "item": list("bacabc"), "ts": [0, 0, 1] * 2})
    found = mine_patterns(panels, 1, itemsets=True)
    assert found == mine_patterns([[{"a", "b"}, "c"]] * 2, 1)
    assert found[-1] == ((("a", "b"), ("c",)), 2)
    assert mine_patterns(panels, 1)[-1] == ((("a", "b"), "c"), 2)
    assert max(len(each.pattern) for each in mine_patterns(panels, 1, ties="rows")) == 2
    model = KSPAM(2).fit([[{"a", "b"}], ["a", "b"]] * 3)
    assert model.predict([["a", "b"], ["?"]]).tolist() == [1, -1]
    assert model.predict(panels).tolist() == [0, 0]


@pytest.mark.parametrize(
    ("model", "given", "message"),
    [
        (Bottleneck(), [], "there is no sequence"),
        (PSClu(), [[], []], "every sequence is empty"),
        (Bottleneck(), "abc", "not str"),
        (Bottleneck(), ["ab", 3], "sequence 1 is 3, not a list"),
        (Bottleneck(), [["a"], ["b", None]], "sequence 1 has a missing item: None"),
        (Bottleneck(), [[1.0], [], [np.nan]], "sequence 2 has a missing item: nan"),
        (Bottleneck(), [[pd.NA]], "sequence 0 has a missing item"),
        (Bottleneck(), [[{"page": 1}]], "an item must be text or a number"),
        (PSClu(ties="set"), ["ab"], "expected 'sets' or 'rows'"),
        (Bottleneck(), EVENTS[:0], "the frame has no event"),
        (Bottleneck(key="user"), EVENTS, "no column 'user' (set key=)"),
        (Bottleneck(time="when"), EVENTS, "no column 'when' (set time=)"),
        (Bottleneck(), EVENTS.assign(ts=EVENTS.ts.where(EVENTS.ts != 2)), "no value in row 2"),
        (Bottleneck(), EVENTS.assign(ts="noon"), "column 'ts' is text but not all ISO 8601"),
        (Bottleneck(0), WORDS, "n_clusters=0"),
        (SCWSPS(min_support=np.nan), WORDS, "min_support=nan"),
        (SCWSPS(init="random"), WORDS, "init='random'"),
        (PSClu(init="overcut"), WORDS, "no overcut start"),
        (KSPAM(2, min_support=0.9), WORDS, "no pattern is frequent"),
        (KSPAM(2, min_support=0.5), ["abcdefghijklmnopqrstuvwxyz"], "more than 100,000 patterns"),
        (POPC(2, min_support=0.5), ["abcdefghijklmn"], "POPC takes at most 10,000 patterns"),
    ],
)
def test_bad_input_names_its_cause(model, given, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        model.fit(given)


def test_names_are_imported_only_when_used():
    code = "import sys, streamclust.cli.main; print({'numba', 'sklearn'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True) == "set()\n"
    assert all(getattr(streamclust, name).__name__ == name for name in streamclust.__all__)
    assert not hasattr(streamclust, "nothing")


@pytest.mark.parametrize("name", ["timestamp", "TS", "seen"])
@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame, pa.table])
def test_columns_are_found_as_the_command_line_finds_them(kind, name):
    times = ["2026-03-02 09:05:00", "2026-03-02 09:00:00"]
    events = {"user_id": ["a", "a"], "event": ["pay", "cart"], name: times}
    assert mine_patterns(kind(events), 1.0)[-1].pattern == ("cart", "pay")
    assert mine_patterns(kind(events), 1.0, time=None)[-1].pattern == ("pay", "cart")
    assert PSClu(1).fit(kind(events)).cluster_centers_[0] == ["cart", "pay"]


def test_a_frame_with_two_columns_of_times_is_refused():
    events = {"key": ["a"], "item": ["b"], "sent": ["2026-03-02"], "seen": ["2026-03-03"]}
    with pytest.raises(ValueError, match="times in 'sent', 'seen': set time="):
        Bottleneck().fit(pd.DataFrame(events))
