"""The published algorithms, written as they read: dense, cubic, and with no shortcut."""

import itertools
from fractions import Fraction

import numpy as np

from streamclust.columns.ragged import starts_of
from streamclust.patterns.rows import Rows


def sparse(dense):
    dense = np.asarray(dense, float)
    starts = starts_of(np.count_nonzero(dense, axis=1))
    return Rows(starts, np.nonzero(dense)[1].astype(np.int32), dense[dense != 0])


def by_first_member(labels):
    numbers = {-1: -1}
    return [numbers.setdefault(label, len(numbers) - 1) for label in labels]


def planted(rng, size, kinds=3):
    """Sequences of a kind are noisy copies of its own word."""
    words = ["abcdab", "efghef", "ijklij", "mnopmn"]
    labels = np.arange(size) % kinds
    noisy = [
        "".join(c if rng.random() < 0.9 else rng.choice(list("xyz")) for c in words[label])
        for label in labels
    ]
    return noisy, labels.tolist()


def first_best(options, score):
    options = list(options)
    scores = list(map(score, options))
    return next(o for o, s in zip(options, scores, strict=True) if s >= max(scores) - 1e-9)


def cosine(a, b):
    return a @ b / np.sqrt((a @ a) * (b @ b))


def jaccard(a, b):
    return np.minimum(a, b).sum() / (np.maximum(a, b).sum() or 1)


def agglomerate(nodes, k, similarity, join, above=-np.inf):
    """The merges, and the nodes that remain by slot."""
    nodes, steps = dict(nodes), []
    while len(nodes) > k:
        pairs = itertools.combinations(nodes, 2)
        kept, gone = first_best(pairs, lambda pair: similarity(nodes[pair[0]], nodes[pair[1]]))
        if (score := similarity(nodes[kept], nodes[gone])) <= above:
            break
        steps.append((kept, gone, score))
        nodes[kept] = join(nodes[kept], nodes.pop(gone))
    return steps, nodes


def merging_start(rows, k, similarity, join):
    """Each remaining node's vector, and the different rows under it."""
    firsts = {tuple(row): at for at, row in reversed(list(enumerate(rows))) if row.any()}
    nodes = {at: (rows[at], [at]) for at in sorted(firsts.values())}
    return agglomerate(
        nodes, k, lambda a, b: similarity(a[0], b[0]), lambda a, b: (join(a[0], b[0]), a[1] + b[1])
    )[1].values()


def nearest(rows, centres, similarity):
    def best(row):
        return first_best(range(len(centres)), lambda label: similarity(row, centres[label]))

    return np.array([best(row) if row.any() else -1 for row in rows])


def scwsps(counts, k, eps):
    rows = counts * (np.log2(len(counts) / (counts > 0).sum(axis=0)) + 1)
    centres = [node for node, _ in merging_start(rows, k, cosine, lambda a, b: (a + b) / 2)]
    medoids = {}
    for _ in range(100):
        labels, before, error = nearest(rows, centres, cosine), dict(medoids), 0
        for label in set(labels) - {-1}:
            members = np.flatnonzero(labels == label)
            scores = np.array([[cosine(rows[a], rows[b]) for b in members] for a in members]).mean(
                1
            )
            tied = members[scores >= scores.max() - 1e-9]
            closeness = {row: cosine(rows[row], centres[label]) for row in tied}
            medoids[label] = first_best(tied, closeness.get)
            centres[label] = rows[medoids[label]]
            error += sum((1 - cosine(row, rows[members].mean(0))) ** 2 for row in rows[members])
        if error < eps or medoids == before:
            break
    return by_first_member(nearest(rows, centres, cosine))


def kspam(counts, k):
    rows, seen = (counts > 0).astype(float), []
    nodes = merging_start(rows, k, jaccard, np.minimum)
    centres = [node if node.any() else rows[members].mean(axis=0) for node, members in nodes]
    while (labels := nearest(rows, centres, jaccard)).tolist() not in seen:
        seen.append(labels.tolist())
        for label in set(labels) - {-1}:
            centres[label] = rows[labels == label].mean(axis=0)
    return by_first_member(labels)


def popc(counts, k, linkage):
    bits = (counts > 0).astype(float)

    def similarity(a, b):
        if linkage == "jaccard":
            return jaccard(bits[:, a].max(axis=1), bits[:, b].max(axis=1))
        return np.mean([jaccard(bits[:, i], bits[:, j]) for i in a for j in b])

    singles = {pattern: [pattern] for pattern in range(bits.shape[1])}
    clusters = list(agglomerate(singles, k, similarity, list.__add__, above=0)[1].values())
    return nearest(bits, clusters, lambda row, patterns: row[patterns].mean()).tolist()


def edit_distance(a, b):
    line = list(range(len(b) + 1))
    for i, x in enumerate(a, 1):
        above, line = line, [i]
        for j, y in enumerate(b):
            line.append(min(above[j] + (x != y), above[j + 1] + 1, line[j] + 1))
    return line[-1]


def profile(word, letters):
    places = [[at for at, item in enumerate(word) if item == letter] for letter in letters]
    return [*map(len, places), *map(sum, places)]


def psclu(words, k, center, refine):
    table = np.array([[edit_distance(a, b) for b in words] for a in words])
    profiles = np.array([profile(word, sorted(set("".join(words)))) for word in words])

    def centre_of(members, current):
        mean = profiles[members].sum(axis=0) * Fraction(1, len(members))
        cost = {
            row: abs(profiles[row] - mean).sum()
            if center == "profile"
            else table[row, members].sum()
            for row in members
        }
        return min(members, key=lambda row: (cost[row], row != current, row))

    def settle(members, centres):
        tried = []
        while centres not in tried:
            tried.append(centres)
            sides = table[np.ix_(members, centres)].argmin(axis=1)
            parts = [np.array(members)[sides == side].tolist() for side in range(len(centres))]
            centres = list(map(centre_of, parts, centres))
        return list(zip(parts, tried[-1], strict=True))

    everyone = list(range(len(words)))
    clusters = [(everyone, centre_of(everyone, None))]
    while len(clusters) < k:
        members, centre = worst = max(clusters, key=lambda c: table[c[1], c[0]].sum())
        if not table[centre, members].any():
            break
        longest = max(members, key=lambda row: len(words[row]))
        shortest = min(members, key=lambda row: (len(words[row]), -table[longest, row]))
        clusters.remove(worst)
        clusters = sorted(clusters + settle(members, [longest, shortest]))
    if refine:
        clusters = sorted(settle(everyone, [centre for _, centre in clusters]))
    return [next(n for n, (part, _) in enumerate(clusters) if row in part) for row in everyone]
