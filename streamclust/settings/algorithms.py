"""Which algorithm, and its parameters."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, ValidationInfo, field_validator

from streamclust.settings.conditions import (
    FITTING,
    FITTING_OR_SHOWING,
    Condition,
    not_under,
    only,
    under,
)
from streamclust.settings.group import SettingsGroup
from streamclust.settings.kinds import Count, setting

MAX_PATTERNS = 100_000
MAX_TOP = 20_000

AlgorithmName = Literal[
    "bottleneck", "scwsps", "kspam", "popc", "psclu", "ex-detective", "modex", "seed-detective"
]
ON_RECORDS = "seed-detective", "modex", "ex-detective"  # these read details as well as items
Init = Literal["spread", "overcut", "paper"]
Linkage = Literal["average", "jaccard"]
Center = Literal["shortlist", "profile", "medoid"]
ON_MATRICES = "pcluster", "cohorts"  # methods of `table` that find sets of rows and columns

_ITERATING = under("scwsps", "kspam", "psclu")
_PAPER_START = Condition(lambda settings, _: settings.init == "paper", "without --init paper")
_LISTING_ALL = Condition(
    lambda settings, _: settings.min_support and not settings.top,
    "with --top, or without --min-support",
)


def _share(value: Any) -> Any:
    if not (isinstance(value, str) and value.endswith("%")):
        return value
    if not 0 < float(value[:-1]) <= 100:
        raise ValueError("expected a percentage above 0 and up to 100")
    return float(value[:-1]) / 100


Support = Annotated[float, BeforeValidator(_share), Field(gt=0, allow_inf_nan=False)]


@only(under("patterns", "scwsps", "kspam", "popc"), FITTING)
class PatternSettings(SettingsGroup):
    """Patterns"""

    min_support: Support | None = setting(
        None, "the sequences that must contain a pattern: a share (0.05 or 5%), or a count above 1"
    )
    top: int | None = setting(None, "take only so many of the commonest patterns", ge=1, le=MAX_TOP)
    max_pattern_length: Count | None = setting(None, "the most items in a pattern")


class MiningSettings(PatternSettings):
    """Patterns"""

    max_patterns: int = setting(
        MAX_PATTERNS, "refuse to list more than this", ge=1, le=10_000_000, only=[_LISTING_ALL]
    )


class AlgorithmSettings(PatternSettings):
    """Algorithm"""

    algorithm: AlgorithmName | None = setting(
        None,
        "bottleneck, scwsps, kspam, popc, psclu, ex-detective, modex or seed-detective "
        "(default: the model's, or else bottleneck)",
    )
    k: int | None = setting(
        None,
        "the number of clusters (default: chosen)",
        ge=1,
        le=256,
        only=[not_under(*ON_MATRICES)],
    )
    seed: int = setting(
        0,
        "the seed of every random choice",
        ge=0,
        only=[not_under(*ON_MATRICES), FITTING_OR_SHOWING],
    )
    init: Init | None = setting(
        None,
        "how scwsps, kspam and psclu start: spread (default), paper, or overcut (not psclu)",
        only=[_ITERATING, FITTING],
    )
    max_iter: Count | None = setting(
        None, "the most passes of an algorithm that iterates", only=[_ITERATING, FITTING]
    )
    eps: float | None = setting(
        None,
        "scwsps stops at an error below this (default: 0.02)",
        ge=0,
        only=[under("scwsps"), FITTING],
    )
    linkage: Linkage | None = setting(
        None, "how popc compares: average (default) or jaccard", only=[under("popc"), FITTING]
    )
    center: Center | None = setting(
        None,
        "psclu's centres: shortlist, profile or medoid (default: profile with --init paper)",
        only=[under("psclu"), FITTING],
    )
    refine: bool = setting(
        False,
        "psclu with --init paper reassigns everything after its splits",
        only=[under("psclu"), FITTING, _PAPER_START],
    )

    @field_validator("init")
    @classmethod
    def _start_exists(cls, init: Init | None, earlier: ValidationInfo) -> Init | None:
        if init == "overcut" and earlier.data.get("algorithm") == "psclu":
            raise ValueError("psclu has no overcut start: use spread or paper")
        return init
