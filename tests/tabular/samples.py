"""Golden cases and seeded tables."""

from pathlib import Path

import numpy as np
import orjson

from streamclust.columns.texts import Texts
from streamclust.tabular.detectives.typed import TypedTable


def golden(name):
    return orjson.loads((Path(__file__).with_name("golden") / f"{name}.json").read_bytes())


def texts(**columns):
    return {name: Texts.of(map(str, cells)) for name, cells in columns.items()}


def golden_table(name):
    table = golden("detective")["tables"][name]
    columns = zip(*table["rows"], strict=True)
    return TypedTable.of(texts(**dict(zip(table["columns"], columns, strict=True))))


def visitors(seed, size=300, noise=0.1, missing=0.0):
    """Columns of text for three kinds of visitor, and each row's kind."""
    rng = np.random.default_rng(seed)
    kinds = rng.integers(0, 3, size)

    def blurred():
        return np.where(rng.random(size) < noise, rng.integers(0, 3, size), kinds)

    columns = {
        "age": 20 + 20 * blurred() + rng.integers(0, 9, size),
        "device": np.array(["phone", "tablet", "desk"])[blurred()],
        "spend": (blurred() + rng.normal(0, 0.2, size)).round(2),
        "country": np.array(["DE", "FR", "US"])[blurred()],
    }
    holes = rng.random((len(columns), size)) < missing
    holes[0, holes.all(axis=0)] = False
    cells = np.where(holes, "", np.array([column.astype(str) for column in columns.values()]))
    return dict(zip(columns, cells.tolist(), strict=True)), kinds


def visitor_table(*arguments, **options):
    columns, kinds = visitors(*arguments, **options)
    return TypedTable.of(texts(**columns)), kinds
