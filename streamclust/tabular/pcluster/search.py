"""Depth-first enumeration of the maximal pClusters.

A task has rows, chosen columns and candidate columns. Its newest column is made to fit the others
by splitting the rows into the windows of one pair at a time. Windows overlap, so a cluster is left
to the first that holds it: a task must keep a row that the window before its own lacked. Each
cluster therefore has one path, and nothing needs to be remembered to avoid repeats.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclust.columns.ragged import with_room
from streamclust.kernels import Float64s, Int32s, Int64s, lean_kernel
from streamclust.tabular.pcluster.windows import fits, thin, windows

_NONE = -1
_SLICE = 20_000_000  # steps in one call, as a kernel cannot be interrupted
_TASK_STEPS = 50

# Rows and columns are ranges of a pool that grows and shrinks with the stack. The columns before
# `chosen` and the one at `newest` are chosen; those from there to `end` are candidates. `rival` is
# the last row of the previous window of the newest column and `partner`.
_FIELDS = "start", "stop", "first", "chosen", "newest", "end", "top", "depth", "partner", "rival"
_TASK = np.dtype([(name, "i8") for name in _FIELDS])
_TASKS, _STEPS, _ROWS, _COLUMNS = range(4)


class Problem(NamedTuple):
    """A matrix, and what a pCluster in it must meet."""

    lines: Float64s  # one for each column
    delta: float
    min_rows: int
    min_columns: int


class _Workspace(NamedTuple):
    """The arrays that the search works in, kept between calls of its kernel."""

    counters: Int64s  # tasks waiting, steps taken, and the size of a cluster just found
    rows: Int32s  # of that cluster, and scratch space before
    columns: Int32s  # the chosen columns, then the candidates
    inside: Int32s  # zeros, one for each row or column
    path: Int64s  # for each split above the task: its two columns and its rival
    keys: Float64s
    ends: Int32s


class Search:
    """Yields each cluster's rows and columns, until done or `max_steps` comparisons are made."""

    def __init__(self, problem: Problem, max_steps: int) -> None:
        self._problem, self._max_steps = problem, max_steps
        self.finished = False

    def __iter__(self) -> Iterator[tuple[Int32s, Int32s]]:
        width, height = self._problem.lines.shape
        room = height + width
        rows, columns, inside, ends = np.zeros((4, 2 * room + 3), np.int32)
        counters, path = np.array([1, 0, 0, 0]), np.zeros((height + 1, 3), np.int64)
        workspace = _Workspace(counters, rows, columns, inside, path, np.zeros(height), ends)
        pool = np.concatenate([np.arange(height), np.arange(width)]).astype(np.int32)
        tasks = np.array([(0, height, height, height, _NONE, room, room, 0, 0, _NONE)], _TASK)
        while counters[_TASKS] and counters[_STEPS] < self._max_steps:
            pool = with_room(pool, tasks[counters[_TASKS] - 1]["top"] + room)
            tasks = with_room(tasks, counters[_TASKS] + room)
            until = min(int(counters[_STEPS]) + _SLICE, self._max_steps)
            if _advance(self._problem, workspace, tasks, pool, until):
                yield np.sort(rows[: counters[_ROWS]]), np.sort(columns[: counters[_COLUMNS]])
        self.finished = not counters[_TASKS]


@lean_kernel
def _advance(
    problem: Problem, workspace: _Workspace, tasks: NDArray[Any], pool: Int32s, until: int
) -> bool:
    """Work until a cluster is found, or the tasks, the steps or the room run out."""
    counters, columns = workspace.counters, workspace.columns
    room = problem.lines.shape[0] + problem.lines.shape[1]
    while 0 < counters[_TASKS] <= len(tasks) - room and counters[_STEPS] < until:
        task = tasks[counters[_TASKS] - 1]
        top, depth, newest = task["top"], task["depth"], task["newest"]
        if top + room > len(pool):
            break
        counters[_TASKS] -= 1
        counters[_STEPS] += _TASK_STEPS
        start, stop, first = task["start"], task["stop"], task["first"]
        rows = pool[start:stop]
        if task["rival"] != _NONE:
            step = workspace.path[depth]
            step[0], step[1], step[2] = task["partner"], pool[newest], task["rival"]
            depth += 1
        if not _is_first_path(problem, workspace, rows, depth):
            continue
        chosen = _copy(pool[first : task["chosen"]], columns)
        size = chosen + _copy(pool[max(newest, first) : task["end"]], columns[chosen:])
        if newest != _NONE:
            misfit = _misfit(problem, workspace, rows, columns[chosen], columns[:chosen])
            if misfit != _NONE:
                _split(problem, workspace, tasks, pool, misfit, depth)
                continue
            chosen += 1
        chosen, size = _narrow(problem, workspace, rows, chosen, size)
        _copy(columns[:size], pool[top:])
        for at in range(chosen, min(size, size + chosen + 1 - problem.min_columns)):
            child = tasks[counters[_TASKS]]
            counters[_TASKS] += 1
            child["start"], child["stop"], child["depth"] = start, stop, depth
            child["first"], child["chosen"], child["newest"] = top, top + chosen, top + at
            child["end"], child["top"], child["rival"] = top + size, top + size, _NONE
        if chosen >= problem.min_columns and _is_maximal(problem, workspace, rows, chosen):
            counters[_ROWS], counters[_COLUMNS] = _copy(rows, workspace.rows), chosen
            return True
    return False


