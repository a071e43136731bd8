import numpy as np
import pytest

from streamclust.columns.batch import SequenceBatch
from streamclust.patterns.dense import at_least
from streamclust.patterns.mining import frequent


@pytest.mark.parametrize(("min_count", "max_length"), [(30, None), (20, 5), (31, 1)])
def test_the_count_equals_the_miners(min_count, max_length):
    rng = np.random.default_rng(0)
    rows = [rng.choice(list("abc"), rng.integers(20, 40)).tolist() for _ in range(25)]
    sample, _ = SequenceBatch.of(rows + rows[:6]).distinct()
    expected = len(frequent(sample, min_count, max_length))
    assert at_least(sample, min_count, max_length, 10**6) == expected
    assert at_least(sample, min_count, max_length, 2) == 2
