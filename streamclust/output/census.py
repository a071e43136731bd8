"""The totals of a run's finals."""

from collections import Counter
from dataclasses import replace
from typing import Any

from streamclust.model.assignments import Assignments
from streamclust.model.descriptions import Description
from streamclust.model.model import Model
from streamclust.output.figures import Figures
from streamclust.settings import Settings


class Census:
    """Counts final assignments, and remembers how each cluster was last described."""

    def __init__(self, settings: Settings | None = None) -> None:
        """With settings, it counts their outcomes and breakdowns too."""
        self.figures = Figures(settings) if settings and (settings.outcome or settings.by) else None
        self.sizes: Counter[int] = Counter()
        self.reasons: Counter[str] = Counter()
        self.skipped: Counter[str] = Counter()  # events that the engine left out
        self.outliers = 0
        self.reclusters = 0
        self.descriptions: dict[int, Description] = {}
        self.model: Model | None = None

    def count(self, finals: Assignments) -> None:
        self.sizes.update(finals.by_cluster())
        self.reasons.update(finals.by_reason())
        self.outliers += int(finals.answers.outliers.sum())
        if self.figures:
            self.figures.count(finals.traces, finals.answers.clusters)

    def merge(self, other: "Census") -> None:
        """Add the finals that were counted elsewhere."""
        self.sizes += other.sizes
        self.reasons += other.reasons
        self.skipped += other.skipped
        self.outliers += other.outliers
        if self.figures and other.figures:
            self.figures.merge(other.figures)
        self.figures = self.figures or other.figures

    def follow(self, model: Model | None) -> None:
        if model and model is not self.model:
            self.reclusters += self.model is not None and model.recluster != self.model.recluster
            self.descriptions |= {each.cluster: each for each in model.descriptions}
            self.model = model

    def sized(self, model: Model) -> Model:
        """With the size and share that each cluster has among all the finals."""

        def sized(card: Description) -> Description:
            size = self.sizes[card.cluster]
            share = round(size / max(self.sizes.total(), 1), 4)
            return replace(card, size=None if card.withheld else size, share=share)

        return replace(model, descriptions=tuple(map(sized, model.descriptions)))

    def shown_figures(self) -> dict[int, dict[str, Any]]:
        ids = [cluster for cluster in self.descriptions.keys() | self.sizes.keys() if cluster >= 0]
        return self.figures.shown(ids) if self.figures else {}
