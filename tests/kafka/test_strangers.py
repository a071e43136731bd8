"""Every item of a backlog is renamed, on a real broker."""

import pytest

from scripts.harness import eventually


@pytest.fixture
def service(service_of):
    service = service_of(2)
    service.produce([{"key": f"k{n}", "item": f"new {n % 3}", "ts": n} for n in range(20_000)])
    return service


def test_a_backlog_waits_for_a_model_that_knows_it(service, shop):
    service.start("--model", shop.model)
    finals = service.finals(19_000)
    assert 0 < sum(final["cluster"] is None for final in finals) < 2000
    assert len({final["key"] for final in finals}) == len(finals)


def test_a_frozen_service_reports_the_drift_and_warns(service, shop):
    daemon = service.start(*shop.frozen)
    assert {final["cluster"] for final in service.finals(19_000)} == {None}
    eventually(lambda: daemon.metric("drift_score") == 1)
    assert "have no cluster" in daemon.log
    assert len(service.descriptions()) == 1
