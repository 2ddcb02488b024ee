"""The pool models' base, and a classifier that also learns from rows without a label."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Self, cast

import numpy as np
from scipy import sparse
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.preprocessing import normalize
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d

from querykit._compat import Versioned
from querykit._inputs.blocks import each_block, fill, join
from querykit._inputs.digests import lowest_keys
from querykit._inputs.errors import logger, rows_at, unchanged_on_error
from querykit._inputs.labels import accuracy_where_labeled, as_labels, is_missing, split_by_label
from querykit._inputs.params import make_rng
from querykit._inputs.rows import check_features, indexable, n_rows, take, to_numpy
from querykit._inputs.targets import LabelFormat, is_multilabel, split_targets
from querykit._inputs.types import Array, Indices, Rows, Seed
from querykit.models._estimator import EstimatorAdapter, FitOptions
from querykit.models._label_odds import LabelOdds
from querykit.models._logistic import fit_logistic
from querykit.models._ridge import (
    OFFSET,
    blend,
    distinct,
    inverse,
    kernel_table,
    kernel_weights,
    means_of,
    sharpness,
    some_of,
    variances_of,
)
from querykit.models._views import PoolViews, Views
from querykit.selection._features import like
from querykit.selection._ranking import ranks
from querykit.selection._variance import Covariance

#: So many distinct rows of a larger pool stand for it.
MOST_NODES = 10_000
MOST_LABELS = 15_000
#: The kernels' weights are chosen on at most this many labels.
_TUNING_LABELS = 600
_LIGHTEST_KERNEL = 0.01
_FEWEST_TREES, _MOST_TREES, _FOREST_LABELS, _FOREST_COLUMNS = 50, 150, 40, 300
_LOGISTIC_LABELS = 100
#: A class's similarity counts as a logit in units of this share of the similarities' spread.
_NAME_TEMPERATURE = 0.5
_BLOCK_ROWS = 1024
#: In a query, a row weighs the rank of its margin to this power.
_RANK_POWER = 3
#: The noise that a query reckons with. With more, it prefers typical rows to novel ones.
_QUERY_NOISE, _QUERY_NOISE_OF_SEVERAL = 0.5, 2.0
#: Several labels a row are calibrated on about so many pairs of a row and a label.
_CALIBRATION_CELLS = 500_000


class PoolModel(Versioned, BaseEstimator):  # type: ignore[misc]
    """What the pool models share: the work on the pool, which no label changes."""

    random_state: Seed
    missing_label: Any
    _semi_supervised = True
    #: In a learner: the nodes before any transformers, their keys, those steps and the settings.
    _source = cast(Any, None)

    def _fit(self, X: Rows, y: Any, marker: Any) -> Self:
        """Do :meth:`fit`, where `marker` stands for a missing label."""
        raise NotImplementedError

    def _check_labels(self, labels: Array) -> None:
        """Refuse labels that could not be learnt."""
        raise NotImplementedError

    def _learn(self, X: Rows, y: Array, no_label: Any = None) -> Self:
        """Fit the labels, with the pool as it was last read."""
        raise NotImplementedError

    def _query_weights(self, X: Rows, rows: Views) -> Array:
        """Return how much it is worth to learn more about each of these rows."""
        raise NotImplementedError

    def _fit_rows(self, X: Rows, labeled: Indices, labels: Array, marker: Any) -> Self:
        self._check_labels(labels)
        seed = self._seed()
        with unchanged_on_error(self):
            nodes, keys = lowest_keys(X, MOST_NODES, seed)
            known = getattr(self, "_views", None)
            if known and known.seed == seed and np.array_equal(known.keys, keys):
                check_features(self, X, reset=True)
            else:
                self._read_pool(take(X, nodes), keys, seed, nodes)
            with rows_at(labeled):
                return self._learn(take(X, labeled), labels, marker)

    def _check_count(self, labels: Array, instead: str) -> None:
        if labels.shape[0] > MOST_LABELS:
            raise ValueError(
                f"{type(self).__name__} takes at most {MOST_LABELS:,} labels, and these are "
                f"{labels.shape[0]:,}. With so many, use {instead}."
            )

    def _checked(self, X: Rows) -> Rows:
        """Return rows to predict, if the model is fitted and they have its columns."""
        check_is_fitted(self)
        if len(getattr(X := indexable(X), "shape", (0, 0))) < 2:
            raise ValueError(
                f"{type(self).__name__} needs a table of rows, and X has one axis. Reshape your "
                "data: one row is table.iloc[[0]], or array.reshape(1, -1)."
            )
        check_features(self, X, reset=False)
        return X

    def _seed(self) -> int:
        seed = 0 if self.random_state is None else self.random_state
        rng = make_rng(seed)
        return int(seed) % 2**31 if isinstance(seed, Integral) else int(rng.integers(2**31))

    def _read_pool(self, nodes: Rows, keys: Array, seed: int, positions: Indices) -> None:
        """Do the work on the pool, for which `nodes` stand, and forget any labels."""
        with rows_at(positions):
            views = PoolViews(nodes, keys, seed)
        check_features(self, nodes, reset=True)
        self._views, self._source = views, None
        self._unlearn()
        #: The rows on which the similarities to the class vectors get their scale.
        self._probes = take(nodes, np.arange(min(len(keys), _BLOCK_ROWS)))

    def _take_pool(self, other: "PoolModel") -> None:
        """Take over another model's work on the pool, if it has done any."""
        shared = ("_views", "_source", "_probes", "n_features_in_", "feature_names_in_")
        if hasattr(other, "_views"):
            for name in vars(other).keys() & shared:
                setattr(self, name, getattr(other, name))
            self._forget_labels()

    def _unlearn(self) -> None:
        self._labeled: Views | None = None
        self._n_labels, kernels = 0, self._views.kernels
        self.kernel_weights_ = dict.fromkeys(kernels, 1 / len(kernels))

    def _forget_labels(self) -> None:
        """Keep the work on the pool."""
        self._unlearn()

    def _kernel(self, a: Views, b: Views) -> Array:
        return self._views.covariance(self.kernel_weights_, a, b)

    def _query_process(self) -> tuple[Covariance, float]:
        """Return the kernel and the noise with which a query reduces the variance."""
        return self._kernel, _QUERY_NOISE

    def _by_block(self, function: Callable[[Rows], Any], X: Rows) -> Iterator[Any]:
        return each_block(lambda at: function(take(X, at)), n_rows(X), _BLOCK_ROWS)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags


