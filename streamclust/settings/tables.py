"""The record and matrix algorithms."""

from typing import Annotated, Literal

from pydantic import AfterValidator

from streamclust.settings.algorithms import ON_MATRICES, ON_RECORDS
from streamclust.settings.conditions import FITTING, Condition, not_under, only, under
from streamclust.settings.group import SettingsGroup
from streamclust.settings.kinds import Count, Names, setting

MAX_PCLUSTERS = 10_000
MAX_STEPS = 10_000_000_000


def weights_in(pairs: list[str]) -> dict[str, float]:
    weights = {}
    for pair in pairs:
        name, _, number = pair.rpartition("=")
        if not (name and number.strip().replace(".", "", 1).isdecimal() and float(number) <= 1):
            raise ValueError(f"expected a column and 0 to 1, such as age=0.5, not {pair!r}")
        weights[name] = float(number)
    return weights


def _checked(pairs: list[str]) -> list[str]:
    weights_in(pairs)
    return pairs


Weights = Annotated[Names, AfterValidator(_checked)]


FOR_TABLES_ALONE = "missing", "decimal", "fit_rows", "pruning", "max_pclusters", "max_steps"
_FINDING_COLUMNS = Condition(
    lambda settings, use: use.algorithm in ON_MATRICES or settings.cohorts,
    "unless cohorts or pClusters are sought",
)


@only(under(*ON_RECORDS, *ON_MATRICES), FITTING)
class ColumnSettings(SettingsGroup):
    """Columns"""

    ignore: Names = setting([], "leave this column out")
    categorical: Names = setting([], "take this column as categories, even if it holds numbers")
    missing: Names = setting([], "a cell that means missing, besides an empty one, NA and ?")
    decimal: Literal[".", ","] | None = setting(None, ". or , (default: what the numbers show)")


@only(under(*ON_RECORDS), FITTING)
class RecordSettings(SettingsGroup):
    """Ex-Detective, ModEx and Seed-Detective"""

    weight: Weights = setting([], "COLUMN=0.5 keeps that share of the levels of the column's tree")
    distance_weight: Weights = setting([], "COLUMN=0.5 weighs the column in distances to seeds")
    min_cluster_size: Count | None = setting(
        None,
        "dissolve groups with fewer rows, except in ex-detective (default: 1% of the rows)",
        only=[not_under("ex-detective")],
    )
    inner_k: Count | None = setting(
        None,
        "ex-detective and modex split a group in so many (default: the root of half its size)",
        only=[not_under("seed-detective")],
    )
    random_start: bool = setting(
        False,
        "start those splits from random rows, as the paper does",
        only=[not_under("seed-detective")],
    )
    fit_rows: Count | None = setting(
        None, "fit on so many rows and assign the rest (default: 50,000; fewer past 31 columns)"
    )


@only(_FINDING_COLUMNS, FITTING)
class PClusterSettings(SettingsGroup):
    """pCluster and cohorts"""

    delta: float | None = setting(
        None,
        "the most that the difference of two columns may vary in a cluster (default: a tenth of "
        "the median interquartile range; for cohorts, 0.5 of each column's own)",
        ge=0,
    )
    min_rows: Count | None = setting(None, "in a cluster (default: 5%; for cohorts, 10)", gt=1)
    min_columns: Count | None = setting(None, "in a cluster (default: 3; for cohorts, 2)", gt=1)
    unscaled: bool = setting(
        False, "cohorts compare raw values, not interquartile ranges", only=[not_under("pcluster")]
    )
    max_cohorts: int = setting(10, "cohorts to report", ge=1, le=100, only=[not_under("pcluster")])
    pruning: Literal["none", "plain", "checkbox"] = setting(
        "none",
        "mutual pruning first: none, plain or checkbox; all find the same clusters",
        only=[under("pcluster")],
    )
    max_pclusters: Count = setting(
        MAX_PCLUSTERS, "stop after so many clusters, and say so", only=[under("pcluster")]
    )
    max_steps: int = setting(
        MAX_STEPS, "stop after so much work, and say so", ge=1, le=10**18, only=[under("pcluster")]
    )


class TableSettings(ColumnSettings, RecordSettings, PClusterSettings):
    """Tables"""
