"""A model: one immutable, numbered state of the clusters."""

from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from streamclust.algorithms.protocol import UNASSIGNED, LabelScores
from streamclust.columns.batch import EMPTY, SequenceBatch
from streamclust.columns.stored import Stored
from streamclust.columns.texts import UNKNOWN
from streamclust.kernels import Bools, Int32s
from streamclust.model.assignments import Answers, Assignments
from streamclust.model.catalogue import NO_EDITS, Catalogue
from streamclust.model.cohorts import Cohort
from streamclust.model.descriptions import Description, LabelledSample
from streamclust.model.fit import Fit
from streamclust.model.forecast import Forecast
from streamclust.model.identity import Change, Identity
from streamclust.model.labels import item_labels
from streamclust.model.prefixes import PrefixRule
from streamclust.model.profiles import Profile
from streamclust.settings import Settings


@dataclass(frozen=True, eq=False)
class Model:
    """A fit, the ids of its clusters, and what is said of them."""

    number: int
    recluster: int  # the number of the model that last chose or edited the clusters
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
    catalogue: Catalogue = NO_EDITS
    min_keys: int = 1  # that its cards and names were held to
    counted_persons: bool = False  # or else that many keys were enough
    period: tuple[str, ...] = ()  # the first and the last day of its sample, if it has times

    def __repr__(self) -> str:
        """Short, as a notebook shows it. The fields would fill pages, and can hold sequences."""
        return f"<Model {self.number}, by {self.algorithm}: {self.names}>"

    @property
    def algorithm(self) -> str:
        return self.fit.algorithm

    @property
    def digest(self) -> str:
        return self.fit.digest

    @cached_property
    def ids(self) -> Int32s:
        """Of the clusters that it publishes. Once it is edited, they are not one for each label."""
        return self.catalogue.ids(self.identity.ids)

    @property
    def dormant(self) -> list[int]:
        every = self.catalogue.ids(np.array(self.identity.dormant, np.int32))
        return [id_ for id_ in every.tolist() if id_ not in self.ids]

    @cached_property
    def names(self) -> dict[int, str]:
        """Of the clusters, by id."""
        return {each.cluster: each.name for each in self.descriptions}

    @property
    def outdated(self) -> bool:
        """Whether an edit has left cards to be counted again."""
        return any(each.outdated for each in self.descriptions)

    @property
    def lineage(self) -> tuple[Change, ...]:
        edits = self.catalogue.edits
        return self.identity.lineage + edits[len(edits) - self.catalogue.news :]

    def profiles(self, cluster: int) -> list[Profile]:
        """Of the behaviours that make up a cluster. A segment has none."""
        live, profiles = self.identity.ids.tolist(), self.identity.profiles
        return [profiles[i] for i in live if i in profiles and self.catalogue.merged(i) == cluster]

    def inherited(self, settings: Settings, source: str = "the model") -> Settings:
        """The settings under which events become the items that this model knows."""
        carried = dict(self.carried)
        if settings.algorithm not in (None, self.algorithm):
            carried.pop("attributes", None)
        return settings.inheriting(carried, source, "fit a new model")

    def is_too_revealing_for(self, settings: Settings) -> bool:
        """Whether it was described under a lower threshold, or one that took keys for persons."""
        has_persons = settings.person not in (None, settings.key)
        return settings.min_keys > self.min_keys or (has_persons and not self.counted_persons)

    def shown_under(self, settings: Settings) -> "Model":
        """Its cards are outdated by new labels, and may not be shown under a higher threshold."""
        if self.is_too_revealing_for(settings):
            return self.undescribed()
        if not settings.labels:
            return self
        if (
            self.fit.item_labels.items()
            >= item_labels(self.fit, EMPTY, settings.labels, {}).items()
        ):
            return self
        cards = tuple(replace(card, outdated=True) for card in self.descriptions)
        return replace(self, descriptions=cards)

    def undescribed(self) -> "Model":
        """With nothing on its cards but ids, and the names that people gave."""
        names = {id_: self.catalogue.names.get(id_, f"cluster {id_}") for id_ in self.names}
        cards = tuple(Description(id_, 0, name=names[id_], outdated=True) for id_ in names)
        public = np.zeros_like(self.public_patterns)
        return replace(self, descriptions=cards, public_patterns=public, cohorts=(), period=())

    def top_patterns(self, count: int) -> dict[int, str]:
        """The commonest of its sample that enough keys share, by index."""
        public = self.public_patterns
        top = np.argsort(-self.fit.baseline * public, kind="stable")[:count]
        return {index: self.fit.pattern_text(index) for index in top[public[top]].tolist()}

    def label(self, batch: SequenceBatch) -> Answers:
        numbered = self.fit.numbered(batch)
        return self.answers(self.fit.predict(numbered), batch, numbered)

    def answers(
        self, scored: LabelScores, batch: SequenceBatch, numbered: SequenceBatch
    ) -> Answers:
        """Given what the clusterer says of a batch, and that batch in the fit's item numbers."""
        scores, outliers = self.fit.outliers.apply(scored, numbered.sequences)
        return self._edited(Answers(self.identity.of(scored.labels), scores, outliers), batch)

    def assignments(
        self, batch: SequenceBatch, answers: Answers, final: bool = True
    ) -> Assignments:
        return Assignments(batch, answers, final, self.number, self.names)

    def clusters_of(self, labels: Int32s, batch: SequenceBatch) -> Int32s:
        """The ids that are published, given the fit's labels of a batch with its own item names."""
        return self.catalogue.apply(self.identity.of(labels), batch)[0]

    def predict_prefix(
        self, batch: SequenceBatch, numbered: SequenceBatch | None = None
    ) -> Answers:
        """The clusters that these are likeliest to end in, and which are on an unusual path."""
        if self.forecast is None:
            clusters, scores, _ = self.label(batch)
            return Answers(clusters, scores, clusters == UNASSIGNED)
        prefixes = numbered or self.fit.numbered(batch)
        sequences, hints = prefixes.sequences, self.hints(prefixes)
        labels, chances = self.forecast.predict(prefixes.marked(), hints)
        known = np.maximum.reduceat(sequences.items, sequences.starts[:-1]) != UNKNOWN
        known |= hints != UNASSIGNED
        clusters = np.where(known, self.identity.ids[labels], np.int32(UNASSIGNED))
        unusual = ~known | (sequences.lengths > self.fit.outliers.longest)
        if self.prefixes:
            unusual |= self.prefixes.unusual(sequences)
        return self._edited(Answers(clusters, chances * known, unusual), batch)

    def _edited(self, answers: Answers, batch: SequenceBatch) -> Answers:
        if not (self.catalogue.moves or self.catalogue.parts):
            return answers
        clusters, pinned = self.catalogue.apply(answers.clusters, batch)
        return answers._replace(clusters=clusters, scores=np.where(pinned, 1.0, answers.scores))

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
            "catalogue": self.catalogue.save(),
            "min_keys": self.min_keys,
            "counted_persons": self.counted_persons,
            "period": self.period,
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
            catalogue=Catalogue.restore(stored["catalogue"]),
            min_keys=stored["min_keys"],
            counted_persons=stored["counted_persons"],
            period=tuple(stored["period"]),
        )
