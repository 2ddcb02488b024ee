"""The model's answers for rows of a campaign, and how sure it is of them."""

import math
from typing import Any

import numpy as np

from querykit._inputs.blocks import blocks, progress_bar
from querykit._inputs.errors import rows_at
from querykit._inputs.rows import n_rows, take
from querykit._inputs.types import Array, Indices, Rows
from querykit.campaign._file import CLASSIFY, MULTILABEL, REGRESS
from querykit.learners._answers import as_answers, label_names
from querykit.models._multilabel import per_label
from querykit.models._pipeline import model_of

_BLOCK_ROWS = 8192


def predict_rows(learner: Any, X: Rows, rows: Indices, task: str = CLASSIFY) -> tuple[Array, Array]:
    """Return the model's answers for some rows, and a figure for each that is NaN if unknown.

    For a class or a set, that is the probability that it is right. For a number, it is the
    standard deviation.
    """
    predict = {CLASSIFY: _classes, MULTILABEL: _sets, REGRESS: _numbers}[task]
    labels, figures = np.full(len(rows), None), np.full(len(rows), np.nan)
    with progress_bar("Predicting", len(rows), None) as advance:
        for at in blocks(len(rows), _BLOCK_ROWS) if len(rows) else ():
            with rows_at(rows[at]):
                labels[at], figures[at] = predict(learner, take(X, rows[at]))
            advance(len(rows[at]))
    return labels, figures


def probabilities(learner: Any, X: Rows) -> Array:
    """Return a column of probabilities for each of the learner's `label_names`."""
    proba = learner.predict_proba(X)
    if getattr(learner, "target_", None) != "multilabel":
        return np.asarray(proba)
    # After a matrix of labels they are in the estimator's own form.
    return per_label(proba, model_of(learner).classes_)


def rounded(number: float, span: float) -> float:
    """Round a suggestion to about a hundredth of the span of the answers."""
    scale = span or abs(number)
    return round(number, 2 - math.floor(math.log10(scale))) if 0 < scale < math.inf else number


def _classes(learner: Any, X: Rows) -> tuple[Any, Any]:
    if not hasattr(learner, "predict_proba"):
        return np.ravel(learner.predict(X)), np.nan
    proba = np.asarray(learner.predict_proba(X))
    return np.asarray(learner.classes_)[proba.argmax(axis=1)], proba.max(axis=1)


def _numbers(learner: Any, X: Rows) -> tuple[Any, Any]:
    has_std = model_of(learner).offers("std")
    values, std = learner.predict(X, return_std=True) if has_std else (learner.predict(X), np.nan)
    if np.size(values) != n_rows(X):
        raise ValueError("A campaign takes one number for each row, and this model gives several.")
    return np.ravel(values).astype(float), np.ravel(std)


def _sets(learner: Any, X: Rows) -> tuple[Any, Any]:
    sets = as_answers(learner.predict(X), learner)
    # While all answers are the same set, a constant predicts, whose certainty would mean nothing.
    if not hasattr(learner, "predict_proba") or model_of(learner).is_untrained:
        return sets, np.nan
    proba = probabilities(learner, X)
    column = {name: at for at, name in enumerate(label_names(learner).tolist())}
    right = 1 - proba
    for row, names in enumerate(sets):
        at = [column[name] for name in names]
        right[row, at] = proba[row, at]
    # As if the labels were independent, since a model gives no more than one probability each.
    return sets, right.prod(axis=1)
