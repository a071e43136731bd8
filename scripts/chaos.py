"""Kill, freeze and restart a service at random, and check that its finals come out exactly once.

Run as `python -m scripts.chaos`; a failure can be repeated with the seed that it prints.
"""

import argparse
import contextlib
import random
import signal
import subprocess
import tempfile
import time
from collections import Counter
from pathlib import Path

import orjson

from scripts.harness import STREAMCLUST, Broker, Daemon, eventually, fresh_name
from streamclust.demo.simulated import SCENARIOS, Feed
from streamclust.kafka.blobs import MANIFEST

PARTITIONS, INSTANCES = 6, 3
GAP = ["--gap", "10m"]
SECONDS_A_FAULT = 7


def write_events(path, count, seed):
    """Ends with a few keys that go on for gap after gap, which closes everything else."""
    feed, events, now = Feed(SCENARIOS["shop"], rate=100, seed=seed, start=1e9), [], 1e9
    while len(events) < count:
        events += feed.until(now := now + 60)
    last = [(f"last-{n % (20 * PARTITIONS)}", "home", now + 86_400 + 2.5 * n) for n in range(2400)]
    events = events[:count] + last
    lines = (orjson.dumps({"key": k, "item": item, "ts": round(t, 3)}) for k, item, t in events)
    path.write_bytes(b"\n".join(lines))


def comparable(finals, frozen):
    left_out = {"reason", "name"} | (set() if frozen else {"cluster", "score", "outlier", "model"})
    return Counter(
        tuple(value for name, value in final.items() if name not in left_out)
        for final in finals
        if not final["key"].startswith("last-")
    )


def check_ids(descriptions):
    """An id that has gone comes back only by waking, and a new one is higher than all before it."""
    numbers = [description["model"] for description in descriptions]
    assert numbers == sorted(set(numbers)), numbers
    alive, highest = set(), -1
    for description in descriptions:
        ids = {cluster["cluster"] for cluster in description["clusters"]}
        woken = {each["cluster"] for each in description["lineage"] if each["kind"] == "wake"}
        assert all(new > highest for new in ids - alive - woken), description
        alive, highest = ids, max(highest, *ids)


class Fleet(contextlib.ExitStack):
    def __init__(self, folder, arguments, rng):
        super().__init__()
        self._folder, self._arguments, self._rng = folder, arguments, rng
        self.daemons = [self._start() for _ in range(INSTANCES)]

    def _start(self):
        return self.enter_context(Daemon(self._folder / fresh_name("log"), *self._arguments))

    def working(self):
        return [daemon for daemon in self.daemons if daemon.metric("partitions")]

    def kill(self, victim=None):
        victim = victim or self._rng.choice(eventually(self.working))
        victim.kill()
        self.daemons[self.daemons.index(victim)] = self._start()

    def kill_leader(self):
        self.kill(eventually(lambda: [d for d in self.daemons if d.metric("leader")])[0])

    def restart(self, broker):
        """Not while an instance is starting: one that finds no broker then rightly exits."""
        eventually(lambda: all('"serving"' in daemon.log for daemon in self.daemons))
        broker.control("restart")

    def freeze(self):
        """For so long that the others take over, and it wakes as a zombie."""
        victim = self._rng.choice(eventually(self.working))
        others = [daemon for daemon in self.daemons if daemon is not victim]
        victim.process.send_signal(signal.SIGSTOP)
        eventually(lambda: sum(daemon.metric("partitions") for daemon in others) == PARTITIONS)
        victim.process.send_signal(signal.SIGCONT)


def chaos(broker, folder, events, kills, frozen, seed, regroup=False):
    """Returns a line about what was checked."""
    rng, file, model = random.Random(seed), folder / "events.jsonl", folder / "model"
    write_events(file, events, seed)
    replay = [*STREAMCLUST, "replay", file, *GAP]
    subprocess.run([*replay, "--save-model", model], check=True, stdout=subprocess.DEVNULL)
    lines = subprocess.run(
        [*replay, "--model", model, "--freeze", "--out", "-"], check=True, capture_output=True
    ).stdout
    expected = comparable(map(orjson.loads, lines.splitlines()), frozen)

    topic, name = broker.topic(PARTITIONS), fresh_name("chaos")
    kafka = ["--brokers", broker.address, "--topic", topic]
    arguments = ["run", *kafka, "--name", name, *GAP]
    arguments += ["--session-timeout", "6s", "--checkpoint-interval", "1s"]
    arguments += ["--regroup", "yes" if regroup else "no"]
    arguments += ["--model", model, "--freeze"] if frozen else ["--recluster-every", events // 200]
    with Fleet(folder, arguments, rng) as fleet:
        faults = [fleet.kill_leader, fleet.freeze, lambda: fleet.restart(broker)]
        faults += [fleet.kill] * kills
        rng.shuffle(faults)
        eventually(lambda: len(fleet.working()) == INSTANCES, 300)
        rate = str(events / (SECONDS_A_FAULT * len(faults)))
        sender = subprocess.Popen(
            [*STREAMCLUST, "send", file, *kafka, "--rate", rate], stdout=subprocess.DEVNULL
        )
        fleet.callback(sender.kill)
        eventually(lambda: broker.group_offset(name, topic))
        during = 0
        for fault in faults:
            time.sleep(rng.uniform(0.3, 1.2) * SECONDS_A_FAULT * 0.8)
            during += sender.poll() is None
            fault()
        assert sender.wait() == 0

        def finals():
            assert all(daemon.process.poll() is None for daemon in fleet.daemons), folder
            return comparable(broker.read(f"{name}.assignments"), frozen)

        eventually(lambda: broker.group_offset(name, topic) >= events + 20 * PARTITIONS, 180)
        eventually(lambda: finals().total() >= expected.total(), 180)
        assert [daemon.stop() for daemon in fleet.daemons] == [0] * INSTANCES
    found = comparable(broker.read(f"{name}.assignments"), frozen)
    assert found == expected, (
        f"seed {seed}: {(expected - found).total()} missing, {(found - expected).total()} extra"
    )
    manifests = [record for record in broker.records(f"{name}.state") if record.key == MANIFEST]
    increments = sum(len(orjson.loads(record.value)["pieces"]) > 1 for record in manifests)
    assert increments
    descriptions = broker.read(f"{name}.clusters")
    if not frozen:
        check_ids(descriptions)
    return (
        f"{events:,} events, {found.total():,} finals, each once; {len(faults)} faults "
        f"({during} while events flowed); {len(descriptions)} descriptions published; "
        f"{increments} of the {len(manifests)} checkpoints still stored were increments"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=1_000_000)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--seed", type=int, default=random.randrange(1 << 30))
    parser.add_argument("--regroup", action="store_true")
    options = vars(parser.parse_args())
    print(f"seed {options['seed']}")
    with tempfile.TemporaryDirectory() as folder, Broker(Path(folder, "kafka")) as broker:
        for frozen in True, False:
            print(
                "frozen:" if frozen else "learning:",
                chaos(broker, Path(folder), frozen=frozen, **options),
            )


if __name__ == "__main__":
    main()
