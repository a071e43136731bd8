"""How well clusters agree with known classes."""

from typing import NamedTuple

import numpy as np
from scipy.stats import entropy
from sklearn.metrics.cluster import contingency_matrix


class Agreement(NamedTuple):
    f_measure: float
    entropy: float  # in bits; lower is better
    purity: float

    def __str__(self) -> str:
        return " / ".join(f"{measure:.2f}" for measure in self)


def agreement(classes: np.ndarray, labels: np.ndarray) -> Agreement:
    shares = contingency_matrix(classes, labels) / len(labels)
    of_class, of_cluster = shares.sum(axis=1), shares.sum(axis=0)
    best_match = (2 * shares / np.add.outer(of_class, of_cluster)).max(axis=1)
    return Agreement(
        of_class @ best_match, of_cluster @ entropy(shares, base=2), shares.max(axis=0).sum()
    )