@dataclass(kw_only=True, eq=False, repr=False)
class PoolClassifier(ClassifierMixin, PoolModel):  # type: ignore[misc]
    """A classifier for few labels, which learns the shape of the data from the unlabelled rows.

    It has nothing to tune. It mixes graph, Gaussian and linear kernels on several scalings of the
    columns, a forest and a logistic regression, as the labels suggest. Rows may be dense or sparse,
    and a table may be unscaled and have categories and missing cells. A row may have one class or
    several labels, which the kernels alone predict. See :doc:`/pool_model`.

    Parameters
    ----------
    class_vectors : dict, optional
        For every class, a vector in the space of the rows, such as the embedding of its name.
        The model then predicts before the first label. Only for one class a row.
    random_state : int, RandomState or Generator, optional
        Seed for the sample of a large pool, and for the forest. None is the same as 0.
    missing_label : object, default="auto"
        The value in ``y`` that marks an unlabelled row, besides None and NaN. "auto" is -1, or the
        empty text if ``y`` has any. If ``y`` holds only -1 and +1 and a fifth or more of it is +1,
        those are two classes.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The classes. With several labels a row, their names, or the numbers of the columns.
    multilabel_ : bool
        Whether it was fitted on several labels a row.
    threshold_ : float
        With several labels a row, the probability above which one is predicted. It is chosen for
        the highest micro-F1, and lies between 0.05 and 0.5.
    kernel_weights_ : dict
        The weight that the labels gave each kernel, by its name.
    forest_weight_, logistic_weight_ : float
        The shares of the forest and of the logistic regression in the scores.

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> X, truth = make_moons(300, noise=0.05, random_state=0)
    >>> y = np.where(np.arange(300) < 12, truth, -1)
    >>> PoolClassifier().fit(X, y).score(X, truth) > 0.95
    True
    """

    class_vectors: Mapping[Any, Any] | None = None
    random_state: Seed = None
    missing_label: Any = "auto"

    #: Set where a row has several labels.
    _odds = cast(LabelOdds | None, None)

    @property
    def multilabel_(self) -> bool:
        """Whether it was fitted on several labels a row."""
        check_is_fitted(self)
        return self._odds is not None

    @property
    def threshold_(self) -> float:
        """With several labels a row, the probability above which a label is predicted."""
        if not self.multilabel_:
            raise AttributeError("threshold_ exists only after a fit on several labels a row.")
        return cast(LabelOdds, self._odds).threshold

    def fit(self, X: Rows, y: Any = None) -> Self:
        """Learn from all rows of `X`. A further fit on the same rows reuses the work on them.

        Parameters
        ----------
        X : array-like, sparse matrix or DataFrame
            Labelled and unlabelled rows.
        y : array-like of shape (n_samples,) or (n_samples, n_labels)
            Labels, with None, NaN or `missing_label` where there is none. At most 15,000 rows may
            have a label. With `class_vectors`, `y` may be left out. Several labels a row are a 0/1
            matrix, dense or sparse, or a set of names for each row.
        """
        return self._fit(indexable(X), y, self.missing_label)

    def predict_proba(self, X: Rows) -> Array:
        """Return calibrated probabilities, with one column per entry of :attr:`classes_`.

        With several labels a row, each is the probability of that label, and rows do not sum to 1.
        """
        X = self._checked(X)
        return fill(self._by_block(self._proba, X), n_rows(X))

    def predict(self, X: Rows) -> Array:
        """Return the likeliest class of each row, or its labels in the form that ``y`` had."""
        if self.multilabel_:
            return cast(Array, self._label_format.decode(self._chosen(X)))
        best = self.predict_proba(X).argmax(axis=1)
        labels: Array = self.classes_[best]
        return labels

    def score(self, X: Rows, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy on the rows that have a label. Of several, all must be right."""
        if self.multilabel_:
            chosen = self._chosen(X)
            at, _, labels = split_targets(y, chosen.shape[0], "multilabel", self._no_label)
            form = self._label_format.widened(labels)
            wrong = sparse.csr_array(form.encode(labels)) != form.encode(
                self._label_format.decode(chosen[at])
            )
            weights = None if sample_weight is None else to_numpy(sample_weight)[at]
            return float(np.average(wrong.sum(axis=1) == 0, weights=weights))
        return accuracy_where_labeled(self.predict(X), y, self._no_label, sample_weight)

    def _fit(self, X: Rows, y: Any, marker: Any) -> Self:
        # Any wide matrix counts, so that the error says what is wrong with it.
        if y is not None and (is_multilabel(y) or to_numpy(y).shape[1:] > (1,)):
            return self._fit_sets(X, y, marker)
        if y is not None or self.class_vectors is None:
            if y is not None and to_numpy(y).shape[1:] == (1,):
                y = column_or_1d(y, warn=True)
            y = as_labels(y, n_rows(X))
        marker = self._marker(y, marker)
        labeled, _, labels = split_by_label(y, n_rows(X), marker)
        return self._fit_rows(X, labeled, labels, marker)

    def _fit_sets(self, X: Rows, y: Any, marker: Any) -> Self:
        """Do :meth:`_fit` for several labels a row."""
        marker = -1 if marker == "auto" else marker
        labeled, _, labels = split_targets(y, n_rows(X), "multilabel", marker)
        form = LabelFormat.of(labels) if len(labeled) else LabelFormat(np.arange(0))
        self._fit_rows(
            X, labeled, form.encode(labels) if len(labeled) else np.zeros((0, 0)), marker
        )
        self._label_format, self.classes_ = form, form.names
        return self

    def _marker(self, y: Array | None, marker: Any) -> Any:
        if marker != "auto":
            return marker
        if y is None or y.dtype.kind not in "if":
            return "" if y is not None and "" in y[~is_missing(y)].tolist() else -1
        values = np.unique(y).tolist()
        if values != [-1, 1] and not (values == [-1, 0, 1] and np.mean(y == -1) < 0.5):
            return -1
        is_class = len(values) == 2 and self.class_vectors is None and np.mean(y == 1) >= 0.2
        logger.warning(
            "y holds only %s, and -1 is read as %s. To say which it is, set "
            "missing_label=None or missing_label=-1.",
            values,
            "a class" if is_class else "no label",
        )
        return None if is_class else -1

    def _check_labels(self, labels: Array) -> None:
        self._check_count(labels, "HistGradientBoostingClassifier or LogisticRegression")
        if labels.ndim == 1:
            self._classes_for(labels)
        elif self.class_vectors is not None:
            raise ValueError(
                "class_vectors serve one class a row, and these rows have several labels. Leave "
                "class_vectors out."
            )
        elif 0 in labels.shape:
            raise ValueError(
                "PoolClassifier needs at least 1 sample with a label. If every set of labels is "
                "empty, pass a 0/1 matrix, whose columns show which labels there are."
            )

    def _classes_for(self, labels: Array) -> Array:
        """Return the classes, and refuse labels that could not be learnt."""
        if len(labels):
            # Repeated, since scikit-learn warns if most labels differ, as the first few do.
            with np.errstate(invalid="ignore"):
                check_classification_targets(np.unique(labels).repeat(2))
        if (vectors := self.class_vectors) is None:
            if not len(labels):
                raise ValueError(
                    "PoolClassifier needs at least 1 sample with a label, or class_vectors."
                )
            return np.unique(labels)
        if not (isinstance(vectors, Mapping) and len(vectors) > 1):
            raise ValueError("class_vectors must be a dict from two or more labels to vectors.")
        names = as_labels(list(vectors), len(vectors))
        if is_missing(names).any() or len({isinstance(x, str) for x in [*names, *labels]}) > 1:
            raise ValueError(
                f"The keys of class_vectors, such as {next(iter(vectors))!r}, must be labels of "
                "the same type as those of y."
            )
        return np.union1d(names, labels) if len(labels) else np.unique(names)

    def _unlearn(self) -> None:
        super()._unlearn()
        self.__dict__.pop("classes_", None)
        self._odds = None

    def _forget_labels(self) -> None:
        """Keep the work on the pool, and predict by any class vectors alone."""
        self._unlearn()
        if self.class_vectors is not None:
            self._learn(None, np.zeros(0))

    def _learn(self, X: Rows, y: Array, no_label: Any = None) -> Self:
        """Fit the labels, with the pool as it was last read."""
        classes = self._classes_for(y) if y.ndim == 1 else np.arange(y.shape[1])
        self._fit_names(classes)
        self._labeled = self._forest = self._odds = None
        self._n_labels = y.shape[0]
        self._name_weight, self.forest_weight_, self.logistic_weight_ = 1.0, 0.0, 0.0
        self._sharpness = sharpness(np.zeros((0, len(classes))), np.arange(0))
        if y.ndim > 1:
            self._fit_several(X, y)
            self._label_format = LabelFormat.of(y)
        elif len(y):
            self._fit_labels(X, np.searchsorted(classes, y), len(classes))
        self.classes_, self._no_label = classes, no_label
        return self

    def _fit_labels(self, X: Rows, codes: Indices, n_classes: int) -> None:
        pool, given = self._views, codes
        rows, first, row_of = distinct(pool.transform(X))
        m, votes = len(first), np.zeros((len(first), n_classes))
        np.add.at(votes, (row_of, given), 1)
        codes, targets = votes.argmax(axis=1), votes / votes.sum(axis=1)[:, None] - 1 / n_classes
        # With its only label left out, a class could not be predicted by any setting.
        counts = (np.bincount(codes)[codes] > 1) | (self._names is not None)
        prior = self._by_names(X, n_classes)[first]
        precision = self._fit_kernel(rows, targets - prior, counts)
        diagonal = precision.diagonal()[:, None]
        if self._names is not None:
            errors, step = precision @ targets / diagonal, precision @ prior / diagonal
            self._name_weight = 1 - blend(step - errors, step)
        self._dual = precision @ (targets - self._name_weight * prior)
        held_out = targets - self._dual / diagonal
        has_enough = m >= max(_FOREST_LABELS, 2 * len(np.unique(codes))) and n_classes > 1
        if has_enough and rows["given"].shape[1] <= _FOREST_COLUMNS:
            held_out = self._fit_forest(like(rows["given"], False), codes, targets, held_out)
        if has_enough and m >= _LOGISTIC_LABELS and not pool.is_table:
            *self._logistic, proba = fit_logistic(rows["given"], codes, n_classes)
            step = (proba - 1 / n_classes - held_out) * counts[:, None]
            self.logistic_weight_ = blend(targets - held_out, step)
            held_out += self.logistic_weight_ * step
        is_used = counts[row_of]
        self._sharpness = sharpness(held_out[row_of[is_used]], given[is_used])
        own = softmax(self._sharpness * held_out, axis=1)[row_of] + votes[row_of]
        own[np.arange(len(given)), given] -= 1
        #: Each labelled row's probabilities without its own label. Those of its copies count.
        self._held_out = own / own.sum(axis=1, keepdims=True)
        self._keep(rows)

    def _fit_several(self, X: Rows, y: Any) -> None:
        """Fit a 0/1 matrix with a column for each label."""
        rows, _, row_of = distinct(self._views.transform(X))
        targets = means_of(y, row_of)
        m, rates = len(targets), targets.mean(axis=0)
        precision = self._fit_kernel(rows, targets - rates, np.ones(m, dtype=bool))
        self._dual, self._rates = precision @ (targets - rates), rates
        some = some_of(m, max(50, _CALIBRATION_CELLS // len(rates)), self._views.seed)
        # Leaving a row out also changes the rates.
        shift = precision.sum(axis=1)[some, None] * (rates - targets[some]) / max(m - 1, 1)
        held_out = targets[some] - (self._dual[some] - shift) / precision.diagonal()[some, None]
        self._odds = LabelOdds(held_out, targets[some], targets.sum(axis=0), m)
        self._keep(rows)

    def _fit_kernel(self, rows: Views, targets: Array, counts: Array) -> Array:
        """Choose the kernels' weights, and return the inverse of their table between the rows."""
        pool = self._views
        some = some_of(len(targets), _TUNING_LABELS, pool.seed)
        tuning = take(rows, some)
        tables = np.array([pool.covariance({name: 1}, tuning, tuning) for name in pool.kernels])
        weights, noise = kernel_weights(tables, targets[some], counts[some])
        named = zip(pool.kernels, weights.tolist(), strict=True)
        self.kernel_weights_ = {name: each for name, each in named if each > _LIGHTEST_KERNEL}
        return inverse(kernel_table(self._kernel, rows, OFFSET, noise))

    def _keep(self, rows: Views) -> None:
        self._labeled = rows
        # A graph's kernel is a plain product, so its labelled rows fold into one matrix.
        self._folded = {
            name: weight * rows[name].T @ self._dual
            for name, weight in self.kernel_weights_.items()
            if name in rows
        }

    def _fit_forest(self, columns: Array, codes: Indices, targets: Array, held_out: Array) -> Array:
        """Add a forest as far as it mends the held-out scores, and return those."""
        n_trees = min(max(_FEWEST_TREES, len(codes) // 10), _MOST_TREES)
        forest = ExtraTreesClassifier(
            n_trees, max_features=0.3, bootstrap=True, oob_score=True, random_state=self._views.seed
        ).fit(columns, codes)
        step = -1 / targets.shape[1] - held_out
        step[:, forest.classes_] += forest.oob_decision_function_
        if (weight := blend(targets - held_out, step)) < 0.05:
            return held_out
        self._forest, self.forest_weight_ = forest, weight
        mended: Array = held_out + weight * step
        return mended

    def _fit_names(self, classes: Array) -> None:
        self._names: Array | None = None
        if (vectors := self.class_vectors) is None:
            return
        probes = self._views.numbers(self._probes)
        self._has_name = np.array([label in vectors for label in classes.tolist()])
        if lacking := classes[~self._has_name].tolist():
            logger.warning(
                "class_vectors lacks %s. Such a class is learnt from its labels alone, and may be "
                "predicted too often while they are few. Add a vector, or mend the label.",
                lacking,
            )
        rows = [vectors[label] for label in classes[self._has_name].tolist()]
        rows = [np.ravel(row.toarray() if sparse.issparse(row) else to_numpy(row)) for row in rows]
        if any(row.shape != probes.shape[1:] or not np.isfinite(row).all() for row in rows):
            raise ValueError(
                f"Each of class_vectors must hold {probes.shape[1]} finite numbers, as the rows "
                "do. Embed the names of the classes with the model that embedded the rows. A "
                "vectoriser in a Pipeline changes its columns, so apply it beforehand."
            )
        if empty := classes[self._has_name][~np.any(rows, axis=1)].tolist():
            raise ValueError(
                f"The class_vectors of {empty} are all 0, as when a vectoriser knows no word of a "
                "name. Describe these classes in words that the rows use."
            )
        self._names = normalize(np.array(rows, np.float64))
        spread = self._similarities(self._probes).std(axis=1).mean()
        self._names_unit = _NAME_TEMPERATURE * spread or 1.0

    def _similarities(self, X: Rows) -> Array:
        rows = self._views.numbers(X).copy()
        np.nan_to_num(rows.data if sparse.issparse(rows) else rows, copy=False)
        assert self._names is not None
        return np.asarray(normalize(rows) @ self._names.T)

    def _by_names(self, X: Rows, n_classes: int) -> Array:
        """Return the scores that the class vectors alone would give."""
        scores = np.zeros((n_rows(X), n_classes))
        if self._names is not None:
            logits = self._similarities(X) / self._names_unit
            scores[:, self._has_name] = softmax(logits, axis=1)
            scores -= 1 / n_classes
        return scores

    def _scores(self, X: Rows, rows: Views | None = None) -> Array:
        """Return a score for each row and class, about as large as its probability."""
        n_classes = len(self.classes_)
        scores = self._name_weight * self._by_names(X, n_classes)
        if self._odds is not None:
            scores += self._rates
        if self._labeled is None:
            return scores
        rows = self._views.transform(X) if rows is None else rows
        others = {name: w for name, w in self.kernel_weights_.items() if name not in self._folded}
        scores += (self._views.covariance(others, rows, self._labeled) + OFFSET) @ self._dual
        scores += sum(rows[name] @ matrix for name, matrix in self._folded.items())
        if (forest := self._forest) is not None:
            scores *= 1 - self.forest_weight_
            votes = forest.predict_proba(like(rows["given"], False))
            scores[:, forest.classes_] += self.forest_weight_ * votes
        if share := self.logistic_weight_:
            weights, intercepts = self._logistic
            scores *= 1 - share
            scores += share * softmax(rows["given"] @ weights + intercepts, axis=1)
        return scores

    def _proba(self, X: Rows) -> Array:
        if self._odds is not None:
            return self._odds.proba(self._scores(X))
        proba: Array = softmax(self._sharpness * self._scores(X), axis=1)
        return proba

    def _chosen(self, X: Rows) -> Any:
        """Return the predicted labels as a sparse 0/1 matrix."""
        odds = cast(LabelOdds, self._odds)
        parts = self._by_block(lambda rows: odds.chosen(self._scores(rows)), self._checked(X))
        return sparse.csr_array(join(map(sparse.csr_array, parts)))

    def _query_weights(self, X: Rows, rows: Views) -> Array:
        scores = self._scores(X, rows)
        if self._odds is not None:
            proba = self._odds.proba(scores)
            return ranks(np.vecdot(proba, 1 - proba).round(9))
        best = np.sort(scores)[:, -2:]
        return ranks((best[:, 0] - best[:, -1]).round(9)) ** _RANK_POWER

    def _query_process(self) -> tuple[Covariance, float]:
        if self._odds is None:
            return super()._query_process()
        return self._correlation, _QUERY_NOISE_OF_SEVERAL

    def _correlation(self, a: Views, b: Views) -> Array:
        """Return the kernel at variance 1, or else a query would take the longest texts."""
        left, right = (np.sqrt(variances_of(self._kernel, rows) + 1e-9) for rows in (a, b))
        table: Array = self._kernel(a, b) / left[:, None] / right
        return table

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "classes_")


class PoolAdapter(EstimatorAdapter):
    """Lets a learner mark unlabelled rows in its own way, and strategies use the kernel."""

    translates = True

    @property
    def knows_classes(self) -> bool:  # type: ignore[override]
        return getattr(self.estimator, "class_vectors", None) is not None

    @property
    def has_kernel(self) -> bool:  # type: ignore[override]
        return hasattr(self.estimator, "_views")

    def train(self, X: Rows, y: Array, options: FitOptions, **params: Any) -> EstimatorAdapter:
        marker = None if options.only_blanks_are_missing else self.estimator.missing_label
        fit = self.estimator._fit_sets if options.target == "multilabel" else self.estimator._fit
        fit(X, y, marker, **params)
        return self
