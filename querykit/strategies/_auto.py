"""The default strategy: rows that are typical of the uncertain part of the pool, or span it."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import linalg, sparse

from querykit._compat import moved
from querykit._inputs.blocks import Read
from querykit._inputs.errors import BadRowsError, NoFeaturesError, logger
from querykit._inputs.params import make_rng
from querykit._inputs.rows import n_rows
from querykit._inputs.types import Array, Indices, Rows, Scores
from querykit._query import MARGIN, Sample, model_margin, zeros
from querykit.base import TARGETS, Batch, Query, QueryStrategy, Requirements
from querykit.measures import margin
from querykit.measures._stages import mean_proba
from querykit.models._pipeline import PipelineAdapter
from querykit.selection._errors import ErrorReduction, MeanMatching, Smooth
from querykit.selection._features import Matrix, Normalizer, Standardizer, stacked
from querykit.selection._herding import Herd, varied_sample
from querykit.selection._ranking import ranks
from querykit.selection._variance import (
    NOISE,
    SAMPLE_ROWS,
    Gaussian,
    GaussianProcess,
    median_squared_distance,
)
from querykit.strategies._own_kernel import by_own_kernel

#: Herding takes this share of a batch, and all that is beyond so many picks by variance.
_HERDED, _MOST_BY_VARIANCE = 0.3, 500
#: The kernel of two rows at the median distance is exp(-this).
_AT_MEDIAN = 0.5
#: A row's uncertainty is this much the rank of its margin, and for the rest the margin itself.
_RANK_SHARE = 0.3
#: With more labels a class than this, the weight gathers on the most uncertain rows.
_TRUSTED = 15
#: A model that came trained, and has no labels here, counts as having had many.
_PRETRAINED_POWER = 2.0
#: Every row weighs at least this share of the mean weight.
_FLOOR = 0.05
_MOST_VOTERS = 1000
#: For several labels: the weight's share that goes to rows with no likely label, and the least
#: weight under a model of trees, to which a rank from 0 to 1 is added.
_UNLIKELY_SHARE, _TREE_FLOOR = 0.6, 0.5
#: For a regressor: the rows to choose from, and the most columns whose relevance is learnt.
_VALUE_ROWS, _TABLE_COLUMNS = 1000, 100
#: With fewer labels, a batch follows the pool, by a kernel of exp(-this) at the median distance.
_FEWEST_VALUES, _MATCHED = 10, 2.0
#: Dense rows that are wider than this, such as a photograph's pixels, have neighbours added up.
_MOST_COLUMNS = 2048
__getattr__ = moved(__name__)


@dataclass(kw_only=True, eq=False, repr=False)
class AutoQuery(QueryStrategy):
    """Choose rows that are typical of the uncertain part of the pool, and rows that span it.

    For one class a row, three tenths of a batch come from herding, and the rest from variance
    reduction. Both weigh a row by its margin, and more if the labelled rows around it contradict
    the model. For several labels a row, all come from variance reduction, which favours the rows
    that have no sure label, or under a forest those that have many. For a regressor, a Gaussian
    process on the labels estimates its errors, and each row is the one that should reduce them
    most. With a :class:`PoolClassifier` or :class:`PoolRegressor`, all rows come from variance
    reduction on the model's own kernel.

    A table may have columns of categories. Rows that give no distances, such as raw texts, are
    ranked by margin alone, or drawn at random for a regressor, with a warning. The other
    parameters and the methods are those of :ref:`every strategy <common>`.

    Parameters
    ----------
    embed : callable, optional
        A function from rows, as they are in the pool, to the features to measure distances on.
        By default they are the rows as the model's last step receives them, or a net's
        penultimate layer where its input is not a table of floats.

    Examples
    --------
    With no labels, it finds the three species of iris:

    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> sorted(y[AutoQuery(n_instances=3).fit(X).indices_].tolist())
    [0, 1, 2]
    """

    embed: Callable[[Rows], Any] | None = None
    #: Goes up when the method changes, so that no study holds runs of two under one name.
    _rule = 2

    def requirements(self) -> Requirements:
        return Requirements(
            needs={MARGIN},
            regression_needs={"fit"},
            prefers={"features", "trajectory"},
            targets=TARGETS,
            cold_start="features",
        )

    def select(self, query: Query) -> Batch:
        query._check_weights_fit()
        if self.embed is None and query.model.last.has_kernel:
            return by_own_kernel(query)
        is_single = query.target == "classification"
        scores = query.map(uncertainty) if query.has_model and is_single else None
        try:
            if query.target == "regression":
                return _for_values(query)
            if query.target == "multilabel" and query.has_model:
                return _for_labels(query)
            return _by_distances(query, scores)
        except NoFeaturesError as error:
            if self.embed is not None:
                raise
            is_ranked = query.has_model and query.target != "regression"
            how = "ranked by margin alone" if is_ranked else "drawn at random"
            logger.warning("AutoQuery has no distances, so this batch is %s. %s", how, error)
        if not is_ranked:
            return query._fall_back()._replace(summary=zeros)
        read = uncertainty if is_single else partial(model_margin, combine="max")
        return query._fall_back(query.map(read) if scores is None else scores)._replace(
            summary=read
        )

    def score_pool(self, query: Query, summary: Any) -> Scores:
        if callable(summary):
            return query.map(summary)
        chooser, rows = summary[0], normalized_like(query, summary[1])
        if isinstance(chooser, ErrorReduction):
            return chooser.gains_at(rows, summary[2](query.map(_predicted)))
        gains: Scores = chooser.gains(rows)
        return gains


def uncertainty(model: PipelineAdapter, rows: Rows) -> Scores:
    """Return the margin on a scale from 0 to 1, of the late epochs' mean if there are any."""
    if not model.last.has_late_epochs:
        return model_margin(model, rows, bounded=True)
    epochs = model.last.late_epochs(model.transform(rows))
    return margin(mean_proba(model.one_per_row(proba, rows) for proba in epochs))


