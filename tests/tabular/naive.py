"""Slow and plain twins of the record and matrix algorithms."""

import itertools
import math
from collections import Counter, defaultdict

import numpy as np

TOL = 1e-9


def entropy(labels):
    return -sum(n / len(labels) * math.log2(n / len(labels)) for n in Counter(labels).values())


def _candidate(values, is_numeric, classes, rows):
    """The gain and the branches of the best split on one column, or None."""

    def gain(parts):
        after = sum(len(part) * entropy(classes[part]) for part in parts) / len(rows)
        return entropy(classes[rows]) - after

    known, absent = rows[~np.isnan(values[rows])], rows[np.isnan(values[rows])]
    distinct, rest = np.unique(values[known]), [absent] if len(absent) else []
    if not is_numeric:
        parts = [known[values[known] == value] for value in distinct] + rest
        return (gain(parts), parts) if sum(len(part) >= 2 for part in parts) >= 2 else None
    least = min(25, max(2, 0.1 * len(known) / len(set(classes)))) - TOL
    cuts = [[known[values[known] <= v], known[values[known] > v]] for v in distinct]
    cuts = [sides + rest for sides in cuts if min(map(len, sides)) >= least]
    if not cuts:
        return None
    gains = np.array([gain(parts) for parts in cuts])
    net = gains.max() - math.log2(len(cuts)) / len(rows)
    return (net, cuts[np.argmax(gains >= gains.max() - TOL)]) if net > TOL else None


def _pessimistic_errors(size, errors, z=0.6744897501960817):
    if not errors:
        return size * (1 - 0.25 ** (1 / size))
    f = (errors + 0.5) / size
    root = math.sqrt(f / size - f * f / size + z * z / (4 * size * size))
    return size * (f + z * z / (2 * size) + z * root) / (1 + z * z / size)


def tree_leaves(matrix, numeric, target):
    """The rows of each leaf of the pruned C4.5 tree for a categorical column."""
    classes = np.nan_to_num(matrix[:, target], nan=-1)

    def errors(rows):
        return len(rows) - max(Counter(classes[rows]).values())

    def grow(rows):
        """The training errors of the full subtree, and the leaves of the pruned one."""
        columns = [c for c in range(len(numeric)) if c != target and errors(rows) and len(rows) > 3]
        found = [_candidate(matrix[:, c], numeric[c], classes, rows) for c in columns]
        found, best, children = [each for each in found if each], 0, []
        for gain, parts in found:
            ratio = gain / entropy([i for i, part in enumerate(parts) for _ in part])
            if gain >= np.mean([each[0] for each in found]) - 0.001 and ratio > best + TOL:
                best, children = ratio, parts
        grown = [grow(part) for part in children]
        wrong = sum(each[0] for each in grown)
        if not children or wrong >= errors(rows):
            return errors(rows), [rows]
        leaves = [leaf for each in grown for leaf in each[1]]
        below = sum(_pessimistic_errors(len(leaf), errors(leaf)) for leaf in leaves)
        return wrong, [rows] if _pessimistic_errors(
            len(rows), errors(rows)
        ) <= below + 0.1 else leaves

    return sorted(sorted(leaf.tolist()) for leaf in grow(np.arange(len(matrix)))[1])


def seed(points, numeric, rows):
    def centre(column, is_numeric):
        known = [v for v in column[rows] if v == v] or [v for v in column if v == v]
        return np.mean(known) if is_numeric else max(sorted(set(known)), key=known.count)

    return [centre(*each) for each in zip(points.T, numeric, strict=True)]


def distance(point, centre, numeric):
    cells = zip(point, centre, numeric, strict=True)
    return np.mean([abs(a - b) if number else a != b for a, b, number in cells if a == a])


def dissolve(points, numeric, groups, min_size, most):
    groups = [list(group) for group in groups]
    while len(groups) > 1 and (min(map(len, groups)) < min_size or len(groups) > most):
        groups.remove(smallest := min(groups, key=len))
        seeds = [seed(points, numeric, group) for group in groups]
        for row in smallest:
            gaps = np.array([distance(points[row], each, numeric) for each in seeds])
            groups[np.argmax(gaps <= gaps.min() + TOL)].append(row)
        groups = sorted(map(sorted, groups))
    return groups


def groups_of(labels):
    groups = defaultdict(list)
    for row, label in enumerate(labels):
        groups[label].append(row)
    return sorted(groups.values())


def is_pcluster(matrix, rows, columns, delta):
    block = matrix[np.ix_(rows, columns)]
    return bool((np.ptp(block[:, :, None] - block[:, None, :], axis=0) <= delta + TOL).all())


def pclusters(matrix, delta, min_rows, min_columns):
    def subsets(size, least):
        sizes = range(least, size + 1)
        return [each for n in sizes for each in itertools.combinations(range(size), n)]

    def widened(side, size):
        return [tuple(sorted({*side, extra})) for extra in range(size) if extra not in side]

    height, width = matrix.shape
    blocks = itertools.product(subsets(height, min_rows), subsets(width, min_columns))
    found = {block for block in blocks if is_pcluster(matrix, *block, delta)}
    return sorted(
        (rows, columns)
        for rows, columns in found
        if not any((more, columns) in found for more in widened(rows, height))
        and not any((rows, more) in found for more in widened(columns, width))
    )
