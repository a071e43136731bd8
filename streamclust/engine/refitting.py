"""A model that owes nothing to those who have been erased."""

import dataclasses

from streamclust.engine.learning import recluster
from streamclust.engine.summary import Summary
from streamclust.model.fitting import elaborate
from streamclust.model.model import Model
from streamclust.model.profiles import Profile
from streamclust.settings import Settings


def refitted(previous: Model, summaries: list[Summary], settings: Settings) -> Model:
    """From summaries without them. All that a recluster keeps of older samples is the profiles."""
    model = recluster(previous, summaries, settings, thorough=False)
    assert model.sample
    (sample, rows, labels), identity = model.sample, model.identity
    seen = sample if "attributes" in model.fit.columns else sample._replace(attributes=None)
    live = Profile.of_clusters(seen, labels[rows], len(identity.ids))
    profiles = dict(zip(identity.ids.tolist(), live, strict=True))
    profiles |= {n: identity.profiles[n].shared_by(settings.min_keys) for n in identity.dormant}
    model = dataclasses.replace(model, identity=identity._replace(profiles=profiles))
    return elaborate(model, settings)
