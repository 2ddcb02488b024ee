"""AutoQuery for a pool model: variance reduction on the kernel that the model has learnt."""

import numpy as np

from querykit._inputs.digests import row_keys
from querykit._inputs.errors import rows_at
from querykit._inputs.rows import n_rows, take
from querykit._inputs.types import Rows, Scores
from querykit._query import model_margin, zeros
from querykit.base import Batch, Query
from querykit.models._pipeline import PipelineAdapter
from querykit.models._pool import MOST_NODES
from querykit.selection._features import Matrix
from querykit.selection._herding import varied_sample
from querykit.selection._variance import GaussianProcess

#: The rows that the model scores, and those that it chooses from.
_SCORED_ROWS, _CANDIDATES = 4000, 1500


def by_own_kernel(query: Query) -> Batch:
    """Reduce the variance of a pool model where it is least sure."""
    model, k = query.model, query.k
    pool_model = model.estimator

    def numbers(some: Query) -> tuple[Matrix, None, None]:
        return pool_model._views.numbers(model.transform(take(some.pool, slice(None)))), None, None

    is_node = np.ones(n_rows(query.pool))
    if len(is_node) > (most := max(MOST_NODES, 4 * k)):
        # The nodes of the model's graphs need no search for their neighbours.
        keys = row_keys(query.pool, pool_model._views.seed)
        is_node[keys > np.unique(keys)[:most][-1]] = 0
    at = query._sample(is_node, numbers, _SCORED_ROWS).positions
    with rows_at(at):
        rows = model.transform(take(query.pool, at))
        views = pool_model._views.transform(rows)
    weights, labeled = np.ones(len(at)), pool_model._labeled
    if query.has_model:
        weights = pool_model._query_weights(rows, views)
    if query.X_labeled is not None and pool_model._n_labels != n_rows(query.X_labeled):
        labeled = pool_model._views.transform(model.transform(query.X_labeled))
    kept, shares = varied_sample(views["given"], weights, k, _CANDIDATES)
    candidates = take(views, kept)
    kernel, noise = pool_model._query_process()
    process = GaussianProcess(kernel, candidates, shares, labeled, noise, 1e-5)
    with query.progress("Choosing", k) as advance:
        picks, gains = process.choose(k, weights[kept], advance)
    return Batch(at[kept[picks]], gains, _uncertainty if query.has_model else zeros)


def _uncertainty(model: PipelineAdapter, rows: Rows) -> Scores:
    if model.target == "regression":
        std: Scores = model.predict_std(rows).reshape(n_rows(rows), -1).mean(axis=1)
        return std
    return model_margin(model, rows, bounded=True)
