"""Numbers as people and spreadsheets write them: 1.234,5 or $1,234.50."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamclust.columns.texts import Texts
from streamclust.ingest import columns
from streamclust.ingest.arrow import strings_from, texts_from
from streamclust.kernels import Float64s

_SPACES = " \u00a0\u202f'\u2019"
_GROUPING = {".": f"[,{_SPACES}]", ",": f"[.{_SPACES}]"}  # by decimal mark
_UNIT_SIGN = "[$€£¥% \u00a0\u202f]"
_LIKELY = r"^[^A-Za-z<>/:]*\d[^A-Za-z+]*$"  # quick, and a lab's NEG or <0.1 fails it


def amounts(texts: Texts) -> Float64s:
    """Each is judged alone, so one like 1,234 that could be either of two numbers is NaN."""
    values = columns.numbers(texts)
    rows = np.flatnonzero(np.isnan(values) & columns.present(texts))
    if len(rows) and len(rows := rows[columns.matching(texts.take(rows), _LIKELY)]):
        others, which = columns.distinct(texts.take(rows))
        point, comma = (_read(others, mark) for mark in ".,")
        values[rows] = np.where(abs(point - comma) > 0, np.nan, np.fmax(point, comma))[which]
    return values


def pattern_of_numbers(decimal_mark: str) -> str:
    whole = rf"(\d+|[1-9]\d{{0,2}}({_GROUPING[decimal_mark]}\d{{3}})+)"
    digits = rf"({whole}([{decimal_mark}]\d*)?|[{decimal_mark}]\d+)([eE][+-]?\d+)?"
    return f"^[+\u2212-]?{_UNIT_SIGN}*-?{digits}{_UNIT_SIGN}*$"


def plainly(numbers: pa.Array, decimal_mark: str) -> pa.Array:
    """As a program would spell them."""
    bare = pc.replace_substring_regex(numbers, f"{_GROUPING[decimal_mark]}|{_UNIT_SIGN}", "")
    return pc.replace_substring(pc.replace_substring(bare, decimal_mark, "."), "\u2212", "-")


def _read(texts: Texts, decimal_mark: str) -> Float64s:
    values = columns.numbers(texts_from(plainly(strings_from(texts), decimal_mark)))
    return np.where(columns.matching(texts, pattern_of_numbers(decimal_mark)), values, np.nan)