@lean_kernel
def _split(
    problem: Problem,
    workspace: _Workspace,
    tasks: NDArray[Any],
    pool: Int32s,
    partner: int,
    depth: int,
) -> None:
    """Replace the task just taken by one for each window of its newest column and `partner`."""
    slot, ends = workspace.counters[_TASKS], workspace.ends
    task = tasks[slot]
    top = task["top"]
    rows = pool[top : top + _copy(pool[task["start"] : task["stop"]], pool[top:])]
    a, b = problem.lines[partner], problem.lines[pool[task["newest"]]]
    count = windows(a, b, rows, problem.delta, problem.min_rows, workspace.keys, ends)
    task["partner"], task["depth"], task["top"] = partner, depth, top + len(rows)
    for at in range(count):
        tasks[slot + at] = task
        child = tasks[slot + at]
        child["start"], child["stop"] = top + ends[2 * at], top + ends[2 * at + 1]
        child["rival"] = rows[ends[2 * at - 1] - 1] if at else _NONE
    workspace.counters[_TASKS] += count
    workspace.counters[_STEPS] += 12 * len(rows)


@lean_kernel
def _is_first_path(problem: Problem, workspace: _Workspace, rows: Int32s, depth: int) -> bool:
    """Whether the rows reach beyond the previous window at every split above them."""
    for level in range(depth - 1, -1, -1):
        a, b = problem.lines[workspace.path[level, 0]], problem.lines[workspace.path[level, 1]]
        floor, at = a[workspace.path[level, 2]] - b[workspace.path[level, 2]], len(rows) - 1
        while at >= 0 and a[rows[at]] - b[rows[at]] <= floor:
            at -= 1
        workspace.counters[_STEPS] += len(rows) - at
        if at < 0:
            return False
    return True


@lean_kernel
def _narrow(
    problem: Problem, workspace: _Workspace, rows: Int32s, chosen: int, size: int
) -> tuple[int, int]:
    """Drop the candidates that cannot join, and choose those that must. (0, 0) ends the task."""
    lines, delta, min_rows, min_columns = problem
    columns, kept = workspace.columns, chosen
    for at in range(chosen, size):
        if kept + size - at < min_columns:
            return 0, 0
        left, line = _copy(rows, workspace.rows), lines[columns[at]]
        for other in columns[:chosen]:
            if left >= min_rows:
                workspace.counters[_STEPS] += 3 * left
                some = workspace.rows[:left]
                left = thin(
                    lines[other], line, some, delta, min_rows, workspace.keys, workspace.ends
                )
        columns[kept] = columns[at]
        kept += left >= min_rows
    if kept < min_columns or _has_another_column(problem, workspace, rows, kept):
        return 0, 0
    for at in range(chosen, kept):
        if _misfit(problem, workspace, rows, columns[at], columns[:kept]) == _NONE:
            columns[chosen], columns[at] = columns[at], columns[chosen]
            chosen += 1
    return chosen, kept


@lean_kernel
def _is_maximal(problem: Problem, workspace: _Workspace, rows: Int32s, chosen: int) -> bool:
    if _has_another_column(problem, workspace, rows, chosen):
        return False
    lines, columns = problem.lines, workspace.columns
    for row in rows:
        workspace.inside[row] = 1
    outsiders = 0
    for row in range(lines.shape[1]):
        workspace.rows[outsiders] = row
        outsiders += 1 - workspace.inside[row]
        workspace.inside[row] = 0
    for i in range(chosen):
        for j in range(i):
            a, b, low, high = lines[columns[i]], lines[columns[j]], np.inf, -np.inf
            workspace.counters[_STEPS] += len(rows) + outsiders
            for row in rows:
                low, high = min(low, a[row] - b[row]), max(high, a[row] - b[row])
            others, outsiders = workspace.rows[:outsiders], 0
            for row in others:
                workspace.rows[outsiders], difference = row, a[row] - b[row]
                outsiders += high - difference <= problem.delta >= difference - low
            if not outsiders:
                return True
    return False


@lean_kernel
def _has_another_column(problem: Problem, workspace: _Workspace, rows: Int32s, size: int) -> bool:
    """Whether a column that is not among the workspace's first `size` fits them all."""
    columns, found = workspace.columns[:size], False
    for column in columns:
        workspace.inside[column] = 1
    for other in range(len(problem.lines)):
        if not found and not workspace.inside[other]:
            found = _misfit(problem, workspace, rows, np.int32(other), columns) == _NONE
        workspace.inside[other] = 0
    return found


@lean_kernel
def _misfit(
    problem: Problem, workspace: _Workspace, rows: Int32s, column: np.int32, others: Int32s
) -> int:
    """The first of the others that the column does not fit over these rows, or _NONE."""
    for other in others:
        fitting = fits(problem.lines[other], problem.lines[column], rows, problem.delta)
        workspace.counters[_STEPS] += fitting + 1
        if fitting < len(rows) and other != column:
            return int(other)
    return _NONE


@lean_kernel
def _copy(source: Int32s, target: Int32s) -> int:
    for at in range(len(source)):
        target[at] = source[at]
    return len(source)