def _by_distances(query: Query, margins: Scores | None) -> Batch:
    k = query.k
    n_labels = 0 if query.X_labeled is None else n_rows(query.X_labeled)
    doubts, power = np.ones(n_rows(query.pool)), 1.0
    if margins is not None:
        n_classes = 2 if query.model.classes_ is None else len(query.model.classes_)
        doubts, power = _with_ranks(margins), max(1, math.sqrt(n_labels / n_classes / _TRUSTED))
        power = power if n_labels else _PRETRAINED_POWER
    weights = doubts**power
    floor = _FLOOR * weights.mean()
    weights += floor
    sample = query._sample(weights, normalized, SAMPLE_ROWS)
    rows, labeled, at = sample.rows, sample.labeled, sample.positions
    kernel = Gaussian.of(rows, _AT_MEDIAN / median_squared_distance(rows))
    own = doubts[at]
    if margins is not None and labeled is not None:
        own = np.where(_is_contradicted(query, sample, kernel), (1 + own) / 2, own)
    own = own**power + floor
    shares = sample.shares * own / weights[at]
    # Counted with the labels so far, so that batches of one row take turns.
    n_herded = math.ceil(_HERDED * (n_labels + k)) - math.ceil(_HERDED * n_labels)
    herd = Herd(rows, shares, labeled, "auto")
    with query.progress("Choosing", k) as advance:
        picks, gains = herd.choose(max(n_herded, k - _MOST_BY_VARIANCE), advance)
        if n_left := k - len(picks):
            others = np.delete(np.arange(len(at)), picks)
            kept, shares = varied_sample(rows[others], shares[others], n_left, SAMPLE_ROWS)
            others, known = others[kept], stacked(labeled, rows[picks])
            process = GaussianProcess(kernel, rows[others], shares, known, NOISE)
            more, gained = process.choose(n_left, own[others], advance)
            # The two kinds of gain have no common unit, so the second goes on from the first.
            gained *= gains[-1] / gained[0] if len(gains) and gained[0] else 1
            picks, gains = np.r_[picks, others[more]], np.r_[gains, gained]
    return Batch(at[picks], np.minimum.accumulate(gains), (herd, sample.scaler))


