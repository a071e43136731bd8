"""Numbers as people write them, in outcomes, conditions and values."""

import numpy as np

from streamclust.columns.texts import Texts
from streamclust.ingest.amounts import amounts
from tests.ingest.helpers import read_files

MEANINGS = {
    "1.5": 1.5,
    "1,5": 1.5,
    "0,125": 0.125,
    "1,200.50": 1200.5,
    "1.200,50 €": 1200.5,
    "-$12": -12,
    "\u221212": -12,
    "1 200": 1200,
    "1,200,300": 1_200_300,
    **dict.fromkeys(["1,200", "$1.200", "1,2,3", "12 mg", "$", ""], np.nan),
}


def test_a_number_is_read_unless_it_could_be_two():
    np.testing.assert_array_equal(amounts(Texts.of(MEANINGS)), list(MEANINGS.values()))


def test_conditions_and_values_take_a_decimal_comma(file):
    path = file("key;item;lactate\na;low;1,5\na;high;2,5\n")
    events, _ = read_files(path, value="lactate", keep_if="lactate>2")
    assert (events.items.to_list(), events.values.tolist()) == (["high"], [2.5])
