"""Example sequences of a cluster, drawn as rows of coloured items."""

import itertools
from collections import Counter
from html import escape
from typing import NamedTuple

from streamclust.columns.batch import SequenceBatch
from streamclust.model.fit import Fit

_STEPS_SHOWN = 40
_COLOURED = 12  # the commonest items; more colours could not be told apart
_GOLDEN_ANGLE = 137.5  # between hues, so that the first few are far apart
_ITEM_STYLE = "display:inline-block;margin:1px;padding:0 6px;border-radius:4px"


class Example(NamedTuple):
    """One sequence."""

    sequence: str  # its id among the assignments
    key: str
    steps: list[tuple[str, ...]]  # the items of each

    @staticmethod
    def of(batch: SequenceBatch, fit: Fit) -> "Example":
        """From a batch of one."""
        items = fit.readable(batch.names.take(batch.sequences.items))
        steps = [tuple(items[a:b]) for a, b in itertools.pairwise(batch.step_starts.tolist())]
        return Example(f"{batch.facts['id'][0]:016x}", batch.keys.to_list()[0], steps)


class Examples(list[Example]):
    """A list that a notebook draws."""

    def _repr_html_(self) -> str:
        counts = Counter(item for each in self for step in each.steps for item in step)
        colours = {
            item: f"hsl({rank * _GOLDEN_ANGLE % 360:.0f} 70% 50% / 30%)"
            for rank, (item, _) in enumerate(counts.most_common(_COLOURED))
        }

        def drawn(item: str) -> str:
            style = f"{_ITEM_STYLE};background:{colours.get(item, '#8883')}"
            return f'<span style="{style}">{escape(item)}</span>'

        def row(example: Example) -> str:
            steps = ["+".join(map(drawn, step)) for step in example.steps[:_STEPS_SHOWN]]
            if rest := len(example.steps[_STEPS_SHOWN:]):
                steps.append(f"{rest:,} more")
            flow = " &rarr; ".join(steps)
            return f'<tr><th>{escape(example.key)}</th><td style="text-align:left">{flow}</td></tr>'

        # The classes keep a notebook from setting text between dollar signs as mathematics.
        return f'<table class="tex2jax_ignore mathjax_ignore">{"".join(map(row, self))}</table>'