def _with_ranks(margins: Scores) -> Array:
    """Mix margins with their ranks, which mean the same for a timid and an overconfident model."""
    margins = margins.astype(np.float64).clip(0, 1)
    return (1 - _RANK_SHARE) * margins + _RANK_SHARE * ranks(margins)


def _is_contradicted(query: Query, sample: Sample, kernel: Gaussian) -> Array:
    """Mark the rows for which kernel regression on the labels gives another class than the model.

    Without this, a model that is sure but wrong would never be corrected there.
    """
    y, model = query.y_labeled, query.model
    if y is None or not y.ndim or model.classes_ is None or sample.labeled is None:
        return np.zeros(len(sample.positions), dtype=bool)
    voters = np.sort(make_rng(0).permutation(len(y))[:_MOST_VOTERS])
    classes, codes = np.unique(np.ravel(y[voters]), return_inverse=True)
    known = sample.labeled[voters]
    table = kernel(known, known) + NOISE * np.eye(len(voters))
    dual = linalg.solve(table, np.eye(len(classes))[codes] - 1 / len(classes), assume_a="pos")
    voted = classes[(kernel(sample.rows, known) @ dual).argmax(axis=1)]
    predicted = _map_sample(query, sample, _likeliest)
    is_other: Array = np.asarray(model.classes_)[predicted].astype(object) != voted.astype(object)
    return is_other


def _likeliest(model: PipelineAdapter, rows: Rows) -> Indices:
    scores = model.predict_proba(rows) if model.offers("proba") else model.decision_function(rows)
    scores = scores.reshape(len(scores), -1)
    best: Indices = scores.argmax(axis=1) if scores.shape[1] > 1 else (scores[:, 0] > 0) * 1
    return best.clip(max=len(model.classes_) - 1)


def _for_labels(query: Query) -> Batch:
    """Reduce the variance where a model of several labels has most to learn."""
    weights = _label_weights(query)
    sample = query._sample(weights, normalized, SAMPLE_ROWS)
    kernel = Gaussian.of(sample.rows, _AT_MEDIAN / median_squared_distance(sample.rows))
    process = GaussianProcess(kernel, sample.rows, sample.shares, sample.labeled, NOISE)
    return _chosen(query, sample, process, weights[sample.positions])


def _label_weights(query: Query) -> Array:
    """Weigh the rows whose likeliest label is in doubt, and those that get no label at all."""
    if hasattr(query.model.estimator, "apply") and query.model.offers("proba"):
        # Trees predict too few labels, and fewer still if they are given the unclear rows.
        counts = query.map(lambda model, rows: model.predict_proba(rows).sum(axis=1))
        return ranks(counts.round(9)) + _TREE_FLOOR
    y, unlikely = query.y_labeled, _UNLIKELY_SHARE
    always = np.zeros(0, dtype=np.intp)
    if y is not None:
        always = np.flatnonzero(np.ravel(y.sum(axis=0)) == n_rows(y))
        # Where many rows have no label, it is no fault of the model to predict none.
        unlikely *= np.count_nonzero(y.sum(axis=1) > len(always)) / n_rows(y)

    def likeliest(model: PipelineAdapter, rows: Rows) -> Scores:
        has_proba = model.offers("proba")
        leads = model.predict_proba(rows) - 0.5 if has_proba else model.decision_function(rows)
        leads = np.delete(leads, always, axis=1) if len(always) < leads.shape[1] else leads
        return np.asarray(leads.max(axis=1))

    leads = query.map(likeliest)
    return unlikely * ranks(-leads) + (1 - unlikely) * ranks(-np.abs(leads))


