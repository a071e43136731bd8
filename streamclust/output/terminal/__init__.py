"""Text and tables for a person at a terminal."""

from rich import box
from rich.table import Table


def percent(share: float) -> str:
    """Only all is 100%."""
    return ">99%" if 0.995 <= share < 1 else f"{share:.0%}"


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
