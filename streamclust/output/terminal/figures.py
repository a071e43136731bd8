"""Outcomes and breakdowns in words, for the terminal."""

from typing import Any

from streamclust.columns.details import RATE, TIME
from streamclust.settings.durations import readable_unit

_VALUES = 3


def figure_lines(own: dict[str, Any], overall: dict[str, Any]) -> list[str]:
    """Of one cluster, or of all, as `Figures.shown` has them."""
    lines = [
        f"{name}: {_outcome(figure, overall['outcomes'][name]['kind'])}"
        for name, figure in own.get("outcomes", {}).items()
    ]
    for name, entries in own.get("by", {}).items():
        named = sorted((e for e in entries if e["value"] is not None), key=lambda e: -e["mix"])
        mix = (f"{each['value'] or '(none)'} ({each['mix']:.0%})" for each in named[:_VALUES])
        lines.append(f"by {name}: {', '.join(mix) or 'withheld'}")
    return lines


def _outcome(figure: dict[str, Any], kind: str) -> str:
    if figure["mean"] is None:
        return "withheld" if figure["withheld"] else "none"
    unit, size = ("%", 0.01) if kind == RATE else ("", 1)
    if kind == TIME:
        word, size = readable_unit(figure["mean"])
        unit = f" {word}"

    def spelt(name: str) -> str:
        number = figure[name] / size
        return f"{number:,.0f}" if abs(number) >= 100 else f"{number:.3g}"

    interval = "" if figure["low"] is None else f" ({spelt('low')} to {spelt('high')}{unit})"
    return f"{spelt('mean')}{unit}{interval}" + f" in {figure['sequences']:,}" * (kind == TIME)
