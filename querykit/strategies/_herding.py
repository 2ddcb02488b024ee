"""Cover the pool with a Gaussian kernel, evenly or where the model is uncertain."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from querykit._inputs.rows import n_rows
from querykit._inputs.types import Array, Rows, Scores
from querykit.base import TARGETS, Batch, Query, QueryStrategy, Requirements
from querykit.selection._features import METRICS, Features, Matrix, labeled_rows
from querykit.selection._herding import MAX_ROWS, Herd, as_weights, check_herding_params
from querykit.selection._ranking import as_scores
from querykit.strategies._auto import normalized, normalized_like, uncertainty
from querykit.strategies._measures import MeasureLike, resolve_measure

_SCALINGS = (*METRICS, "normalized")
_FEWEST_ROWS, _ROWS_PER_PICK = 2000, 100


@dataclass(kw_only=True, eq=False, repr=False)
class MaxHerding(QueryStrategy):
    """Choose, one by one, the row that most raises the pool's coverage by a Gaussian kernel.

    It needs no labels, and measures distances on the features that :class:`KCenter` uses. A row's
    score is the share of the pool that it newly covered. The other parameters and the methods are
    those of :ref:`every strategy <common>`.

    Parameters
    ----------
    gamma : float or "auto", default="auto"
        As in :func:`querykit.selection.herding`.
    metric : {"euclidean", "cosine", "normalized"}, default="euclidean"
        Cosine scales the rows to unit length first. The paper does so, with ``gamma=1``.
        "normalized" measures as :class:`AutoQuery` does, and also takes missing cells.
    max_rows : int, "auto" or None, default=10_000
        As in :func:`querykit.selection.herding`. Only the sampled rows are embedded. "auto" is 100
        for each row of the batch, from 2,000 to 10,000.
    embed : callable, optional
        A function from rows, as they are in the pool, to the features to use instead.

    References
    ----------
    Bae, Noh and Sutherland, "Generalized Coverage for More Robust Low-Budget Active Learning".

    Examples
    --------
    >>> X = [[0.0], [1.0], [2.0], [10.0], [11.0], [12.0]]
    >>> MaxHerding(n_instances=2, gamma=0.5).fit(X).indices_
    array([1, 4])
    """

    gamma: float | str = "auto"
    metric: str = "euclidean"
    max_rows: int | str | None = MAX_ROWS
    embed: Callable[[Rows], Any] | None = None

    def requirements(self) -> Requirements:
        return Requirements(needs={"features"}, targets=TARGETS, cold_start="features")

    def check_params(self) -> None:
        check_scaling(self.metric)
        check_herding_params(self.gamma, self._max_rows(1))

    def select(self, query: Query) -> Batch:
        features = partial(scaled_features, self.metric)
        sample = query._sample(self._weights(query), features, self._max_rows(query.k))
        herd = Herd(sample.rows, sample.shares, sample.labeled, self.gamma)
        with query.progress("Choosing", query.k) as advance:
            picks, gains = herd.choose(query.k, advance)
        return Batch(sample.positions[picks], gains, (herd, sample.scaler))

    def score_pool(self, query: Query, summary: tuple[Herd, Any]) -> Scores:
        return summary[0].gains(scaled_like(query, self.metric, summary[1]))

    def _max_rows(self, k: int) -> Any:
        grown = min(MAX_ROWS, max(_FEWEST_ROWS, _ROWS_PER_PICK * k))
        return grown if self.max_rows == "auto" else self.max_rows

    def _weights(self, query: Query) -> Array:
        query._check_weights_fit()
        return np.ones(n_rows(query.pool))


@dataclass(kw_only=True, eq=False, repr=False)
class UncertaintyHerding(MaxHerding):
    """Do :class:`MaxHerding` with each row weighted by its uncertainty.

    The batch then holds typical rows of the uncertain regions, and no near-copies. Before there
    is a model, all rows weigh alike. The other parameters are those of :class:`MaxHerding`.

    Parameters
    ----------
    measure : str or callable, default="margin"
        As for :class:`TopRank` with `power`, except that if any score is negative, all are shifted
        so that the lowest is 0. With "margin", the rows of a regressor all weigh alike.
    power : float or "auto", default=2.0
        A row's weight is its score to this power. "auto" is the square root of the labels per
        class, and takes the margin of the late epochs' mean where the model has them. With
        ``metric="normalized"`` and ``max_rows="auto"``, that was the default of querykit 0.1.

    References
    ----------
    Bae, Oliveira and Sutherland, "Uncertainty Herding: One Active Learning Method for All Label
    Budgets".

    Examples
    --------
    >>> X, y = [[0.0], [10.0], [1.0], [4.0], [5.0], [6.0]], [0, 1, -1, -1, -1, -1]
    >>> UncertaintyHerding().fit(X, y).indices_
    array([4])
    """

    measure: MeasureLike = "margin"
    power: float | str = 2.0

    def requirements(self) -> Requirements:
        if self.power == "auto":
            needs = {"features", resolve_measure(self.measure).need}
            return Requirements(needs=needs, prefers={"trajectory"}, cold_start="features")
        return weighted_requirements(self.measure)

    def check_params(self) -> None:
        super().check_params()
        check_power(0 if self.power == "auto" else self.power)

    def _weights(self, query: Query) -> Array:
        if self.power != "auto" or not query.has_model:
            return measured_weights(query, self.measure, self.power)
        n_labels = 0 if query.X_labeled is None else n_rows(query.X_labeled)
        n_classes = 2 if query.model.classes_ is None else len(query.model.classes_)
        # A model that came trained is trusted as one with four labels a class would be.
        power = math.sqrt(n_labels / n_classes) or 2.0
        if self.measure != "margin":
            return measured_weights(query, self.measure, power)
        query._check_weights_fit()
        weights: Array = as_weights(query.map(uncertainty).clip(min=0), n_rows(query.pool)) ** power
        return weights


def weighted_requirements(measure: MeasureLike) -> Requirements:
    """Return the requirements of a strategy that weighs distances by a measure."""
    fields: dict[str, Any] = {"cold_start": "features"}
    if _is_default(measure):
        fields |= {"regression_needs": {"features"}, "targets": TARGETS}
    return Requirements._of(resolve_measure(measure), "features", **fields)


def _is_default(measure: MeasureLike) -> bool:
    """Tell the margin, which a regressor lacks. All its rows then weigh alike."""
    return isinstance(measure, str) and measure == "margin"


def check_scaling(metric: str) -> None:
    """Refuse an unknown metric."""
    if metric not in _SCALINGS:
        raise ValueError(f"metric must be one of {_SCALINGS}, not {metric!r}.")


def check_power(power: Any) -> None:
    """Refuse a bad power of the weights."""
    if not (isinstance(power, Real) and 0 <= float(power) < np.inf):
        raise ValueError(f"power must be a number of at least 0, not {power!r}.")


def measured_weights(query: Query, measure: MeasureLike, power: Any) -> Array:
    """Return each row's uncertainty to a power, or 1 for all if there is no model yet."""
    weights: Array = as_weights(measured(query, measure), n_rows(query.pool)) ** power
    return weights


def measured(query: Query, measure: MeasureLike) -> Scores:
    """Return each row's uncertainty, at least 0, or 1 for all if there is no model yet."""
    query._check_weights_fit()
    if not query.has_model or (query.target == "regression" and _is_default(measure)):
        return np.ones(n_rows(query.pool))
    resolved = resolve_measure(measure, as_weight=True)
    scores = as_scores(resolved.scores(query.map(resolved.read)))
    shifted: Scores = scores - min(0, scores.min())
    return shifted


def scaled_features(metric: str, sample: Query) -> tuple[Matrix, Matrix | None, Any]:
    """Return the features of a sample and of the labelled rows, and any scaler fitted on them."""
    if metric == "normalized":
        return normalized(sample)
    pool = Features(sample.features(), metric)
    return pool[:], labeled_rows(pool, sample.labeled_features()), None


def scaled_like(query: Query, metric: str, scaler: Any) -> Matrix:
    """Return the features of another pool, scaled as a sample's were."""
    return normalized_like(query, scaler) if scaler else Features(query.features(), metric)[:]
