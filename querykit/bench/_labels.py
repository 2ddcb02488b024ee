"""The known labels of a study, checked and in the form that the learners are taught."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.multiclass import type_of_target

from querykit._inputs.errors import refuse_rows
from querykit._inputs.labels import as_labels, check_one_kind, is_missing, narrow
from querykit._inputs.rows import column_names, indexable, n_rows, to_numpy
from querykit._inputs.targets import LabelFormat, as_values, guess_target, in_order, is_multilabel
from querykit._inputs.types import Array, Rows
from querykit.datasets import Dataset
from querykit.models._pipeline import model_of

_REMEDY = "A study plays the labeller, so it needs every label. Leave those rows out."


def target_of(model: Any, y: Any, *, has_class_runs: bool) -> str:
    """Return the kind of target that a study's model shows, or else its labels.

    Earlier releases took a regressor's whole numbers for classes, and such runs can be resumed.
    """
    if hasattr(model, "fit") and not isinstance(model, type):
        shown = model_of(model).last.target
    else:
        name = model.get("name") if isinstance(model, Mapping) else model
        shown = {"ridge": "regression", "logistic": "classification"}.get(str(name))
    if is_multilabel(y):
        return shown if shown == "regression" else "multilabel"
    is_whole = True
    if guess_target(y) == "regression":
        numbers = to_numpy(y)
        known = numbers[~is_missing(numbers)].astype(np.float64)
        is_whole = numbers.shape[1:] in ((), (1,)) and bool((known == known.round()).all())
    if shown == "regression":
        return "classification" if is_whole and has_class_runs else shown
    return "regression" if shown is None and not is_whole else "classification"


def checked(data: Dataset, name: str = "y") -> Dataset:
    """Return the data with classes, floats or a dense 0/1 matrix as `y`, and any `y_test` too."""
    if (data.X_test is None) != (data.y_test is None):
        raise ValueError("X_test and y_test go together: pass both or neither.")
    given: dict[str, tuple[Rows, Any]] = {name: (indexable(data.X), data.y)}
    if data.X_test is not None:
        given["y_test"] = indexable(data.X_test), data.y_test
    names = data.label_names
    if data.target == "multilabel":
        y, found = _matrices(given)
        names = found if names is None else names
    elif data.target == "regression":
        columns = column_names(data.y) if np.shape(data.y)[1:] > (1,) else None
        y = [_values(in_order(each, columns), n_rows(X), key) for key, (X, each) in given.items()]
    else:
        y = [_classes(labels, n_rows(X), key) for key, (X, labels) in given.items()]
        check_one_kind(*y)
    if y[0].shape[1:] != y[-1].shape[1:]:
        raise ValueError(
            f"y has shape {y[0].shape} and y_test {y[-1].shape}. Give both the same columns."
        )
    test = {"X_test": given["y_test"][0], "y_test": y[1]} if y[1:] else {}
    return replace(data, X=given[name][0], y=y[0], label_names=names, **test)


def _classes(y: Any, n: int, name: str) -> Array:
    labels = as_labels(y, n)
    if labels.ndim > 1 or not len(labels):
        raise ValueError(f"{name} must hold one label per row, not have shape {labels.shape}.")
    refuse_rows(is_missing(labels), f"Missing labels in {name}", _REMEDY)
    check_one_kind(labels)
    labels = narrow(labels)
    if labels.dtype.kind == "f" and type_of_target(labels) == "continuous":
        raise ValueError(
            f'{name} holds fractions, which are no classes. Use a regressor, and task="regress".'
        )
    return labels


def _values(y: Any, n: int, name: str) -> Array:
    labels = as_labels(y, n)
    if not len(labels):
        raise ValueError(f"{name} is empty.")
    refuse_rows(is_missing(labels).reshape(n, -1).any(axis=1), f"Missing labels in {name}", _REMEDY)
    return as_values(labels, n)


def _matrices(given: dict[str, tuple[Rows, Any]]) -> tuple[list[Array], Array]:
    """Return a matrix for each split, with the same columns, and the names of those."""
    first, *test = (y for _, y in given.values())
    form = LabelFormat.of(first)
    form = form.widened(test[0]) if test else form
    matrices = []
    for name, (X, y) in given.items():
        try:
            matrix = form.encode(y)
        except ValueError as error:
            raise ValueError(f"{name} does not fit the study. {error}") from error
        if matrix.shape[0] != n_rows(X) or not n_rows(X):
            raise ValueError(f"{name} has labels for {matrix.shape[0]} rows, not for {n_rows(X)}.")
        matrices.append(matrix.toarray() if sparse.issparse(matrix) else matrix)
    return matrices, np.array(form.names.tolist(), dtype=str)
