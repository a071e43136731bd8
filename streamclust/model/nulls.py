"""Saying so when a model has no answer for most sequences."""

from streamclust.model.fit import Fit

_FEWEST_TO_TELL = 100  # sequences
_NEVER_REPEAT = (
    "items hardly ever repeat, as with URLs that hold ids: "
    "see `streamclust inspect`, and group them with --urls or --rewrite"
)


def mostly_null(nulls: int, finals: int) -> str | None:
    if finals < _FEWEST_TO_TELL or 2 * nulls <= finals:
        return None
    return (
        f"{nulls:,} of {finals:,} sequences have no cluster, as the model knows none of their "
        f"items. Either the items have changed since it was fitted, or {_NEVER_REPEAT}"
    )


def learnt_nothing(fit: Fit) -> str | None:
    """Such a fit still has a cluster for each sequence of its own sample."""
    if fit.sample_size < _FEWEST_TO_TELL or fit.outliers.null_share <= 0.5:
        return None
    return (
        f"the clusters mean little: {fit.outliers.null_share:.0%} of new sequences would have "
        f"none. Most likely {_NEVER_REPEAT}"
    )
