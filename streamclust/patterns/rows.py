"""A sparse matrix with a row per sequence, and the products that algorithms need of it."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from streamclust.columns.ragged import row_numbers, starts_of, take_rows
from streamclust.kernels import Bools, Float64s, Int32s, Int64s, kernel, lean_kernel
from streamclust.kernels.intrinsics import copy


class Rows(NamedTuple):
    """Compressed sparse rows."""

    starts: Int64s
    columns: Int32s  # each at most once in a row, in no set order
    values: Float64s

    @staticmethod
    def room(size: int, values: int) -> "Rows":
        """For a kernel to fill with so many rows, and at most so many values."""
        return Rows(np.zeros(size + 1, np.int64), np.empty(values, np.int32), np.empty(values))

    @property
    def size(self) -> int:
        return len(self.starts) - 1

    def filled(self) -> "Rows":
        """Without the room that was not needed."""
        return Rows(self.starts, self.columns[: self.starts[-1]], self.values[: self.starts[-1]])

    def take(self, rows: NDArray[Any]) -> "Rows":
        columns, starts = take_rows(self.columns, self.starts, rows)
        return Rows(starts, columns, take_rows(self.values, self.starts, rows)[0])

    def spaced(self, present: Bools) -> "Rows":
        """With an empty row wherever one is not `present`."""
        return self._replace(starts=self.starts[starts_of(present)])

    def beside(self, other: "Rows") -> "Rows":
        """Each row followed by the other's, whose columns must be different ones."""
        starts = self.starts + other.starts
        both = Rows(starts, np.empty(starts[-1], np.int32), np.empty(starts[-1]))
        _place(self, starts, both)
        _place(other, self.starts[1:] + other.starts[:-1], both)
        return both

    def present(self) -> "Rows":
        """A one in place of every stored value."""
        return self._replace(values=np.ones(len(self.values)))

    def supports(self, weights: NDArray[Any], width: int) -> Float64s:
        """The weight of the rows that have each column."""
        [supports] = self.present().totals(np.zeros(self.size, np.int32), weights, (1, width))
        return np.asarray(supports)

    def unit(self) -> "Rows":
        """Each row scaled to a Euclidean length of one."""
        lengths = np.sqrt(np.bincount(row_numbers(self.starts), self.values**2, self.size))
        return self._replace(values=self.values / np.repeat(lengths, np.diff(self.starts)))

    def dense(self, width: int, dtype: DTypeLike = np.float64) -> NDArray[Any]:
        table = np.zeros((self.size, width), dtype)
        table[row_numbers(self.starts), self.columns] = self.values
        return table

    def along(self, labels: NDArray[Any], vectors: Float64s) -> Float64s:
        """Each row's product with the vector of its label."""
        products = np.zeros(self.size)
        _multiply_by_label(self, labels.astype(np.int32), np.ascontiguousarray(vectors), products)
        return products

    def times(self, table: Float64s) -> Float64s:
        """The product with a dense table that has a line for each column."""
        product = np.zeros((self.size, table.shape[1]))
        _multiply(self, np.ascontiguousarray(table), product)
        return product

    def totals(
        self, labels: NDArray[Any], weights: NDArray[Any], shape: tuple[int, int]
    ) -> Float64s:
        """The weighted sum of each label's rows. Rows labelled -1 are left out."""
        totals = np.zeros(shape)
        _add_by_label(self, labels.astype(np.int32), weights.astype(np.float64), totals)
        return totals


@lean_kernel
def _place(rows: Rows, targets: Int64s, out: Rows) -> None:
    for row in range(len(rows.starts) - 1):
        first, count = rows.starts[row], rows.starts[row + 1] - rows.starts[row]
        copy(out.columns, targets[row], rows.columns, first, count)
        copy(out.values, targets[row], rows.values, first, count)


@kernel
def _multiply(rows: Rows, table: Float64s, product: Float64s) -> None:
    starts, columns, values = rows
    for row in range(len(product)):
        out = product[row]
        for at in range(starts[row], starts[row + 1]):
            line, value = table[columns[at]], values[at]
            for j in range(len(out)):
                out[j] += value * line[j]


@kernel
def _add_by_label(rows: Rows, labels: Int32s, weights: Float64s, totals: Float64s) -> None:
    starts, columns, values = rows
    for row in range(len(labels)):
        if labels[row] >= 0:
            total = totals[labels[row]]
            for at in range(starts[row], starts[row + 1]):
                total[columns[at]] += weights[row] * values[at]


@kernel
def _multiply_by_label(rows: Rows, labels: Int32s, vectors: Float64s, products: Float64s) -> None:
    starts, columns, values = rows
    for row in range(len(labels)):
        product = 0.0
        for at in range(starts[row], starts[row + 1]):
            product += values[at] * vectors[labels[row], columns[at]]
        products[row] = product
