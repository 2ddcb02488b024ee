"""AutoQuery for a pool model: variance reduction on the kernel that the model has learnt."""

import numpy as np
from scipy.stats import rankdata

from querykit._inputs.blocks import fill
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

#: The rows that the model scores and chooses from, their ranks' power, and the noise.
_SCORED_ROWS, _CANDIDATES, _POOL_POWER, _POOL_NOISE = 4000, 1500, 3, 0.5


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
        doubts = pool_model._uncertainty(rows, views).round(9)
        weights = ((rankdata(doubts) - 0.5) / len(doubts)) ** _POOL_POWER
    if query.X_labeled is not None and pool_model._n_labels != n_rows(query.X_labeled):
        labeled = pool_model._views.transform(model.transform(query.X_labeled))
    kept, shares = varied_sample(views["given"], weights, k, _CANDIDATES)
    candidates = take(views, kept)
    process = GaussianProcess(pool_model._kernel, candidates, shares, labeled, _POOL_NOISE, 1e-5)
    with query.progress("Choosing", k) as advance:
        picks, gains = process.choose(k, weights[kept], advance)
    return Batch(at[kept[picks]], gains, _uncertainty if query.has_model else zeros)


def _uncertainty(model: PipelineAdapter, rows: Rows) -> Scores:
    if not hasattr(model.estimator, "classes_") or model.estimator.multilabel_:
        pool_model, rows = model.estimator, model.transform(rows)
        views = pool_model._views
        return fill(
            pool_model._by_block(lambda X: pool_model._uncertainty(X, views.transform(X)), rows),
            n_rows(rows),
        )
    return model_margin(model, rows, bounded=True)
