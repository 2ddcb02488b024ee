"""Show a learner's pool to its pool model once, and from then on train it on the labels alone."""

import re
from functools import reduce

import numpy as np

from querykit._inputs.concat import concat
from querykit._inputs.digests import lowest_keys
from querykit._inputs.errors import logger, rows_at
from querykit._inputs.rows import check_features, column_names, copy_rows, indexable, n_rows, take
from querykit._inputs.types import Array, Estimator, Rows
from querykit.models._pipeline import model_of, split_pipeline
from querykit.models._pool import MOST_NODES, PoolModel
from querykit.models._semi import obstacle, takes_unlabeled

#: A pool is read if its new rows are more than this share of the nodes.
_NEW_SHARE = 0.05


def reads_pool(estimator: Estimator) -> bool:
    """Tell a pool model, alone or behind transformers that need no labels."""
    return isinstance(split_pipeline(estimator)[1], PoolModel) and takes_unlabeled(estimator)


def warn_if_blind(estimator: Estimator) -> None:
    """Warn of a pool model that a Pipeline's transformer keeps from the unlabelled rows."""
    model = split_pipeline(estimator)[1]
    if isinstance(model, PoolModel) and (step := obstacle(estimator)):
        logger.warning(
            "%s needs labels, so the %s after it learns from the labelled rows alone. "
            "Leave that step out to let it read the pool.",
            type(step).__name__,
            type(model).__name__,
        )


def read_pool(estimator: Estimator, pool: Rows | None, labeled: Rows | None) -> bool:
    """Do the work on a pool and the labelled rows, unless it is done. Tell whether it was not.

    A small or missing `pool` adds to the last one. Any transformers are fitted here, and then stay
    as they are, since a change of the features would undo the work.
    """
    transformers, model = split_pipeline(estimator)
    pool = None if pool is None else indexable(pool)
    parts = [part for part in (pool, labeled) if part is not None and n_rows(part)]
    old_rows, old_keys, old_steps, old_settings = model._source or (None, np.arange(0), [], "")
    if not parts:
        return False
    if old_rows is None and pool is None and not transformers and hasattr(model, "_views"):
        # The model was fitted outside the learner, on a pool of its own.
        old_rows = model._probes
        if _has_same_columns(old_rows, labeled):
            return False
    if old_rows is not None and not _has_same_columns(old_rows, parts[0]):
        old_rows = None
    settings = _settings(transformers, model)
    is_same = old_rows is not None and (old_steps, old_settings) == (transformers, settings)
    seed = model._views.seed if is_same else model._seed()
    samples = [lowest_keys(part, MOST_NODES, seed) for part in parts]
    if is_same:
        n_new = [_count_new(keys, old_keys) for _, keys in samples]
        # A vectoriser must learn the words of every label that came from outside the pool.
        has_new_label = parts[-1] is labeled and n_new[-1] and len(old_keys) < MOST_NODES
        if max(n_new) <= _NEW_SHARE * len(old_keys) and not (transformers and has_new_label):
            return False
    if old_rows is not None and (parts[0] is labeled or 2 * n_rows(pool) < n_rows(old_rows)):
        parts.append(old_rows)
        samples.append(lowest_keys(old_rows, MOST_NODES, seed))
    keys, first = np.unique(np.concatenate([keys for _, keys in samples]), return_index=True)
    keys, first = keys[:MOST_NODES], first[:MOST_NODES]
    rows = [take(part, at) for part, (at, _) in zip(parts, samples, strict=True)]
    nodes = source = take(reduce(concat, rows), first)
    with rows_at(np.concatenate([at for at, _ in samples])[first]):
        for transformer in transformers:
            if hasattr(transformer, "fit_transform"):
                nodes = transformer.fit_transform(copy_rows(nodes), None)
            else:
                nodes = transformer.fit(nodes, None).transform(copy_rows(nodes))
        if n_rows(nodes) != n_rows(source):
            raise ValueError(
                f"The Pipeline's transformers turned {n_rows(source)} rows into {n_rows(nodes)}. A "
                'vectoriser of texts needs one column, such as table["text"], and not a table.'
            )
        # The transformers may have made rows equal, and their keys are others.
        at, own_keys = lowest_keys(nodes, MOST_NODES, seed)
        model._read_pool(take(nodes, at), own_keys, seed, at)
    model._source = source, keys, transformers, settings
    model._forget_labels()
    return True


def _has_same_columns(a: Rows, b: Rows) -> bool:
    shapes = {each.shape[1:] for each in (a, b) if hasattr(each, "shape")}
    return len(shapes) < 2 and len({tuple(n) for n in map(column_names, (a, b)) if n}) < 2


def _settings(transformers: list[Estimator], model: PoolModel) -> str:
    """Return a text that changes with any parameter that the work on the pool depends on."""
    params = [step.get_params() for step in transformers if hasattr(step, "get_params")]
    return re.sub(r" at 0x\w+", "", repr([params, model.random_state]))


def _count_new(keys: Array, old_keys: Array) -> float:
    """Estimate how many of the rows with these keys were not in the last pool."""
    # Of a pool that was sampled, only rows with such low keys can be known.
    due = keys if len(old_keys) < MOST_NODES else keys[keys <= old_keys[-1]]
    return float(np.isin(due, old_keys, invert=True).sum() * len(keys) / max(len(due), 1))


def fit_on_pool(estimator: Estimator, X: Rows, y: Array, pool: Rows | None = None) -> None:
    """Train on labelled rows, with a pool or else with the one that was last read."""
    model = model_of(estimator)
    model.estimator._check_labels(y)
    read_pool(estimator, pool, X)
    X = model.transform(X)
    check_features(model.estimator, X, reset=False)
    model.estimator._learn(X, y)
