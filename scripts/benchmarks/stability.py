"""Whether clusters keep their meaning, newcomers and strays stand out, and early answers help."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.random import Generator
from sklearn.metrics import roc_auc_score

from scripts.benchmarks._data import DATA, sessions
from scripts.benchmarks._measure import Row, verdict
from streamclust.columns.batch import SequenceBatch
from streamclust.columns.events import Events
from streamclust.demo.simulated import Feed, Kind, Scenario
from streamclust.engine.engine import Engine
from streamclust.ingest.files.source import FileSource
from streamclust.model.fitting import elaborate, fit
from streamclust.model.model import Model
from streamclust.model.sampling import shuffled
from streamclust.sequencing.cutting import cut
from streamclust.settings import Settings

SEEDS = range(20)
WINDOW = 2000
PAGES = [f"p{n}" for n in range(60)]


def random_scenario(rng: Generator) -> Scenario:
    """Three to eight kinds of uneven share, whose paths draw on the same sixty pages."""

    def kind(name: str, share: float) -> Kind:
        steps = ["|".join(rng.choice(PAGES, rng.integers(1, 3))) for _ in range(rng.integers(5, 9))]
        return Kind(
            name, share, " > ".join(step + rng.choice(["", "", "?", "+"]) for step in steps)
        )

    shares = rng.uniform(1, 2.5, rng.integers(3, 9))
    kinds = tuple(kind(f"kind {n}", share) for n, share in enumerate(shares / shares.sum()))
    return Scenario(kinds, kind("newcomer", 1 / 9), tuple(PAGES), pause=10, gap=60)


def clusters(model: Model, sequences: list[list[str]]) -> np.ndarray:
    return model.label(SequenceBatch.of(sequences)).clusters


def simulate(seed: int) -> dict[str, float]:
    rng = np.random.default_rng(seed)
    scenario = random_scenario(rng)
    settings = Settings(gap=scenario.gap, window=WINDOW, recluster_every=WINDOW // 10, seed=seed)
    engine, feed, now = Engine(settings, ordered=True, thorough=False), Feed(scenario, 5, seed), 0
    probes = [scenario.visit(kind, rng) for kind in scenario.kinds for _ in range(50)]

    def reclusters() -> Iterator[Model]:
        nonlocal now
        while True:
            before, now = engine.model, now + 100
            engine.feed(Events.of(feed.until(now), engine.partition.events), provisional=False)
            engine.learn()
            if engine.model and (before is None or before.digest != engine.model.digest):
                yield engine.model

    models = [model for model, _ in zip(reclusters(), range(51), strict=False)]
    labels = [clusters(model, probes) for model in models]
    steady, old_ids = models[-1], set(models[-1].ids)
    strays = [list(rng.choice(PAGES, len(probe))) for probe in probes]
    fits = steady.fit.predict(SequenceBatch.of(probes + strays)).fits

    feed.kinds.append(scenario.newcomer)
    limit, model = engine.partition.closed + WINDOW, steady
    for candidate in reclusters():
        if engine.partition.closed > limit:
            break
        model = candidate
    theirs = clusters(model, [scenario.visit(scenario.newcomer, rng) for _ in range(100)])
    return {
        "k": len(old_ids) == len(scenario.kinds),
        "changes": sum(len(model.lineage) for model in models[1:]),
        "kept": np.mean(np.diff(labels, axis=0) == 0, axis=1).min(),
        "own id": old_ids <= set(model.ids) and np.mean(~np.isin(theirs, list(old_ids))) > 0.9,
        "auc": roc_auc_score([0] * len(probes) + [1] * len(strays), -fits),
    }


def real_logs() -> Iterator[tuple[str, list[list[str]]]]:
    def read(path: Path, **fields: str) -> list[list[str]]:
        settings = Settings(**fields)
        return cut(FileSource([path], settings).events(), settings).batch.to_lists()

    yield (
        "NASA",
        read(
            DATA / "clickstream/nasa_19950801.tsv.gz",
            key="host",
            item="url",
            time="time",
            gap="30m",
        ),
    )
    yield "MSNBC", sessions("msnbc")[:200_000]
    yield "Sepsis", read(DATA / "clinical/sepsis_pm4py.csv.gz")


def fitted(previous: Model | None, sequences: list[list[str]], seed: int) -> Model:
    size, settings = len(sequences), Settings(seed=seed)
    rng = np.random.default_rng([seed, bool(previous)])
    draw = shuffled(SequenceBatch.of(sequences), settings.sample_size, rng)
    return fit(previous, draw, size, settings)


def turnover(sequences: list[list[str]], seed: int) -> float:
    size = min(len(sequences) * 10 // 11, Settings().window)
    before, after = sequences[:size], sequences[size // 10 : size + size // 10]
    old = fitted(None, before, seed)
    return float(np.mean(clusters(old, after) == clusters(fitted(old, after, seed), after)))


def early_answers(sequences: list[list[str]], seed: int) -> np.ndarray:
    """By prefix length: unseen sequences, right forecasts, and right guesses of the largest."""
    order = np.random.default_rng(seed).permutation(len(sequences))
    seen, unseen = ([sequences[i] for i in part] for part in np.split(order, [len(order) * 2 // 3]))
    model = elaborate(fitted(None, seen, seed), Settings())
    largest = max(model.descriptions, key=lambda each: each.share).cluster
    finals, counts = clusters(model, unseen), []
    for length in range(1, 31):
        rows = [row for row, sequence in enumerate(unseen) if len(sequence) >= length]
        prefixes = SequenceBatch.of(unseen[row][:length] for row in rows)
        right = model.predict_prefix(prefixes).clusters == finals[rows]
        counts.append((len(rows), right.sum(), (finals[rows] == largest).sum()))
    return np.array(counts)


def rows() -> Iterator[Row]:
    runs = [simulate(seed) for seed in SEEDS]
    k, changes, kept, own, auc = (np.array([run[name] for run in runs]) for name in runs[0])
    yield Row("simulated: k recovered", f"{k.sum()} of 20", target=verdict("90%", k.mean() >= 0.9))
    yield Row(
        "ids born or retired in 50 steady reclusters",
        f"{changes.sum()} in 20 runs",
        target=verdict("none", not changes.any()),
    )
    yield Row(
        "sequences that keep their cluster, worst recluster",
        f"{kept.min():.1%}",
        target=verdict("98%", kept.min() >= 0.98),
    )
    yield Row(
        "a newcomer at 10% has its own id within a window",
        f"{own.sum()} of 20",
        target=verdict("all", own.all()),
    )
    yield Row(
        "random sequences as outliers, AUC, worst run",
        f"{auc.min():.3f}",
        target=verdict("0.95", auc.min() >= 0.95),
    )
    for name, sequences in real_logs():
        shares = [turnover(sequences, seed) for seed in range(5)]
        text = f"{np.mean(shares):.1%} (worst {min(shares):.1%})"
        yield Row(
            f"{name}: keep their cluster after 10% turnover",
            text,
            target=verdict("95%", np.mean(shares) >= 0.95),
        )
        total, ours, guess = sum(early_answers(sequences, seed) for seed in range(5)).T
        at = [0, 2, 9]
        yield Row(
            f"{name}: early answer right after 1, 3, 10 events",
            ", ".join(f"{share:.0%}" for share in (ours / total)[at]),
            "largest: " + ", ".join(f"{share:.0%}" for share in (guess / total)[at]),
            f"least lead to 30 events: {((ours - guess) / total).min():+.1%}",
            verdict("never behind", (ours >= guess).all()),
        )
