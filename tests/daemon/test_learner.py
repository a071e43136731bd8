"""How often a busy service learns."""

import asyncio
from types import SimpleNamespace

import pytest

from streamclust.daemon import learner
from streamclust.engine import schedule
from streamclust.engine.summary import Progress
from streamclust.settings import Settings
from streamclust.web.status import Status


def fits_begun(monkeypatch, population=10**6, alarmed=False, **given):
    """In a minute with a look each second, when a fit takes one second and is always due."""
    clock, begun, settings = SimpleNamespace(now=0), [], Settings(**given)

    def model():
        fit = SimpleNamespace(population=population, sample_size=10_000)
        return SimpleNamespace(fit=fit, digest=str(clock.now), recluster=0)

    def recluster(*_):
        begun.append(clock.now)
        clock.now += 1
        return model()

    monkeypatch.setattr(learner, "time", SimpleNamespace(monotonic=lambda: clock.now))
    monkeypatch.setattr(schedule, "recluster", recluster)

    async def run():
        busy, latest = learner.Learner(settings, Status(settings)), model()
        while clock.now < 60:
            progress = Progress(0, 200_000 * (clock.now + 1), 0, 100_000)
            summary = SimpleNamespace(progress=progress, strange_to=alarmed and latest.digest)
            latest = await busy.next_model(latest, [summary]) or latest
            clock.now += 1

    asyncio.run(run())
    return begun


def test_a_settled_model_gets_a_twentieth_of_the_time(monkeypatch):
    assert fits_begun(monkeypatch) == [0, 20, 40]


@pytest.mark.parametrize(
    "case", [{"population": 10_000}, {"alarmed": True}, {"recluster_every": 50_000}]
)
def test_a_young_model_an_alarm_or_a_given_pace_does_not_wait(monkeypatch, case):
    assert fits_begun(monkeypatch, **case) == list(range(0, 60, 2))
