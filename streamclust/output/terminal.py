"""The table of clusters, for a person at a terminal."""

from collections import Counter
from dataclasses import replace
from typing import Any

from rich import box
from rich.table import Table
from rich.text import Text

from streamclust.model.assignments import Assignments
from streamclust.model.descriptions import Description
from streamclust.model.model import Model
from streamclust.output.breakdowns import ALL
from streamclust.output.figure_text import figure_lines
from streamclust.output.figures import Figures
from streamclust.settings import Settings

_PATTERNS = 2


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
        self._descriptions: dict[int, Description] = {}
        self._model: Model | None = None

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
        if model and model is not self._model:
            self.reclusters += self._model is not None and model.recluster != self._model.recluster
            self._descriptions |= {each.cluster: each for each in model.descriptions}
            self._model = model

    def sized(self, described: Description) -> Description:
        """With the size and share that its cluster has among all the finals."""
        size = self.sizes[described.cluster]
        share = round(size / max(self.sizes.total(), 1), 4)
        return replace(described, size=None if described.withheld else size, share=share)

    def shown_figures(self) -> dict[int, dict[str, Any]]:
        ids = [cluster for cluster in self._descriptions.keys() | self.sizes.keys() if cluster >= 0]
        return self.figures.shown(ids) if self.figures else {}

    def table(self) -> Table:
        shown = self.shown_figures()

        def figures(cluster: int) -> list[Text]:
            lines = figure_lines(shown[cluster], shown[ALL]) if cluster in shown else []
            return [Text(printable(line), "cyan") for line in lines]

        table = new_table(
            "cluster", "size", "share", "stability", "name, then support, lift and pattern"
        )
        for cluster, size in self.sizes.most_common():
            name, described = (
                "none" if cluster < 0 else str(cluster),
                self._descriptions.get(cluster),
            )
            if cluster >= 0 and self._model and cluster not in self._model.ids:
                name += " (dormant)" if cluster in self._model.dormant else " (retired)"
            if described and described.sample not in (None, size):
                table.caption = "Names and patterns are of a sample."
            share = f"{size / self.sizes.total():.1%}"
            summary = _summary(described, figures(cluster))
            table.add_row(name, f"{size:,}", share, _stability(described), summary)
        if shown:
            table.add_row("all", f"{self.sizes.total():,}", "", "", Text("\n").join(figures(ALL)))
        return table


def percent(share: float) -> str:
    """Only all is 100%."""
    return ">99%" if 0.995 <= share < 1 else f"{share:.0%}"


def _stability(described: Description | None) -> str:
    return f"{described.stability:.2f}" if described and described.stability is not None else ""


def _summary(described: Description | None, figures: list[Text]) -> Text:
    if described is None:
        return Text("no item is known to the model", "dim")
    lines = [
        Text.assemble(
            (f"{percent(trait.support):>4} {trait.lift:4.1f}x ", "dim"), printable(trait.pattern)
        )
        for trait in described.patterns[:_PATTERNS]
    ]
    return Text("\n").join([Text.assemble((printable(described.name), "bold")), *figures, *lines])


def printable(text: str) -> str:
    """Users' text without the control characters that a terminal would obey."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)


def new_table(*headings: str) -> Table:
    """Figures, and then a column of text."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, caption_justify="left")
    for heading in headings[:-1]:
        table.add_column(heading, justify="right", no_wrap=True)
    table.add_column(headings[-1], overflow="fold")
    return table
