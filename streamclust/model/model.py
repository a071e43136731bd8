"""A model: one immutable, numbered state of the clusters."""

from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from streamclust.algorithms.protocol import UNASSIGNED, LabelScores
from streamclust.columns.batch import SequenceBatch
from streamclust.columns.sequences import Sequences
from streamclust.columns.stored import Stored
from streamclust.columns.texts import UNKNOWN
from streamclust.kernels import Bools, Int32s
from streamclust.model.assignments import Answers
from streamclust.model.cohorts import Cohort
from streamclust.model.descriptions import Description, LabelledSample
from streamclust.model.fit import Fit, Map
from streamclust.model.forecast import Forecast
from streamclust.model.identity import Change, Identity
from streamclust.model.prefixes import PrefixRule
from streamclust.settings import Settings


@dataclass(frozen=True, eq=False)
class Model:
    """A fit, the ids of its clusters, and what is said of them."""

    number: int
    recluster: int  # the number of the model that chose these patterns; refreshes keep it
    k: int | None  # as asked for; None if it is chosen
    fit: Fit
    identity: Identity
    carried: dict[str, Any] = field(default_factory=dict)  # the settings that made its items
    descriptions: tuple[Description, ...] = ()
    public_patterns: Bools = field(default_factory=lambda: np.zeros(0, bool))  # meet `min_keys`
    cohorts: tuple[Cohort, ...] = ()
    drift: float = 0  # as measured when it was made
    forecast: Forecast | None = None
    prefixes: PrefixRule | None = None
    sample: LabelledSample | None = None  # until it has been elaborated from it

    @property
    def algorithm(self) -> str:
        return self.fit.algorithm

    @property
    def digest(self) -> str:
        return self.fit.digest

    @property
    def ids(self) -> Int32s:
        return self.identity.ids

    @property
    def lineage(self) -> tuple[Change, ...]:
        return self.identity.lineage

    def inherited(self, settings: Settings, source: str = "the model") -> Settings:
        """The settings under which events become the items that this model knows."""
        carried = dict(self.carried)
        if settings.algorithm not in (None, self.algorithm):
            carried.pop("attributes", None)
        return settings.inheriting(carried, source, "fit a new model")

    def top_patterns(self, count: int) -> dict[int, str]:
        """The commonest of its sample that enough keys share, by index."""
        public = self.public_patterns
        top = np.argsort(-self.fit.baseline * public, kind="stable")[:count]
        return {index: self.fit.pattern_text(index) for index in top[public[top]].tolist()}

    def label(self, batch: SequenceBatch, map_blocks: Map = map) -> Answers:
        batch = self.fit.numbered(batch)
        return self.answers(self.fit.predict(batch, map_blocks), batch.sequences)

    def answers(self, scored: LabelScores, sequences: Sequences) -> Answers:
        """Of sequences in the fit's item numbers, given what its clusterer says of them."""
        return Answers(self.identity.of(scored.labels), *self.fit.outliers.apply(scored, sequences))

    def predict_prefix(self, prefixes: SequenceBatch) -> Answers:
        """The clusters that these are likeliest to end in, and which are on an unusual path."""
        if self.forecast is None:
            clusters, scores, _ = self.label(prefixes)
            return Answers(clusters, scores, clusters == UNASSIGNED)
        prefixes = self.fit.numbered(prefixes)
        sequences, hints = prefixes.sequences, self.hints(prefixes)
        labels, chances = self.forecast.predict(prefixes.marked(), hints)
        known = np.maximum.reduceat(sequences.items, sequences.starts[:-1]) != UNKNOWN
        known |= hints != UNASSIGNED
        clusters = np.where(known, self.ids[labels], np.int32(UNASSIGNED))
        unusual = ~known | (sequences.lengths > self.fit.outliers.longest)
        if self.prefixes:
            unusual |= self.prefixes.unusual(sequences)
        return Answers(clusters, chances * known, unusual)

    def hints(self, batch: SequenceBatch) -> Int32s:
        """What attributes say of the cluster: the label of each record after one step."""
        if "attributes" not in self.fit.columns:
            return np.full(batch.size, UNASSIGNED, np.int32)
        steps, facts = np.cumsum(~batch.ties()), batch.facts.copy()
        opens = steps == steps[batch.sequences.starts[:-1]].repeat(batch.sequences.lengths)
        facts["end"] = facts["start"]
        return self.fit.predict(batch.keeping(opens)._replace(facts=facts)).labels

    def save(self) -> Stored:
        return {
            "number": self.number,
            "recluster": self.recluster,
            "k": self.k,
            "fit": self.fit.save(),
            "identity": self.identity.save(),
            "settings": self.carried,
            "descriptions": [asdict(each) for each in self.descriptions],
            "public_patterns": self.public_patterns,
            "cohorts": list(map(asdict, self.cohorts)),
            "drift": self.drift,
            "forecast": self.forecast and self.forecast.save(),
            "prefixes": self.prefixes and self.prefixes.save(),
        }

    @staticmethod
    def restore(stored: Stored) -> "Model":
        return Model(
            number=stored["number"],
            recluster=stored["recluster"],
            k=stored["k"],
            fit=Fit.restore(stored["fit"]),
            identity=Identity.restore(stored["identity"]),
            carried=stored["settings"],
            descriptions=tuple(map(Description.from_json, stored["descriptions"])),
            public_patterns=stored["public_patterns"],
            cohorts=tuple(Cohort(**c | {"items": tuple(c["items"])}) for c in stored["cohorts"]),
            drift=stored["drift"],
            forecast=stored["forecast"] and Forecast.restore(stored["forecast"]),
            prefixes=stored["prefixes"] and PrefixRule.restore(stored["prefixes"]),
        )