def _for_values(query: Query) -> Batch:
    """Reduce a regressor's expected error, or follow the pool while labels say too little."""
    y = query.y_labeled if query.has_model else None
    y = None if y is None or len(y) < _FEWEST_VALUES or (y == y[0]).all() else y
    if y is None and type(query.model.estimator).__module__.startswith("sklearn.linear_model."):
        # A plane is best started from rows that span the pool, and other models from typical ones.
        return _by_distances(query, None)
    sample = query._sample(np.ones(n_rows(query.pool)), _standardized, _VALUE_ROWS)
    rows, shares, labeled = sample.rows, sample.shares, sample.labeled
    kernel = Smooth.of(rows, by_column=isinstance(sample.scaler, Standardizer))
    if y is None:
        process = MeanMatching(kernel.with_median(rows, _MATCHED), rows, shares, labeled, NOISE)
        return _chosen(query, sample, process, shares)
    standard = Standardizer(y)
    predicted = standard(_map_sample(query, sample, _predicted))
    errors = ErrorReduction.of(kernel, rows, shares, labeled, standard(y), predicted)
    return _chosen(query, sample, errors, shares)._replace(
        summary=(errors, sample.scaler, standard)
    )


def _predicted(model: PipelineAdapter, rows: Rows) -> Array:
    return np.asarray(model.predict(rows))


def _map_sample(query: Query, sample: Sample, read: Read) -> Array:
    ascending, places = np.unique(sample.positions, return_inverse=True)
    try:
        return query._on(ascending).map(read)[places]
    except BadRowsError as error:
        raise error.at(ascending[error.rows]) from None


def _chosen(query: Query, sample: Sample, process: GaussianProcess, weights: Array) -> Batch:
    with query.progress("Choosing", query.k) as advance:
        picks, gains = process.choose(query.k, weights, advance)
    return Batch(sample.positions[picks], gains, (process, sample.scaler))


def _standardized(sample: Query) -> tuple[Matrix, Matrix | None, Normalizer | Standardizer]:
    """Do as `normalized`, but give a table's few columns the same variance instead."""
    return _scaled(
        sample, lambda X: (Standardizer if _width(X) <= _TABLE_COLUMNS else Normalizer)(X)
    )


def normalized(sample: Query) -> tuple[Matrix, Matrix | None, Normalizer]:
    """Return the features of a sample and of the labelled rows, scaled to length 1."""
    return _scaled(sample, Normalizer)


def _scaled(sample: Query, fit: Callable[[Matrix], Any]) -> tuple[Matrix, Matrix | None, Any]:
    # A layer that has seen few labels tells rows apart less well than a table's own columns.
    sample._prefers_columns = True
    pool, labeled = sample._features_of(sample.pool, _narrowed), sample.X_labeled
    scale = fit(pool)
    if labeled is not None:
        labeled = scale(sample._features_of(labeled, _narrowed))
    return scale(pool), labeled, scale


def normalized_like(query: Query, normalize: Normalizer | Standardizer) -> Matrix:
    """Return the features of another pool, scaled as a sample was."""
    query._prefers_columns = True
    return normalize(query._features_of(query.pool, _narrowed))


def _width(features: Matrix) -> int:
    return math.prod(features.shape[1:])


def _narrowed(features: Matrix) -> Matrix:
    """Return the features as numbers, in no more columns than are worth measuring."""
    if sparse.issparse(features):
        return features
    try:
        values = (
            features if features.dtype.kind in "biuf" else features.astype(object).astype(float)
        )
    except (TypeError, ValueError):
        values = np.zeros(0)
    if values.ndim < 2 or not values.size:
        raise NoFeaturesError(
            "Distances need rows of numbers. Put a vectoriser or encoder in a Pipeline before the "
            "model, or pass as embed= a function that returns them."
        )
    width = _width(values)
    if width <= _MOST_COLUMNS:
        return values
    starts = np.arange(0, width, math.ceil(width / _MOST_COLUMNS))
    return np.add.reduceat(values.reshape(-1, width), starts, axis=1, dtype=np.float64)
