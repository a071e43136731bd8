import pytest

from scripts.benchmarks._agreement import agreement
from tests.tabular.samples import golden


def test_golden():
    [case] = golden("metrics")["cases"]
    found = agreement(**case["input"])._asdict()
    assert found == pytest.approx({name: case["expected"][name] for name in found}, abs=1e-9)
