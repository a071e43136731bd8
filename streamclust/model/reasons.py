"""Why a sequence has its answer, in a few words that are true of it and that enough keys share.

The reasons for a cluster are the patterns that the algorithm itself weighed most for it, against
the runner-up and the other clusters. An outlier has the tests that it failed instead, and then the
patterns that count most against its cluster.
"""

import re
from typing import NamedTuple, cast

import numpy as np

from streamclust.algorithms.protocol import UNASSIGNED, PatternClusterer
from streamclust.columns.batch import SequenceBatch
from streamclust.columns.sequences import Sequences
from streamclust.kernels import Bools, Float64s, Int32s, Int64s
from streamclust.model.assignments import Answers, Assignments, Reasons
from streamclust.model.descriptions import Description
from streamclust.model.descriptions.rules import Rules
from streamclust.model.descriptions.sample import Sample
from streamclust.model.model import Model
from streamclust.patterns.choosing import NONE, edges_of, weightiest
from streamclust.patterns.protocol import Matched

MOST = 3  # patterns or conditions in one answer
TESTS = (
    "nothing known",
    "unusually long",
    "unusually short",
    "unfamiliar items",
    "far from its cluster",
    "unusual path",
)
_ON_LENGTH = r"(\S+ < )?(length|items) [<>]"
_AROUND_COLUMN = r"^[^<=>]+ < | [<=>].*"
_OF_CONTENT = 0b111000  # the tests that patterns can explain


class _Found(NamedTuple):
    """For each sequence, the tests that it failed as bits, and the numbers of its reasons."""

    failed: Int64s
    chosen: Int32s  # a line of MOST for each, filled up with NONE


def explained(assignments: Assignments, model: Model) -> Assignments:
    """With their reasons, which depend on the sequence, its answer and the model alone."""
    batch, answers = assignments.traces, assignments.answers
    fit, on_records = model.fit, hasattr(model.fit.clusterer, "records")
    conditions = [text for card in model.descriptions for text in _conditions_of(card)]

    def explain(rows: slice, matched: Matched) -> _Found:
        own = answers.take(rows)
        failed = _failed_tests(model, matched, own, assignments.final) * own.outliers
        if on_records:
            named = batch.between(rows.start, rows.start + matched.batch.size)
            return _Found(failed, _conditions_met(model, named, own, conditions))
        return _Found(failed, _telling_patterns(model, matched, own, failed))

    nothing = _Found(np.zeros(0, np.int64), np.zeros((0, MOST), np.int32))
    parts = zip(nothing, *fit.each_block(batch, explain), strict=True)
    failed, chosen = map(np.concatenate, parts)
    kinds, rows = _distinct_lines(np.column_stack([answers.clusters, failed, chosen]))
    text = conditions.__getitem__ if on_records else fit.pattern_text
    texts = {number: text(number) for number in np.unique(chosen[chosen != NONE]).tolist()}
    segments = model.catalogue.segments

    def spelled(cluster: int, tests: int, *numbers: int) -> list[str]:
        words = [texts[number] for number in numbers if number != NONE]
        named = [test for bit, test in enumerate(TESTS) if tests >> bit & 1]
        if cluster in segments:
            return [*named, segments[cluster].rule]
        return [*named, *(f"atypical: {each}" for each in words)] if tests else words

    return assignments._replace(why=Reasons([spelled(*kind) for kind in kinds.tolist()], rows))


def _failed_tests(model: Model, matched: Matched, answers: Answers, final: bool) -> Int64s:
    if not answers.outliers.any():
        return np.zeros(matched.batch.size, np.int64)
    rule, sequences = model.fit.outliers, matched.sequences
    if final:
        tests = rule.tests(model.fit.clusterer.assign(matched), sequences)
    else:
        never = np.zeros(sequences.size, bool)
        unknown, long = answers.clusters == UNASSIGNED, sequences.lengths > rule.longest
        tests = [unknown, long, never, never, never, ~(unknown | long)]
    failed = (1 << np.arange(len(tests))) @ np.array(tests)
    return np.where(failed & 1, 1, failed)  # of which nothing is known, nothing more can be said


def _clusters_of_labels(model: Model) -> Int64s:
    return np.array(list(map(model.catalogue.merged, model.identity.ids.tolist())))


def _labels(model: Model, clusters: Int32s, totals: Float64s) -> Int64s:
    """The fit's label behind each cluster. Of several that users have merged, the best."""
    behind = clusters[:, None] == _clusters_of_labels(model)
    return np.where(behind.any(axis=1), np.where(behind, totals, -np.inf).argmax(axis=1), NONE)


def _telling_patterns(model: Model, matched: Matched, answers: Answers, failed: Int64s) -> Int32s:
    clusterer = cast(PatternClusterer, model.fit.clusterer)
    amounts, table = clusterer.evidence(matched)
    totals = amounts.times(table)
    labels = _labels(model, answers.clusters, totals)
    others = _clusters_of_labels(model) != answers.clusters[:, None]
    rivals = np.where(others, totals, -np.inf).argmax(axis=1)
    rivals[~others[np.arange(len(rivals)), rivals]] = NONE
    labels[(failed > 0) & (failed & _OF_CONTENT == 0)] = NONE
    weights = edges_of(amounts, table, labels, rivals, against=failed > 0)
    weights *= model.public_patterns.take(amounts.columns)
    subjects = model.fit.pattern_subjects(amounts.columns.compress(weights > 0))
    return weightiest(amounts._replace(values=weights), subjects, MOST)


def _conditions_of(card: Description) -> list[str]:
    """Those of its rules, which enough keys meet."""
    return list(dict.fromkeys(part for each in card.rules for part in each.rule.split(" and ")))


def _conditions_met(
    model: Model, batch: SequenceBatch, answers: Answers, public: list[str]
) -> Int32s:
    """A record algorithm reads no patterns, so its reasons are from the rules of the cluster."""
    chosen, counts = np.full((batch.size, MOST), NONE, np.int32), np.zeros(batch.size, np.int64)
    rules, clusters = Rules(Sample(batch, model.fit, 1)), _clusters_of_labels(model)
    unfolded = batch.sequences.lengths == batch.facts["length"]
    for card in model.descriptions:
        labels = np.flatnonzero(clusters == card.cluster).tolist()
        truths = {claim.text: claim.holds for label in labels for claim in rules.claims(label)}
        for text, holds in list(truths.items()):
            # A bound on the items is called one on the length wherever the two are the same.
            if re.match(_ON_LENGTH, text):
                truths[text.replace("length", "items")] = holds
                truths[text.replace("items", "length")] = holds & unfolded
        members = (answers.clusters == card.cluster) & ~answers.outliers
        untold: dict[str, Bools] = {}  # by column, so that each has one condition at most
        for text in _conditions_of(card):
            wanted = untold.setdefault(re.sub(_AROUND_COLUMN, "", text), members.copy())
            rows = np.flatnonzero(wanted & truths.get(text, False) & (counts < MOST))
            wanted[rows] = False
            chosen[rows, counts[rows]] = public.index(text)
            counts[rows] += 1
    return chosen


def _distinct_lines(table: Int64s) -> tuple[Int32s, Int64s]:
    size, width = table.shape
    lines, rows = Sequences(table.astype(np.int32).ravel(), width * np.arange(size + 1)).distinct()
    return lines.items.reshape(-1, width), rows.astype(np.int64)
