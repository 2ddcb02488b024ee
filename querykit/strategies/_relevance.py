"""Search for a rare class: ask for the rows that most likely belong to it."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize

from querykit._inputs.errors import logger, nearest
from querykit._inputs.rows import indexable, take
from querykit._inputs.types import Estimator, Rows, Scores
from querykit._query import Measure
from querykit.base import Batch, Query, QueryStrategy, Requirements
from querykit.measures._uncertainty import check_proba
from querykit.models._pipeline import PipelineAdapter
from querykit.models._pool import PoolClassifier
from querykit.models._relevance import RelevanceClassifier, place_of
from querykit.selection._features import Matrix
from querykit.selection._ranking import as_scores


@dataclass(kw_only=True, eq=False, repr=False)
class RelevanceQuery(QueryStrategy):
    """Choose the rows that most likely belong to one class, to find them all with little reading.

    Until the model knows that class and another, it chooses the rows that are most like the
    relevant ones so far and the `examples`. With neither, it draws at random.
    See :doc:`/rare_rows`.
    The other parameters and the methods are those of :ref:`every strategy <common>`.

    The default `estimator` is a :class:`RelevanceClassifier`. That also ranks sparse rows in place
    of a :class:`PoolClassifier`, which finds rare texts much later.

    Parameters
    ----------
    positive : label, default=1
        The class that is sought.
    examples : rows, optional
        Something to start from, in the form of the pool's rows: for texts, a list with a few
        words. No model is trained on them.

    Examples
    --------
    >>> X, y = [[0.0], [10.0], [1.0], [5.0], [9.0]], [0, 1, -1, -1, -1]
    >>> RelevanceQuery().fit(X, y).indices_
    array([4])
    """

    positive: Any = 1
    examples: Rows | None = None

    def requirements(self) -> Requirements:
        return Requirements(needs={("decision", "proba")}, cold_start="features")

    def select(self, query: Query) -> Batch:
        model, y = query.model, np.ravel([] if query.y_labeled is None else query.y_labeled)
        classes = model.classes_ if query.has_model else np.unique(y)
        if classes is None:
            classes = np.arange(model.predict_proba(take(query.pool, slice(1))).shape[1])
        at = place_of(self.positive, classes, "RelevanceQuery")
        if (
            isinstance(own := model.estimator, RelevanceClassifier)
            and own.positive != self.positive
        ):
            raise ValueError(
                f"The search is for {self.positive!r}, and the model ranks {own.positive!r} first. "
                f"Use RelevanceClassifier(positive={self.positive!r})."
            )
        if at is None and len(classes) > 1:
            logger.warning(
                "No row has the label positive=%r yet.%s",
                *(self.positive, nearest(self.positive, np.asarray(classes).tolist())),
            )
        if at is None or not query.has_model:
            return self._like_the_known(query, np.flatnonzero(y == self.positive))
        is_pool_model = isinstance(model.estimator, PoolClassifier) and len(np.unique(y)) > 1
        if is_pool_model and sparse.issparse(model.transform(take(query.pool, slice(1)))):
            svm = RelevanceClassifier().fit(model.transform(query.X_labeled), y == self.positive)
            return Measure(lambda it, rows: svm._relevance(it.transform(rows))).batch(query)
        return Measure(partial(_relevance, at)).batch(query)

    def _like_the_known(self, query: Query, relevant: Any) -> Batch:
        given = [take(query.X_labeled, relevant)] if len(relevant) else []
        if self.examples is not None:
            given.append([self.examples] if isinstance(self.examples, str) else self.examples)
        if not given:
            return query._fall_back()
        pool, known = query.features(), [query._features_of(indexable(rows)) for rows in given]
        if sparse.issparse(pool) and not any(abs(rows).sum() for rows in known):
            logger.warning(
                "The words that the search starts from are in too few rows, or in all. So rows are "
                "drawn at random until one is relevant. Other words may do better."
            )
            return query._fall_back()
        return query.top(_similarity(pool, known))

    def _default_estimator(self, target: str | None = None) -> Estimator:
        return RelevanceClassifier(positive=self.positive)


def _relevance(at: int, model: PipelineAdapter, rows: Rows) -> Scores:
    """Return the decision values of two classes, which never round to a tie, or the probability."""
    is_binary = model.classes_ is not None and len(model.classes_) == 2
    if model.offers("proba") and not (is_binary and model.offers("decision")):
        return as_scores(check_proba(model.predict_proba(rows))[:, at])
    values = model.decision_function(rows)
    values = values.reshape(len(values), -1)
    return as_scores(values[:, at] if values.shape[1] > 1 else values[:, 0] * (2 * at - 1))


def _similarity(pool: Matrix, known: list[Matrix]) -> Scores:
    """Return each row's cosine with what sets the known rows apart from the pool."""
    if not sparse.issparse(pool):
        pool, *known = (np.reshape(rows, (len(rows), -1)) for rows in (pool, *known))
        is_filled = np.isfinite(pool)
        counts = is_filled.sum(axis=0).clip(min=1)
        mean = pool.sum(axis=0, where=is_filled) / counts
        spread = np.sqrt(((pool - mean) ** 2).sum(axis=0, where=is_filled) / counts)
        scaled = ((rows - mean) / np.where(spread, spread, 1) for rows in (pool, *known))
        pool, *known = (np.nan_to_num(rows, posinf=0, neginf=0) for rows in scaled)
    pool = normalize(pool)
    centres = [np.ravel(normalize(rows).mean(axis=0)) for rows in known]
    return as_scores(pool @ (np.mean(centres, axis=0) - np.ravel(pool.mean(axis=0))))
