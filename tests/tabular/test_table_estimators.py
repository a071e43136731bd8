import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.metrics import adjusted_rand_score, consensus_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from streamclust import ExDetective, ModEx, PCluster, SeedDetective
from tests.tabular.samples import visitors


@parametrize_with_checks([ExDetective(), ModEx(), SeedDetective(), PCluster(max_clusters=20)])
@pytest.mark.filterwarnings("ignore")
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


@pytest.fixture
def frame():
    frame = pd.DataFrame(visitors(0, missing=0.05)[0]).replace("", None)
    return frame.astype({"age": float, "spend": float})


def test_every_kind_of_table_gives_the_same_clusters(frame):
    fitted = SeedDetective(3).fit(frame)
    assert adjusted_rand_score(visitors(0)[1], fitted.labels_) > 0.7
    assert {seed["device"] for seed in fitted.seeds_} == {"phone", "tablet", "desk"}
    assert all(rules[0].startswith("if ") for rules in fitted.rules_)
    nullable, categories = frame.convert_dtypes(), frame.astype({"device": "category"})
    for table in nullable, categories, pl.from_pandas(frame), frame.to_numpy():
        other = SeedDetective(3).fit(table)
        assert (other.labels_ == fitted.labels_).all()
        assert (other.predict(table) == fitted.predict(frame)).all()


def test_codes_are_categories_by_name_or_by_type():
    frame = pd.DataFrame({"ward": [1, 2, 9] * 4, "bed": pd.Categorical([4, 5, 6] * 4)})
    assert ModEx(categorical=["ward"]).fit(frame).seeds_[2] == {"ward": "9", "bed": "6"}


def test_a_column_that_is_left_out_warns(frame):
    with pytest.warns(UserWarning, match="'row' is left out"):
        SeedDetective().fit(frame.assign(row=range(len(frame))))


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (SeedDetective(0), "n_clusters must be an integer of 1 or more, not 0"),
        (ModEx(weights={"age": 2}), "weights must map columns to numbers from 0 to 1"),
        (ModEx(categorical=["agee"]), "categorical names 'agee', which is not a column"),
        (PCluster(-1), "delta must be a number of 0 or more"),
        (PCluster(pruning="fast"), "pruning must be one of"),
    ],
)
def test_bad_parameters(frame, estimator, message):
    with pytest.raises(ValueError, match=message):
        estimator.fit(frame)


def test_infinity_is_refused(frame):
    frame.loc[7, "spend"] = np.inf
    with pytest.raises(ValueError, match="column 'spend', row 7: a value is infinite"):
        SeedDetective().fit(frame)


def test_biclusters():
    matrix = np.random.default_rng(0).normal(size=(40, 8))
    rows, columns = np.arange(40) % 4 == 0, np.arange(8) >= 4
    matrix[np.ix_(rows, columns)] = np.add.outer(np.arange(10), np.arange(4))
    fitted = PCluster(0.001).fit(pd.DataFrame(matrix))
    assert consensus_score(fitted.biclusters_, (rows[None], columns[None])) == 1
    assert fitted.get_submatrix(0, matrix).shape == (10, 4)
    with pytest.warns(UserWarning, match="max_clusters was reached"):
        assert PCluster(1, max_clusters=3).fit(matrix).limit_ == "clusters"
