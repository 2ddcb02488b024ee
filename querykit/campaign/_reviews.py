"""Which numbers, or sets of classes, the other rows contradict."""

import copy
from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.base import clone

from querykit._inputs.rows import take
from querykit._inputs.targets import LabelFormat
from querykit._inputs.types import Array, Rows, Scores
from querykit.models import PoolClassifier, PoolRegressor
from querykit.models._estimator import FitOptions
from querykit.models._fitting import fit_in_place
from querykit.models._pipeline import model_of
from querykit.models._pool import PoolModel
from querykit.models._pool_fitting import read_pool

_FOLDS, _FEWEST = 5, 3


def held_out_errors(learner: Any, X: Rows, y: Array) -> Scores:
    """Return how far each label is from the prediction of a model that was not told it.

    Of a row's several labels, the one that is furthest from its probability counts.
    """
    if len(y) < _FEWEST:
        raise ValueError(f"To tell wrong labels takes {_FEWEST} or more, and there are {len(y)}.")
    are_sets = isinstance(y[0], frozenset)
    y = LabelFormat.of(y).encode(y) if are_sets else y
    if not y.size:
        return np.zeros(len(y))
    own = model_of(learner)
    rows, judge = own.transform(X), own.estimator
    if not isinstance(rows, Mapping) and not isinstance(judge, PoolModel):
        judge = PoolClassifier(random_state=0) if are_sets else PoolRegressor(random_state=0)
        read_pool(judge, rows, None)
    scores, order = np.zeros(len(y)), np.random.default_rng(0).permutation(len(y))
    for part in np.array_split(order, min(_FOLDS, len(y))):
        rest = np.setdiff1d(order, part)
        if isinstance(judge, PoolModel):
            # A copy, which shares the work on the pool.
            model: Any = copy.copy(judge)._learn(take(rows, rest), y[rest])
        else:
            # Such as a net's tokens, between which there are no distances.
            twin, options = clone(judge), FitOptions(use_all_labels=True)
            model = model_of(twin, fit_in_place(twin, take(rows, rest), y[rest], options))
        found = (model.predict_proba if are_sets else model.predict)(take(rows, part))
        scores[part] = abs(np.reshape(found, y[part].shape) - y[part]).reshape(len(part), -1).max(1)
    return scores
