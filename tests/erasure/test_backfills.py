"""A backfill that is given the list is one of an input without their earlier events."""

import numpy as np
import pytest

import streamclust
from streamclust.columns.events import SECOND
from streamclust.columns.texts import Texts
from streamclust.ingest.pseudonyms import Pseudonyms
from streamclust.sequencing.erasure_list import list_text
from streamclust.sequencing.erasures import Erasures
from streamclust.settings import Settings
from tests.engine.twin import random_feed
from tests.support import read_lines, write_lines

START = 1_700_000_000
THEIRS = [
    ("visitor", "a", 10, None),
    ("ann-phone", "a", 500, None),
    ("ann-phone", "b", 501, "ann"),
    ("tablet", "c", 600, "ann"),
]
OTHERS = [
    ("tablet", "a", 200, None),
    ("tablet", "b", 201, "bob"),
    ("ann-phone", "d", 801, "ann"),
    ("visitor", "d", 802, None),
]


def written(path, feed):
    rows = ({"key": k, "item": item, "ts": START + at, "user": user} for k, item, at, user in feed)
    return write_lines(path, sorted(rows, key=lambda row: row["ts"]))


def saved_list(path, secret=None):
    pseudonyms = Pseudonyms(Settings(key_secret=secret))
    ids = (pseudonyms.hashed(Texts.of([each])) for each in ("visitor", "ann"))
    path.write_text(list_text(Erasures.of(*ids, (START + 800) * SECOND), pseudonyms.fingerprint))
    return path


@pytest.fixture
def files(tmp_path):
    crowd = [(*row, None) for row in random_feed(np.random.default_rng(0), 900)] + OTHERS
    return written(tmp_path / "all.jsonl", crowd + THEIRS), written(tmp_path / "rest.jsonl", crowd)


@pytest.mark.parametrize(("secret", "mode"), [(None, []), ("s3cret", []), (None, ["--as-live"])])
def test_replay(cli, files, tmp_path, monkeypatch, secret, mode):
    if secret:
        monkeypatch.setenv("STREAMCLUST_KEY_SECRET", secret)
    words = "--gap", 30, "--person", "user", "-k", 3, *mode
    erased, outs = saved_list(tmp_path / "list", secret), [tmp_path / f"{n}.jsonl" for n in "ab"]
    result = cli("replay", files[0], *words, "--erased", erased, "--out", outs[0])
    assert "Skipped: 4 erased" in result.out, result
    assert cli("replay", files[1], *words, "--out", outs[1]).code == 0
    found, wanted = (
        sorted((f["sequence"], f["length"], mode or f["score"]) for f in read_lines(out))
        for out in outs
    )
    assert found == wanted


def test_cluster(files, tmp_path):
    result = streamclust.cluster(files[0], gap=30, person="user", erased=saved_list(tmp_path / "l"))
    assert result.skipped == {"erased": 4}


def test_a_list_that_would_match_nobody_is_refused(cli, files, tmp_path):
    def refusal(path):
        result = cli("replay", files[0], "--erased", path)
        assert result.code == 1
        return result.err

    hashed, plain = saved_list(tmp_path / "hashed", "s3cret"), saved_list(tmp_path / "plain")
    assert "was made with a key secret" in refusal(hashed)
    assert "is not a list from streamclust erase" in refusal(files[1])
    assert "cannot read" in refusal(tmp_path / "missing")
    plain.write_text(plain.read_text() + hashed.read_text())
    assert "line 4 of" in refusal(plain)
