"""What sets each cluster apart, in terms that enough different keys share to be shown.

Every figure is a plain count on a sample, which a user can repeat on the output.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from streamclust.columns.batch import SequenceBatch
from streamclust.kernels import Bools, Int32s
from streamclust.model.descriptions import claims, traits
from streamclust.model.descriptions.claims import Claim
from streamclust.model.descriptions.fields import Description, Path
from streamclust.model.descriptions.naming import Name, name_of, told_apart
from streamclust.model.descriptions.paths import typical_path
from streamclust.model.descriptions.rules import Rules, conditions
from streamclust.model.descriptions.sample import Cluster, Contrast, Sample
from streamclust.model.fit import Fit
from streamclust.model.sampling import counted

__all__ = ["Description", "LabelledSample", "describe"]


class LabelledSample(NamedTuple):
    """The sample of a fit, and the label that the fit gives each of its sequences."""

    batch: SequenceBatch
    rows: Int32s  # each sequence's row in `labels`, where equal ones stand once
    labels: Int32s


def describe(
    fit: Fit,
    ids: Int32s,
    clusters_of: Callable[[Int32s, SequenceBatch], Int32s],
    batch: SequenceBatch,
    min_keys: int,
    earlier: tuple[Description, ...],
) -> tuple[tuple[Description, ...], Bools]:
    """A description for each id, and which patterns enough keys share to be named anywhere.

    Of the `earlier` descriptions, stability is kept, and the words of a name while they fit.
    """
    sample = Sample(batch.take(np.flatnonzero(counted(batch))), fit, min_keys)
    assigned, counter = clusters_of(sample.labels, sample.batch), _Counter(sample)
    before = {each.cluster: each for each in earlier}
    cards, clusters, candidates, names = {}, {}, {}, {}
    for id_ in ids.tolist():
        cluster = Cluster(sample.everyone, assigned == id_, assigned != id_)
        share = round(cluster.members.size / max(sample.batch.size, 1), 4)
        cards[id_] = Description(id_, share, name="too few keys", withheld=True)
        if cluster.members.meets_min_keys:
            old = before.get(id_, cards[id_])
            card = Description(id_, share, stability=old.stability)
            cards[id_], candidates[id_] = counter.fill(card, cluster)
            clusters[id_], names[id_] = cluster, name_of(cluster, candidates[id_], old.name)
    for id_, name in told_apart(names, clusters, candidates).items():
        cards[id_] = replace(cards[id_], name=name.text, paths=_paths(sample, clusters[id_], name))
    return tuple(cards[id_] for id_ in sorted(cards)), counter.public_patterns


class _Counter:
    """Counts the figures of each cluster's card, and gathers what its name could claim."""

    def __init__(self, sample: Sample) -> None:
        self._sample, self._rules, steps = sample, Rules(sample), sample.steps
        last = steps.stops - sample.batch.closed  # an open sequence has no ending yet
        self._features = (
            sample.matches,
            sample.items,
            steps.items_between(steps.firsts, steps.firsts + 1),
            steps.items_between(last, steps.stops),
        )
        self._overall = list(map(sample.everyone.count_features, self._features))
        self.public_patterns = self._overall[0].meets_min_keys

    def fill(self, card: Description, cluster: Cluster) -> tuple[Description, list[Claim]]:
        sample, members = self._sample, cluster.members
        labels = np.unique(sample.labels[members.rows])  # several, if it has been edited
        inside = map(members.count_features, self._features)
        matches, items, first_items, last_items = map(Contrast, inside, self._overall)
        patterns, rules = (
            traits.telling_patterns(sample, cluster, matches),
            [claim for label in labels[labels >= 0] for claim in self._rules.claims(label)],
        )
        durations = sample.batch.durations[members.rows]
        card = replace(
            card,
            size=members.size,
            sample=members.size,
            length=float(np.median(sample.batch.facts["length"][members.rows])),
            duration=float(np.median(durations)) if np.isfinite(durations).all() else None,
            patterns=tuple(
                traits.trait(text, members.share(holds), holds.mean())
                for text, _, holds in patterns
            ),
            lacks=traits.lacks(items, sample.names),
            endings=traits.endings(last_items, sample.names),
            rules=conditions(rules, cluster),
        )
        return card, [
            *rules,
            *claims.about_items(sample, cluster, items),
            *claims.about_patterns(patterns),
            *claims.about_ends(sample, first_items, last_items),
            *claims.about_length(sample, cluster),
        ]


def _paths(sample: Sample, cluster: Cluster, name: Name) -> tuple[Path, ...]:
    members, min_keys = sample.batch.take(cluster.members.rows), cluster.members.min_keys
    paths = (
        typical_path(members, min_keys, sample.names, item) for item in name.audiences or [None]
    )
    return tuple(dict.fromkeys(filter(None, paths)))
