import numpy as np
import pytest

from streamclust.tabular.detectives.typed import MAX_CATEGORIES, Column, Schema, TypedTable
from tests.tabular.samples import texts


def test_types_and_missing_cells():
    table = TypedTable.of(texts(n=["1.5", " 2e1", "NA", "?"], c=["b", "", "a", "none"]))
    assert table.schema.columns == (Column("n"), Column("c", ("a", "b", "none")))
    np.testing.assert_equal(table.columns, ([1.5, 20, np.nan, np.nan], [1, -1, 0, 2]))


def test_a_schema_encodes_new_text():
    schema = Schema.infer(texts(n="12", c="ab"))
    table = Schema.from_arrays(schema.to_arrays()).encode(texts(c="bz", n=["inf", "7"], other="xy"))
    np.testing.assert_equal(table.columns, ([np.nan, 7], [1, -1]))


def test_codes_are_the_same_as_numbers_or_as_text():
    schema = Schema.infer({"c": np.array([10, 2, np.nan])}, categorical=["c"])
    assert schema.columns == (Column("c", ("2", "10")),)
    assert schema.encode(texts(c=[2, 10])).columns[0].tolist() == [0, 1]


@pytest.mark.parametrize(
    ("name", "cells", "kept"),
    [
        ("name", [f"n{i}" for i in range(30)], False),
        ("row", range(30), False),
        ("patient_id", range(0, 90, 3), False),
        ("blank", [""] * 30, False),
        ("paid", range(0, 90, 3), True),
        ("ward_id", [1, 2, 3] * 10, True),
        ("constant", "x" * 30, True),
    ],
)
def test_ids_and_empty_columns_are_left_out_with_a_note(name, cells, kept):
    schema = Schema.infer(texts(**{name: cells}))
    assert (schema.names, len(schema.notes)) == (([name], 0) if kept else ([], 1))


def test_a_few_words_do_not_make_numbers_categories():
    schema = Schema.infer(texts(dose=[1, 2] * 20 + ["<5"]))
    assert schema.numeric.all()
    assert "1 of its cells" in schema.notes[0]


def test_rare_categories_are_capped():
    cells = [f"c{i}" for i in range(MAX_CATEGORIES + 5)] * 2 + ["z"] * 3
    table = TypedTable.of(texts(c=cells))
    assert (table.columns[0] == -1).sum() == 12
    assert "z" in table.schema.columns[0].categories
