"""How events become sequences, and how the model follows them."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import BeforeValidator

from streamclust.settings.carried import Carrier
from streamclust.settings.conditions import (
    CUTTING,
    FITTING,
    FITTING_OR_SHOWING,
    LIVE,
    Condition,
    under,
)
from streamclust.settings.erased import read_list
from streamclust.settings.group import SettingsGroup
from streamclust.settings.kinds import (
    Count,
    Duration,
    DurationOrZero,
    Names,
    setting,
)

_REAL_KEYS = Condition(lambda _, use: use.command != "demo", "to simulated keys")
_CORRECTED = Condition(
    lambda settings, use: settings.has_corrections or use.command == "Engine",
    "to a feed without corrections",
)

_ON_PATTERNS = under("bottleneck", "scwsps", "kspam", "popc")
Ties = Literal["sets", "rows"]


class SequenceSettings(SettingsGroup):
    """Sequences"""

    gap: Duration | None = setting(
        None, "close a sequence after a longer pause than this", Carrier.STATE
    )
    lateness: DurationOrZero | None = setting(
        None,
        "wait this long for events that are out of order (default: 1m, or the gap if shorter)",
        only=[LIVE],
    )
    max_outage: DurationOrZero | None = setting(
        None,
        "when a busy feed falls silent, close nothing as idle for this long (default: four gaps)",
        only=[LIVE],
    )
    end_item: Names = setting([], "close a sequence on this item", Carrier.STATE)
    ties: Ties = setting(
        "sets",
        "events of one time are a set (sets), or follow the order of rows (rows)",
        Carrier.MODEL,
    )
    timing: bool = setting(
        False, "cluster on when items first come, too", Carrier.MODEL, only=[_ON_PATTERNS]
    )
    collapse_repeats: bool = setting(
        False, "cluster a run of one item as a single event", Carrier.MODEL
    )
    min_length: Count = setting(
        1, "set aside sequences with fewer events, such as bounces", Carrier.STATE
    )
    max_length: Count = setting(20_000, "close a sequence at this many events", Carrier.STATE)
    max_duration: Duration | None = setting(
        None, "close a sequence once it spans this long", Carrier.STATE
    )
    max_open: Count = setting(
        2_000_000, "keys open at once; past it the longest idle are closed", only=[CUTTING]
    )
    max_open_events: Count = setting(
        40_000_000, "the same limit, on the events of open sequences", only=[CUTTING]
    )
    max_versions: Count = setting(
        1_000_000,
        "versions of closed or corrected events that are remembered, for corrections to come",
        only=[LIVE, _CORRECTED],
    )

    @property
    def cuts_sequences(self) -> bool:
        """Whether, in a finite input, a key can have more than one sequence."""
        capped = "max_length" in self.model_fields_set
        return bool(self.gap or self.end_item or self.max_duration or capped)


class ModelSettings(SettingsGroup):
    """Model"""

    model: Path | None = setting(None, "start from this model file, cluster ids included")
    freeze: bool = setting(False, "assign with the model as it is, and do not learn")
    save_model: Path | None = setting(None, "write the last model to this file")
    outlier_share: float = setting(
        0.01, "flag about this share of ordinary sequences as outliers", ge=0, lt=1, only=[FITTING]
    )
    why: bool = setting(False, "give each assignment the few patterns that decided it")
    cohorts: bool = setting(False, "find the items whose --value moves together", only=[FITTING])
    key_secret_file: Path | None = setting(
        None,
        "publish and store keys only as hashes with this secret, or STREAMCLUST_KEY_SECRET",
        only=[_REAL_KEYS],
    )
    erased: Annotated[str | None, BeforeValidator(read_list)] = setting(
        None,
        "leave out the earlier events of those in this file, from erase --save-list",
        only=[_REAL_KEYS],
    )
    min_keys: Count = setting(
        5, "show a pattern or a figure only if this many different persons, or keys, share it"
    )


class LearningSettings(SettingsGroup):
    """Learning"""

    window: Count = setting(
        100_000, "closed sequences kept to learn from", only=[FITTING_OR_SHOWING, CUTTING]
    )
    window_age: Duration | None = setting(
        None, "forget closed sequences older than this", only=[FITTING_OR_SHOWING, CUTTING]
    )
    sample_size: Count = setting(
        10_000, "sequences that a recluster is fitted on", only=[FITTING_OR_SHOWING]
    )
    first_fit_at: Count = setting(
        500, "fit the first model once this many sequences have closed", only=[FITTING, CUTTING]
    )
    first_fit_after: Duration = setting(
        30, "or, live, this long after the first event", only=[FITTING, LIVE]
    )
    recluster_every: Count = setting(
        100_000, "recluster after this many new sequences at most", only=[FITTING, CUTTING]
    )
    recluster_interval: Duration = setting(300, "or, live, after this long", only=[FITTING, LIVE])
    drift_threshold: float = setting(
        0.2, "or when the drift score, from 0 to 1, reaches this", gt=0, only=[FITTING, CUTTING]
    )
    refresh_every: Count = setting(
        50_000, "move the centres after this many new sequences", only=[FITTING, CUTTING]
    )
    refresh_interval: Duration = setting(30, "or, live, after this long", only=[FITTING, LIVE])
