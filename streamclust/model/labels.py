"""The readable names that a model keeps for its items."""

from collections.abc import Mapping
from types import MappingProxyType

from streamclust.columns.batch import SequenceBatch
from streamclust.model.fit import Fit
from streamclust.settings.code_tables import looked_up

NO_LABELS: Mapping[str, str] = MappingProxyType({})


def item_labels(
    fit: Fit, sample: SequenceBatch, given: Mapping[str, str] | None, displays: Mapping[str, str]
) -> dict[str, str]:
    """For the items of both. `--labels` wins over what the fit had, and that over the feed's."""
    if not (given or displays or fit.item_labels):
        return {}
    labels = {}
    for item in sorted({*fit.names.to_list(), *sample.canonical().names.to_list()}):
        choices = looked_up(item, given or {}), fit.item_labels.get(item), displays.get(item)
        if label := next((each for each in choices if each and each != item), None):
            labels[item] = label
    return labels
