"""The PSClu paper's test data: mutated copies of a few random roots."""

import numpy as np

LETTERS = "abcdefghij"


def mutants(
    roots: int,
    size: int,
    length: int,
    delta: int = 0,
    length_percent: int = 5,
    item_percent: int = 10,
    seed: int = 0,
) -> list[str]:
    """The paper's K, C, L, delta, VL and VP. Sequence t comes from root t mod `roots`."""
    rng, base = np.random.default_rng(seed), len(LETTERS)
    originals = [rng.integers(base, size=length + root * delta) for root in range(roots)]
    sequences = []
    for number in range(size):
        root = originals[number % roots].copy()
        changes, edits = (
            rng.integers(len(root) * percent // 100 + 1)
            for percent in (item_percent, length_percent)
        )
        places = rng.choice(len(root), changes, replace=False)
        root[places] = (root[places] + rng.integers(1, base, changes)) % base
        items = root.tolist()
        for _ in range(edits):
            if rng.random() < 0.5:
                items.insert(rng.integers(len(items) + 1), rng.integers(base))
            else:
                del items[rng.integers(len(items))]
        sequences.append("".join(LETTERS[item] for item in items))
    return sequences
