"""The stages, wired together in memory."""

from types import SimpleNamespace

import cramjam
import orjson
import pytest

from streamclust.columns.events import Events
from streamclust.daemon.clustering import Clustering
from streamclust.daemon.forwarding import Forwarding
from streamclust.daemon.stored import inherited
from streamclust.engine.engine import Engine
from streamclust.engine.storage.model_format import dump_model
from streamclust.errors import StreamclustError
from streamclust.ingest.pseudonyms import Pseudonyms
from streamclust.settings import Settings
from streamclust.settings.carried import Carrier

KEYS = [f"user-{n}" for n in range(20)]


@pytest.fixture(scope="module")
def model():
    engine = Engine(Settings(gap=100, k=2))
    engine.feed(Events.of([(key, "ab"[n % 2], n) for n, key in enumerate(KEYS)]))
    engine.finish()
    return engine.model


def record(value, offset=0, key=None, headers=()):
    return SimpleNamespace(
        key=key,
        topic="events",
        value=value,
        offset=offset,
        partition=0,
        timestamp=0,
        headers=headers,
    )


def visits(time, keys=KEYS, first=0):
    events = [{"key": key, "item": "a", "ts": time} for key in keys]
    return [record(orjson.dumps(event), first + n) for n, event in enumerate(events)]


def started(kind, context, number=0, checkpoint=None):
    stage = kind(context, number)
    if checkpoint:
        stage.restore(bytes(cramjam.zstd.decompress(checkpoint.state)), "the test")
    stage.start()
    return stage


def sent(checkpoint, topic, partition=None):
    return [
        record(value, key=key, headers=headers)
        for to, keys, values, extras in checkpoint.outputs
        if to.topic == topic and partition in (None, to.partition)
        for key, value, headers in zip(keys, values, extras or [()] * len(keys), strict=True)
    ]


def finals(checkpoint):
    found = [orjson.loads(each.value) for each in sent(checkpoint, "s.assignments")]
    return sorted((final["key"], final["length"]) for final in found)


def test_finals_leave_with_one_checkpoint_and_come_again_from_the_one_before(instance, model):
    first, second = instance(), instance()
    for context in first, second:
        context.install(model)
    stage = started(Clustering, first)
    stage.take(visits(0) + visits(10, first=20))
    before = stage.capture()()
    assert (finals(before), stage.changed) == ([], False)
    assert not first.outbox.sent.is_set()
    assert first.engine.counts.provisionals == len(KEYS)

    for each in stage, started(Clustering, second, checkpoint=before):
        each.take(visits(1000, first=40))
        assert finals(each.capture()()) == sorted((key, 2) for key in KEYS)
        assert (finals(each.capture()()), each.held) == ([], 0)


def test_a_first_model_releases_each_final_in_its_own_partition(instance, model):
    context = instance()
    stages = [started(Clustering, context, number) for number in range(2)]
    for stage, keys in zip(stages, (KEYS[:10], KEYS[10:]), strict=True):
        stage.take(visits(0, keys))
        stage.wait(1000)
        waiting = stage.capture()()
        assert finals(waiting) == []
    stages[1].stop()
    context.install(model)
    assert finals(stages[0].capture()()) == sorted((key, 1) for key in KEYS[:10])
    restored = started(Clustering, context, 1, waiting).capture()()
    assert finals(restored) == sorted((key, 1) for key in KEYS[10:])
    assert len(sent(restored, "s.assignments", 1)) == 10
    assert context.engine.counts.closed.total() == 20


def test_regrouping_joins_each_keys_events_from_all_sources(instance, model):
    context = instance(regrouped=True)
    context.install(model)
    sources = [started(Forwarding, context, number) for number in range(2)]
    homes = [started(Clustering, context, number) for number in range(2)]

    def forward(source, records):
        source.take(records)
        checkpoint = source.capture()()
        for home in homes:
            home.take(sent(checkpoint, "s.regrouped", home.number))
        return sorted(final for home in homes for final in finals(home.capture()()))

    assert forward(sources[0], visits(0)) == []
    assert forward(sources[0], visits(1000, first=20)) == []  # the other may yet have more
    assert forward(sources[1], visits(10)) == []
    assert forward(sources[1], visits(1000, first=20)) == sorted((key, 2) for key in KEYS)


def test_only_faulty_messages_become_dead_letters(instance):
    stage = started(Clustering, instance(dead_letters=True, drop=["a"]))
    stage.take([*visits(0, ["ann"]), record(b"{", 1)])
    [letter] = sent(stage.capture()(), "s.dead")
    assert (letter.value, dict(letter.headers)["reason"]) == (b"{", b"malformed")


def test_the_key_secret_is_read_once(instance, model, tmp_path):
    (secret := tmp_path / "secret").write_text("one")
    context = instance(key_secret_file=secret)
    context.install(model)
    stage = started(Clustering, context)
    stage.take(visits(0))
    secret.write_text("two")
    stage = started(Clustering, context, checkpoint=stage.capture()())
    stage.take(visits(1, first=20))
    stage.wait(1000)
    assert [length for _, length in finals(stage.capture()())] == [2] * len(KEYS)


def test_a_service_lends_its_settings_and_refuses_others():
    stored = Settings(gap=60, urls="template").carried(Carrier.STATE)

    def start(**given):
        return inherited(settings := Settings(**given), Pseudonyms(settings), stored)

    assert (start().gap, start(gap="1m").urls) == (60, "template")
    for name, value in {"urls": "raw", "rewrite_key": "a => b", "key_secret": "x"}.items():
        with pytest.raises(StreamclustError, match=f"--{name.replace('_', '-')}"):
            start(**{name: value})


def test_an_engine_keeps_the_frozen_model_of_its_settings(model, tmp_path):
    (file := tmp_path / "model").write_bytes(dump_model(model))
    engine = Engine(Settings(gap=100, model=file, freeze=True), partitions=2)
    for number, key in enumerate(["ann", "bob"]):
        engine.feed(Events.of([(key, "a", 0)]), partition=number)
    assert len(engine.finish() + engine.learn(1e9)) == 2
    assert engine.model.digest == model.digest
    with pytest.raises(FileNotFoundError):
        Engine(Settings(model=tmp_path / "absent", freeze=True))
    with pytest.raises(StreamclustError, match="--freeze needs --model"):
        Engine(Settings(freeze=True))
