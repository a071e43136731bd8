"""All the outcomes and breakdowns that the settings ask for, over any set of closed sequences."""

from typing import Any

from streamclust.columns.batch import SequenceBatch
from streamclust.columns.details import BY, TIME
from streamclust.kernels import Int32s
from streamclust.output.figures.breakdowns import ALL, MOST_VALUES, Breakdown, periods
from streamclust.output.figures.outcomes import Moments, Outcome, unknown
from streamclust.output.headcounts import groups
from streamclust.settings import Settings
from streamclust.settings.outcomes import PERIODS


class Figures:
    """They can be counted in parts, in any order and in any process, and merged."""

    def __init__(self, settings: Settings) -> None:
        self._needed, self._timezone = settings.min_keys, settings.timezone
        self._outcomes = {name: Outcome(each.kind) for name, each in settings.outcomes.items()}
        self._breakdowns = {by: Breakdown(settings.min_keys, by in PERIODS) for by in settings.by}

    def count(self, batch: SequenceBatch, clusters: Int32s) -> None:
        details, owners, members = batch.details or {}, batch.owners, list(groups(clusters))
        for name, outcome in self._outcomes.items():
            if (values := details.get(f"{outcome.kind}.{name}")) is not None:
                for cluster, rows in members:
                    outcome.add(cluster, Moments.of(values[rows], owners[rows], self._needed))
        for name, breakdown in self._breakdowns.items():
            if name in PERIODS:
                breakdown.count(
                    periods(batch.facts["start"], name, self._timezone), clusters, owners
                )
            elif (values := details.get(f"{BY}.{name}")) is not None:
                breakdown.count(values, clusters, owners)

    def merge(self, other: "Figures") -> None:
        for name, outcome in self._outcomes.items():
            outcome.merge(other._outcomes[name])
        for name, breakdown in self._breakdowns.items():
            breakdown.merge(other._breakdowns[name])

    def shown(self, ids: list[int]) -> dict[int, dict[str, Any]]:
        """The "outcomes" and "by" that may be shown of each of these clusters, and of ALL."""
        shown: dict[int, dict[str, Any]] = {id_: {} for id_ in [ALL, *ids]}
        for name, outcome in self._outcomes.items():
            figures = outcome.by_cluster() | {ALL: {"kind": outcome.kind} | outcome.overall()}
            for id_, fields in shown.items():
                fields.setdefault("outcomes", {})[name] = figures.get(id_, unknown())
        for name, breakdown in self._breakdowns.items():
            entries = breakdown.by_cluster()
            for id_, fields in shown.items():
                fields.setdefault("by", {})[name] = entries.get(id_, [])
        return shown

    def notes(self) -> list[str]:
        notes = [
            f"--by {name} has over {MOST_VALUES:,} values, and is left out."
            for name, breakdown in self._breakdowns.items()
            if breakdown.overflowed
        ]
        for name, outcome in self._outcomes.items():
            overall = outcome.overall()
            if overall["sequences" if outcome.kind == TIME else "total"] == 0:
                notes.append(f"No sequence has the outcome {name}: check its items and fields.")
        if any(
            f["withheld"] for each in self._outcomes.values() for f in each.by_cluster().values()
        ):
            notes.append(
                f"An outcome is withheld where it would tell of fewer than {self._needed} persons "
                "(--min-keys), by itself or by subtraction."
            )
        return notes


def with_figures(data: dict[str, Any], shown: dict[int, dict[str, Any]]) -> dict[str, Any]:
    """`clusters_of`'s data, with each cluster's figures on its card and the overall ones beside."""
    if not shown.get(ALL):
        return data
    cards = data["clusters"]
    if any(card["cluster"] not in shown for card in cards):  # a recluster came in between
        return data
    return data | shown[ALL] | {"clusters": [card | shown[card["cluster"]] for card in cards]}
