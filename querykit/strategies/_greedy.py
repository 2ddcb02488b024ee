"""Choose rows that differ from the labelled ones in their features and their predicted values."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from querykit._inputs.blocks import map_blocks
from querykit._inputs.types import Array, Rows, Scores
from querykit.base import Batch, Query, QueryStrategy, Requirements
from querykit.selection._features import Features, Matrix, labeled_rows, like, squared_distances
from querykit.selection._greedy import farthest_in_all
from querykit.selection._k_center import Cover

_SPACES = ("both", "inputs", "outputs")
_BLOCK_ROWS = 256


@dataclass(kw_only=True, eq=False, repr=False)
class GreedySampling(QueryStrategy):
    """For regression: choose, one by one, the row farthest from all that are labelled or chosen.

    A row's output is its target if it is labelled, and else its predicted value. Until there is a
    model and the targets differ, only the inputs count, and the very first row is the one nearest
    to the pool's mean. It follows outliers, so scale the columns first. A row's score is its
    distance when it was chosen. The other parameters and the methods are those of
    :ref:`every strategy <common>`.

    Parameters
    ----------
    space : {"both", "inputs", "outputs"}, default="both"
        Where distances are measured: the paper's iGS, GSx and GSy. "both" multiplies the two
        distances to each row. Several outputs count in units of their standard deviations.
    embed : callable, optional
        A function from rows, as they are in the pool, to the features to use instead of those
        that :class:`KCenter` uses.

    References
    ----------
    Wu, Lin and Huang, "Active Learning for Regression Using Greedy Sampling", 2019.

    Examples
    --------
    >>> X, y = [[0.0], [1.0], [2.0], [5.0], [9.0]], [0.5, 1.5, None, None, None]
    >>> GreedySampling(n_instances=2).fit(X, y).indices_
    array([4, 3])
    """

    space: str = "both"
    embed: Callable[[Rows], Any] | None = None

    def requirements(self) -> Requirements:
        needs = {"features"} if self.space == "inputs" else {"features", "fit"}
        return Requirements(needs=needs, targets={"regression"}, cold_start="features")

    def check_params(self) -> None:
        if self.space not in _SPACES:
            raise ValueError(f"space must be one of {_SPACES}, not {self.space!r}.")

    def select(self, query: Query) -> Batch:
        y, order = query.y_labeled, query.tie_order
        if self.space == "inputs" or not query.has_model or y is None or (y == y[0]).all():
            return _by_inputs(query)
        spaces: list[tuple[Matrix, Matrix]] = [(_outputs(query), _scaled(query, y))]
        if self.space == "both":
            pool = Features(query.features(), "euclidean")
            spaces.append((pool[:], labeled_rows(pool, query.labeled_features())))
        shuffled = spaces if order is None else [(rows[order], known) for rows, known in spaces]
        with query.progress("Choosing", query.k) as advance:
            picks, distances = farthest_in_all(shuffled, query.k, advance)
        summary = [known for _, known in spaces] + [None] * (self.space == "outputs")
        return Batch(picks if order is None else order[picks], distances, summary)

    def score_pool(self, query: Query, summary: list[Matrix | None]) -> Scores:
        outputs, inputs = summary
        spaces = [] if outputs is None else [(_outputs(query), outputs)]
        if inputs is not None:
            pool = Features(query.features(), "euclidean")
            spaces.append((pool[:], like(inputs, pool.is_sparse)))

        def nearest(block: slice) -> Array:
            tables = [squared_distances(rows[block], known).clip(min=0) for rows, known in spaces]
            return np.asarray(np.sqrt(np.prod(tables, axis=0).min(axis=1)))

        return map_blocks(nearest, spaces[0][0].shape[0], _BLOCK_ROWS)


def _scaled(query: Query, values: Array) -> Array:
    table = values.reshape(len(values), -1).astype(np.float64)
    return table if query.model.scales is None else table / query.model.scales


def _outputs(query: Query) -> Array:
    return _scaled(query, query.map(lambda model, rows: model.predict(rows), "Predicting"))


def _by_inputs(query: Query) -> Batch:
    features, labeled, order = query.features(), query.labeled_features(), query.tie_order
    if labeled is None:
        pool = Features(features, "euclidean")[:]
        mean = np.asarray(pool.mean(axis=0)).reshape(1, -1)
        order = np.arange(pool.shape[0]) if order is None else order
        first = order[Cover(pool, mean, "euclidean").distances()[order].argmin()]
        # k-center starts from the row that comes first.
        order = np.r_[first, order[order != first]]
    with query.progress("Choosing", query.k) as advance:
        picks, distances = Cover(features, labeled, "euclidean", order).choose(query.k, advance)
    known = (
        Features(features, "euclidean")[picks]
        if labeled is None
        else Features(labeled, "euclidean")[:]
    )
    return Batch(picks, distances, [None, known])
