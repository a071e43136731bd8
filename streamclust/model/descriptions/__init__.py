"""What sets each cluster apart, in terms that enough different keys share to be shown."""

from dataclasses import replace
from functools import cached_property, partial, reduce
from typing import NamedTuple

import numpy as np

from streamclust.algorithms.protocol import Algorithm, Clusterer
from streamclust.columns.sequences import Sample
from streamclust.kernels import Bools, Float32s, Float64s, Int32s
from streamclust.model.descriptions.fields import Description, Path, Sketch
from streamclust.model.descriptions.groups import Counts, Features, SequenceGroup
from streamclust.model.descriptions.naming import Theme, name_of, theme_of, told_apart
from streamclust.model.descriptions.traits import Contrast, endings, lacks, rules, telling
from streamclust.model.sampling import Draw
from streamclust.patterns.protocol import LONGEST_NAME, Matched
from streamclust.settings import Settings

__all__ = ["Description", "Fitted", "describe"]


class Fitted(NamedTuple):
    draw: Draw
    sample: Sample  # the draw's different sequences, which `matched` and `labels` are of
    rows: Int32s  # the sample's row for each sequence of the draw
    matched: Matched
    labels: Int32s
    ids: Int32s
    algorithm: Algorithm
    clusterer: Clusterer
    earlier: Float64s  # each label's stability in the previous model; NaN if it is to be found anew


def describe(
    fitted: Fitted, settings: Settings, thorough: bool
) -> tuple[tuple[Description, ...], Float32s, Bools]:
    """Descriptions, each pattern's support, and which patterns may be shown at all.

    Unless `thorough` they are sketches, which have no paths or stability even when worded.
    """
    describer = _Describer(fitted, settings.min_keys, thorough)
    labels = np.argsort(fitted.ids).tolist()
    descriptions = tuple(map(describer.sketch, labels))
    if thorough:
        from streamclust.model.descriptions.stability import stabilities

        draw, merge, seed = fitted.draw, fitted.sample.details is None, settings.seed
        stable = stabilities(fitted.algorithm, draw, describer.labels, fitted.earlier, merge, seed)
        descriptions = told_apart([describer.describe(label, stable[label]) for label in labels])
    shown = np.logical_or.reduce([counts.shown for counts in describer.pattern_counts])
    return descriptions, describer.baseline.astype(np.float32), shown


class _Describer:
    """Patterns are of the whole sample, as the fit was. All else is of the counted sequences."""

    def __init__(self, fitted: Fitted, min_keys: int, thorough: bool) -> None:
        draw, sample, rows, matched, labels, ids, _, clusterer, _ = fitted
        self._draw, self._sequences, self._clusterer = draw, sample.sequences, clusterer
        self._ids, self._thorough, self.labels = ids, thorough, labels[rows]

        def by_label(group: SequenceGroup) -> list[SequenceGroup]:
            return [group.where(labels == label) for label in range(len(ids))]

        self._counted = SequenceGroup.of(rows, draw.owners, min_keys)
        self._groups = by_label(self._counted)
        patterns = Features.of(matched.counts, clusterer.patterns.size)
        self.pattern_counts = [group.count_features(patterns) for group in self._groups]
        self.baseline = reduce(np.add, (c.sequences for c in self.pattern_counts)) / len(rows)
        if not draw.counted.all():
            self._counted = SequenceGroup.of(
                rows[draw.counted], draw.owners[draw.counted], min_keys
            )
            self._groups = by_label(self._counted)

        self._items = items = Features.of(sample.sequences, sample.alphabet)
        # An open sequence has no ending yet.
        self._ends = items._replace(firsts=items.stops - bool(draw.closed.any()))

    @cached_property
    def _names(self) -> list[str]:
        return [name[:LONGEST_NAME] for name in self._draw.corpus.names.to_list()]

    @cached_property
    def _overall(self) -> tuple[Counts, Counts]:
        return self._counted.count_features(self._items), self._counted.count_features(self._ends)

    def sketch(self, label: int) -> Description:
        share = round(self._groups[label].size / self._counted.size, 4)
        withheld, words = not self._groups[label].shown, partial(self.describe, label)
        return Sketch(int(self._ids[label]), share, withheld=withheld, _words=words)

    def describe(self, label: int, stability: float | None = None) -> Description:
        sketch, group, draw = self.sketch(label), self._groups[label], self._draw
        if sketch.withheld:
            return Description(sketch.cluster, sketch.share, name="too few keys", withheld=True)
        (all_items, all_ends), names = self._overall, self._names
        members, share = self.labels == label, group.size / self._counted.size
        patterns = Contrast.of(self.pattern_counts[label], self.baseline, float(members.mean()))
        items = Contrast.of(group.count_features(self._items), all_items.shares, share)
        theme = theme_of(group, self._sequences, items)
        durations = draw.details.durations[members & draw.counted]
        described = Description(
            cluster=sketch.cluster,
            share=sketch.share,
            duration=float(np.median(durations)) if np.isfinite(durations).all() else None,
            patterns=telling(patterns, self._clusterer.patterns, names),
            size=group.size,
            length=float(np.median(draw.corpus.sequences.lengths[members & draw.counted])),
            paths=self._paths(group, theme) if self._thorough else (),
            lacks=lacks(items, all_items, names),
            endings=endings(
                Contrast.of(group.count_features(self._ends), all_ends.shares, share), names
            ),
            rules=rules(self._clusterer, label, draw.owners, group.min_keys),
            stability=stability,
        )
        return replace(described, name=name_of(described, theme, names))

    def _paths(self, group: SequenceGroup, theme: Theme) -> tuple[Path, ...]:
        from streamclust.model.descriptions.paths import typical_path

        audiences = theme.audiences or [None]
        paths = (typical_path(group, self._sequences, self._names, item) for item in audiences)
        return tuple(filter(None, paths))
