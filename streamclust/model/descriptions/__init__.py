"""What sets each cluster apart, in terms that enough different keys share to be shown."""

from dataclasses import replace
from functools import cached_property, partial, reduce
from typing import NamedTuple

import numpy as np

from streamclust.algorithms.protocol import Algorithm, Clusterer
from streamclust.columns.batch import SequenceBatch
from streamclust.kernels import Bools, Float64s, Int32s
from streamclust.model.descriptions.fields import Description, Path, Sketch
from streamclust.model.descriptions.groups import Counts, Features, SequenceGroup
from streamclust.model.descriptions.naming import Theme, name_of, theme_of, told_apart
from streamclust.model.descriptions.traits import Contrast, endings, lacks, rules, telling
from streamclust.model.sampling import counted
from streamclust.patterns.protocol import LONGEST_NAME, Matched

__all__ = ["Description", "LabelledSample", "describe"]


class LabelledSample(NamedTuple):
    """The sample of a fit, with all that the fit made of it."""

    batch: SequenceBatch
    rows: Int32s  # each sequence's row in `matched` and `labels`, where equal ones stand once
    matched: Matched
    labels: Int32s
    ids: Int32s
    algorithm: Algorithm
    clusterer: Clusterer
    earlier: Float64s  # each label's stability in the previous model; NaN if it is to be found anew


def describe(
    sample: LabelledSample, min_keys: int, seed: int | None = None
) -> tuple[tuple[Description, ...], Bools]:
    """Descriptions, and which patterns enough keys share for them to be named anywhere.

    Without a seed to resample by they are sketches, which have no paths or stability.
    """
    describer = _Describer(sample, min_keys, thorough=seed is not None)
    labels = np.argsort(sample.ids).tolist()
    descriptions = tuple(map(describer.sketch, labels))
    if seed is not None:
        from streamclust.model.descriptions.stability import stabilities

        stable = stabilities(sample.algorithm, sample.batch, describer.labels, sample.earlier, seed)
        descriptions = told_apart([describer.describe(label, stable[label]) for label in labels])
    return descriptions, np.logical_or.reduce([each.shown for each in describer.pattern_counts])


class _Describer:
    """Counts each cluster's features. Open stand-ins count towards patterns, and nothing else."""

    def __init__(self, sample: LabelledSample, min_keys: int, thorough: bool) -> None:
        batch, rows, matched, labels, ids, _, clusterer, _ = sample
        self._is_counted = counted(batch)
        self._batch, self._sequences, self._clusterer = batch, matched.sequences, clusterer
        self._ids, self._thorough, self.labels = ids, thorough, labels[rows]

        def by_label(group: SequenceGroup) -> list[SequenceGroup]:
            return [group.where(labels == label) for label in range(len(ids))]

        self._counted = SequenceGroup.of(rows, batch.owners, min_keys)
        self._groups = by_label(self._counted)
        patterns = Features.of(matched.counts, clusterer.patterns.size)
        self.pattern_counts = [group.count_features(patterns) for group in self._groups]
        self.baseline = reduce(np.add, (c.sequences for c in self.pattern_counts)) / len(rows)
        if not self._is_counted.all():
            self._counted = SequenceGroup.of(
                rows[self._is_counted], batch.owners[self._is_counted], min_keys
            )
            self._groups = by_label(self._counted)

        self._items = items = Features.of(matched.sequences, batch.alphabet)
        # An open sequence has no ending yet.
        self._ends = items._replace(firsts=items.stops - bool(batch.closed.any()))

    @cached_property
    def _names(self) -> list[str]:
        return [name[:LONGEST_NAME] for name in self._batch.names.to_list()]

    @cached_property
    def _overall(self) -> tuple[Counts, Counts]:
        return self._counted.count_features(self._items), self._counted.count_features(self._ends)

    def sketch(self, label: int) -> Description:
        share = round(self._groups[label].size / self._counted.size, 4)
        withheld, words = not self._groups[label].shown, partial(self.describe, label)
        return Sketch(int(self._ids[label]), share, withheld=withheld, _words=words)

    def describe(self, label: int, stability: float | None = None) -> Description:
        sketch, group, batch = self.sketch(label), self._groups[label], self._batch
        if sketch.withheld:
            return Description(sketch.cluster, sketch.share, name="too few keys", withheld=True)
        (all_items, all_ends), names = self._overall, self._names
        members, share = self.labels == label, group.size / self._counted.size
        patterns = Contrast.of(self.pattern_counts[label], self.baseline, float(members.mean()))
        items = Contrast.of(group.count_features(self._items), all_items.shares, share)
        theme = theme_of(group, self._sequences, items)
        durations = batch.durations[members & self._is_counted]
        described = Description(
            cluster=sketch.cluster,
            share=sketch.share,
            duration=float(np.median(durations)) if np.isfinite(durations).all() else None,
            patterns=telling(patterns, self._clusterer.patterns, names),
            size=group.size,
            length=float(np.median(batch.sequences.lengths[members & self._is_counted])),
            paths=self._paths(group, theme) if self._thorough else (),
            lacks=lacks(items, all_items, names),
            endings=endings(
                Contrast.of(group.count_features(self._ends), all_ends.shares, share), names
            ),
            rules=rules(self._clusterer, label, batch.owners, group.min_keys),
            stability=stability,
        )
        return replace(described, name=name_of(described, theme, names))

    def _paths(self, group: SequenceGroup, theme: Theme) -> tuple[Path, ...]:
        from streamclust.model.descriptions.paths import typical_path

        audiences = theme.audiences or [None]
        paths = (typical_path(group, self._sequences, self._names, item) for item in audiences)
        return tuple(filter(None, paths))
