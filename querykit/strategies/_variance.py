"""Choose the rows whose labels say most about the uncertain part of the pool."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from querykit._inputs.types import Rows, Scores
from querykit.base import Batch, Query, QueryStrategy, Requirements
from querykit.selection._herding import as_weights
from querykit.selection._variance import (
    NOISE,
    SAMPLE_ROWS,
    Gaussian,
    GaussianProcess,
    check_variance_params,
)
from querykit.strategies._herding import (
    check_power,
    check_scaling,
    measured,
    scaled_features,
    scaled_like,
    weighted_requirements,
)
from querykit.strategies._measures import MeasureLike


@dataclass(kw_only=True, eq=False, repr=False)
class VarianceReduction(QueryStrategy):
    """Choose, one by one, the row that most reduces a Gaussian process's variance over the pool.

    Rows count by their uncertainty, and all alike before there is a model. Unlike herding, it also
    values rows that show a trend, which suits linear models and tables. A row's score is the
    variance that it removed. The other parameters and the methods are those of
    :ref:`every strategy <common>`.

    Parameters
    ----------
    measure : str or callable, default="margin"
        As for :class:`UncertaintyHerding`. With "margin", the rows of a regressor all weigh alike.
    power : float, default=2.0
        A row's weight is its score to this power.
    gamma, noise, max_rows
        As in :func:`querykit.selection.variance_reduction`. Only the sampled rows are embedded.
    metric : {"euclidean", "cosine", "normalized"}, default="euclidean"
        As for :class:`MaxHerding`.
    embed : callable, optional
        A function from rows, as they are in the pool, to the features to use instead.

    References
    ----------
    Yu, Bi and Tresp, "Active Learning via Transductive Experimental Design".

    Examples
    --------
    >>> X = [[0.0], [1.0], [2.0], [10.0], [11.0], [12.0]]
    >>> VarianceReduction(n_instances=2, gamma=0.2).fit(X).indices_
    array([1, 4])
    """

    measure: MeasureLike = "margin"
    power: float = 2.0
    gamma: float | str = "auto"
    noise: float = NOISE
    metric: str = "euclidean"
    max_rows: int | None = SAMPLE_ROWS
    embed: Callable[[Rows], Any] | None = None

    def requirements(self) -> Requirements:
        return weighted_requirements(self.measure)

    def check_params(self) -> None:
        check_scaling(self.metric)
        check_power(self.power)
        check_variance_params(self.gamma, self.noise, self.max_rows)

    def select(self, query: Query) -> Batch:
        scores = measured(query, self.measure)
        weights = as_weights(scores, len(scores)) ** self.power
        sample = query._sample(weights, partial(scaled_features, self.metric), self.max_rows)
        kernel = Gaussian.of(sample.rows, self.gamma)
        process = GaussianProcess(kernel, sample.rows, sample.shares, sample.labeled, self.noise)
        with query.progress("Choosing", query.k) as advance:
            picks, gains = process.choose(query.k, weights[sample.positions], advance)
        return Batch(sample.positions[picks], gains, (process, sample.scaler, scores.max()))

    def score_pool(self, query: Query, summary: tuple[GaussianProcess, Any, float]) -> Scores:
        process, scaler, highest = summary
        gains = process.gains(scaled_like(query, self.metric, scaler))
        return gains * (measured(query, self.measure) / highest) ** self.power if highest else gains
