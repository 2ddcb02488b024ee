"""Which labels the other rows contradict."""

from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.utils.multiclass import check_classification_targets

from querykit._inputs.errors import rows_at
from querykit._inputs.labels import as_labels, is_blank, split_by_label
from querykit._inputs.params import make_rng
from querykit._inputs.rows import are_texts, indexable, n_rows, take
from querykit._inputs.targets import is_multilabel
from querykit._inputs.types import Array, Estimator, Indices, Rows, Scores, Seed
from querykit.models._estimator import FitOptions
from querykit.models._fitting import fit_in_place
from querykit.models._pipeline import model_of
from querykit.models._pool import PoolClassifier
from querykit.models._pool_fitting import read_pool

#: The pool model's work grows with the cube of its labels, so more are judged in parts.
_MOST_AT_ONCE = 6000
_FOLDS = 5
_ONE_CLASS = (
    "suspect_labels takes one class for each row, and y holds {}. To find wrong ones among those, "
    'store them in a Campaign, and call ask(purpose="review").'
)


def suspect_labels(
    X: Rows,
    y: Any,
    *,
    estimator: Estimator | None = None,
    missing_label: Any = "auto",
    random_state: Seed = 0,
) -> Scores:
    """Score each row by how likely its label is wrong. Look at the highest first.

    Each row is predicted by a model that was not told its label. The score is one minus the
    probability that this model gives to the label. It ranks the rows, and says nothing of how many
    labels are wrong.

    Parameters
    ----------
    X : array-like, sparse matrix, DataFrame or list of str
    y : array-like of shape (n_samples,)
        One class for each row. A row without one scores 0.
    estimator : classifier, optional
        A model with probabilities, of which five clones are trained. The default is a
        :class:`~querykit.PoolClassifier`, on TF-IDF if the rows are texts.
    missing_label : object, default="auto"
        What marks a row without a label, as in :class:`~querykit.PoolClassifier`.
    random_state : int, RandomState or Generator, default=0

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> y[7] = 2
    >>> int(suspect_labels(X, y).argmax())
    7
    """
    X, model = indexable(X), PoolClassifier(random_state=random_state)
    if is_multilabel(y):
        raise ValueError(_ONE_CLASS.format("several labels"))
    y = as_labels(y, n_rows(X))
    labeled, _, labels = split_by_label(y, len(y), model._marker(y, missing_label))
    if labels.dtype.kind == "f" and (labels != labels.round()).any():
        raise ValueError(_ONE_CLASS.format("measured numbers"))
    scores, codes = np.zeros(len(y)), _checked_codes(labels)
    if estimator is None:
        if are_texts(X):
            texts = ["" if is_blank(each) else str(each) for each in X]
            X = TfidfVectorizer(sublinear_tf=True, token_pattern=r"\w+").fit_transform(texts)
        read_pool(model, X, None)
        with rows_at(labeled):
            scores[labeled] = suspicion(take(X, labeled), codes, model)
        return scores
    for part in _parts(codes, _FOLDS, random_state):
        rest, proba = np.delete(np.arange(len(codes)), part), np.zeros((len(part), codes.max() + 1))
        rows = take(X, labeled[part])
        seen, found = _predicted(estimator, take(X, labeled[rest]), codes[rest], rows)
        proba[:, seen] = found
        scores[labeled[part]] = 1 - proba[np.arange(len(part)), codes[part]]
    return scores


def suspicion(X: Rows, y: Array, model: PoolClassifier) -> Scores:
    """Score labelled rows by a pool model that has read its pool, and which is trained here."""
    codes, scores = _checked_codes(y), np.zeros(len(y))
    for part in _parts(codes, -(-len(y) // _MOST_AT_ONCE), model._seed()):
        with rows_at(part):
            model._learn(take(X, part), y[part])
        own = np.searchsorted(model.classes_, y[part])
        scores[part] = 1 - model._held_out[np.arange(len(part)), own]
    return scores


def _checked_codes(labels: Array) -> Indices:
    classes, codes = np.unique(labels, return_inverse=True)
    if not 2 <= len(classes) < len(labels):
        raise ValueError(
            "To tell wrong labels, there must be two classes or more, and a class with two rows. "
            f"These {len(labels)} labels have {len(classes)} classes."
        )
    check_classification_targets(classes.repeat(2))
    return codes


def _parts(codes: Indices, n_parts: int, seed: Seed) -> list[Indices]:
    """Deal each class's rows out over the parts."""
    shuffled = make_rng(seed).permutation(len(codes))
    order = shuffled[np.argsort(codes[shuffled], kind="stable")]
    return [np.sort(order[start::n_parts]) for start in range(min(n_parts, len(codes)))]


def _predicted(estimator: Estimator, X: Rows, codes: Indices, rows: Rows) -> tuple[Indices, Array]:
    """Train a clone, and return its classes and its probabilities for other rows."""
    if len(seen := np.unique(codes)) < 2:
        return seen, np.ones((n_rows(rows), 1))
    twin = clone(estimator)
    model = model_of(twin, fit_in_place(twin, X, codes, FitOptions(use_all_labels=True)))
    return model.classes_, model.predict_proba(rows)
