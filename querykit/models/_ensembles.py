"""The members of scikit-learn's ensembles, and of modAL's committee."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.ensemble import (
    BaggingClassifier,
    BaggingRegressor,
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
    VotingClassifier,
    VotingRegressor,
)
from sklearn.naive_bayes import GaussianNB
from sklearn.utils.validation import validate_data

from querykit._inputs.rows import to_numpy
from querykit._inputs.types import Array, Estimator, Rows

MAY_BE_GAUSSIAN = (GaussianNB, QuadraticDiscriminantAnalysis, BaggingClassifier, VotingClassifier)
_FORESTS = (
    RandomForestClassifier,
    ExtraTreesClassifier,
    RandomForestRegressor,
    ExtraTreesRegressor,
)
_VOTING = (VotingClassifier, VotingRegressor)


def is_ensemble(estimator: Estimator) -> bool:
    """Tell an estimator whose members each predict the target. Boosting's members do not."""
    kinds = (*_FORESTS, *_VOTING, BaggingClassifier, BaggingRegressor)
    is_committee = hasattr(estimator, "vote_proba") or hasattr(estimator, "learner_list")
    return isinstance(estimator, kinds) or is_committee


def _members_and_rows(ensemble: Estimator, X: Rows) -> Iterator[tuple[Estimator, Rows]]:
    if not isinstance(ensemble, _VOTING):
        # These members were trained on an array, and check its values themselves.
        dtype = np.float32 if isinstance(ensemble, _FORESTS) else None
        X = validate_data(
            ensemble, X, reset=False, accept_sparse="csr", dtype=dtype, ensure_all_finite=False
        )
    features = getattr(ensemble, "estimators_features_", None)
    for number, member in enumerate(ensemble.estimators_):
        yield member, X if features is None else X[:, features[number]]


def ensemble_values(ensemble: Estimator, X: Rows) -> Iterator[Array]:
    """Yield the values that each member of a regressor predicts."""
    if hasattr(ensemble, "learner_list"):
        return iter(list(ensemble.vote(X).swapaxes(0, 1)))
    if isinstance(ensemble, _FORESTS):
        # The first tree checks the rows for all, which would take longer than their predictions.
        trees = enumerate(_members_and_rows(ensemble, X))
        return (tree.predict(rows, check_input=not number) for number, (tree, rows) in trees)
    return (member.predict(rows) for member, rows in _members_and_rows(ensemble, X))


def ensemble_members(ensemble: Estimator, X: Rows, *, votes: bool) -> Iterator[Array]:
    """Yield each member's probabilities or votes, with a column per class of the ensemble."""
    if hasattr(ensemble, "vote_proba"):
        if votes:
            yield from (one_hot(vote, ensemble.classes_) for vote in ensemble.vote(X).T)
        else:
            yield from ensemble.vote_proba(X).swapaxes(0, 1)
        return
    # The members know each class by its place among the ensemble's.
    places = np.arange(len(ensemble.classes_))
    for member, rows in _members_and_rows(ensemble, X):
        yield widened(proba_or_votes(member, rows, member.classes_, votes), member.classes_, places)


def proba_or_votes(predictor: Any, X: Rows, classes: Array, votes: bool, /, **params: Any) -> Array:
    """Return the probabilities, or 1 for the predicted class if `votes` or if there are none."""
    if votes or not hasattr(predictor, "predict_proba"):
        return one_hot(to_numpy(predictor.predict(X, **params)), classes)
    proba = to_numpy(predictor.predict_proba(X, **params))
    return summing_to_1(proba) if isinstance(predictor, MAY_BE_GAUSSIAN) else proba


def summing_to_1(proba: Array) -> Array:
    """Mend the probabilities of a Gaussian model, or of an ensemble that may hold one.

    A column without spread makes its log-likelihoods so large that classes tie at 1 each.
    """
    sums = proba.sum(axis=1, keepdims=True)
    # The other rows stay as the model gave them, to the last digit.
    return proba / np.where(np.abs(sums - 1) > 1e-5, sums, 1)


def one_hot(labels: Array, classes: Array) -> Array:
    """Return probabilities that are sure of these labels."""
    proba: Array = (labels.reshape(-1, 1) == classes).astype(np.float64)
    return proba


def widened(proba: Array, known: Array, classes: Array) -> Array:
    """Turn a column per `known` label into one per label of the sorted `classes`."""
    if proba.shape[1:] != (len(known),):
        raise ValueError(
            f"A member with {len(known)} classes_ returned probabilities of shape {proba.shape}. "
            "Each member must predict one label per row, with one column per class."
        )
    if np.array_equal(known, classes):
        return proba
    wide = np.zeros((len(proba), len(classes)), proba.dtype)
    wide[:, np.searchsorted(classes, known)] = proba
    return wide
