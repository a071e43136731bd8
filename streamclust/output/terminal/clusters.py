"""The table of clusters that `replay` and `demo` end with."""

from rich.table import Table
from rich.text import Text

from streamclust.model.descriptions import Description
from streamclust.model.model import Model
from streamclust.output.census import Census
from streamclust.output.figures.breakdowns import ALL
from streamclust.output.terminal import new_table, percent, printable
from streamclust.output.terminal.figures import figure_lines

_PATTERNS = 2


def cluster_table(census: Census) -> Table:
    shown, total = census.shown_figures(), census.sizes.total()

    def figures(cluster: int) -> list[Text]:
        lines = figure_lines(shown[cluster], shown[ALL]) if cluster in shown else []
        return [Text(printable(line), "cyan") for line in lines]

    table = new_table(
        "cluster", "size", "share", "stability", "name, then support, lift and pattern"
    )
    for cluster, size in census.sizes.most_common():
        described = census.descriptions.get(cluster)
        if described and described.sample not in (None, size):
            table.caption = "Names and patterns are of a sample."
        counts = _id(cluster, census.model), f"{size:,}", f"{size / total:.1%}"
        table.add_row(*counts, stability(described), _summary(described, figures(cluster)))
    if shown:
        table.add_row("all", f"{total:,}", "", "", Text("\n").join(figures(ALL)))
    return table


def stability(described: Description | None) -> str:
    return f"{described.stability:.2f}" if described and described.stability is not None else ""


def _id(cluster: int, model: Model | None) -> str:
    if cluster < 0:
        return "none"
    if model and cluster not in model.ids:
        return f"{cluster} ({'dormant' if cluster in model.dormant else 'retired'})"
    return str(cluster)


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
