"""Labels of any type, as flat arrays that keep their values."""

from typing import Any

import numpy as np
from sklearn.metrics import accuracy_score

from querykit._inputs.rows import MOST_INPUTS, SEVERAL_INPUTS, to_numpy
from querykit._inputs.tensors import without_tensors
from querykit._inputs.types import Array, Indices


def as_labels(y: Any, n_rows: int, *, flatten: bool = True) -> Array:
    """Return a copy of `y` with one entry per row. A scalar or a column becomes flat."""
    if y is None:
        raise ValueError("Training requires y to be passed, but the target y is None.")
    labels = to_numpy(y := without_tensors(y))
    if isinstance(y, list | tuple) and labels.dtype.kind == "U":
        # numpy would turn the -1 or NaN in a list of strings into text.
        labels = narrow(np.array(y, dtype=object))
    labels = np.array(labels, ndmin=1)
    if flatten and labels.shape[1:] == (1,):
        labels = labels[:, 0]
    if len(labels) != n_rows:
        raise ValueError(
            f"X and y have different lengths: {n_rows} rows and {len(labels)} labels. "
            "Pass one label per row, and a single row as X[[i]], not X[i]."
            + f" {SEVERAL_INPUTS}"
            * (1 < n_rows <= MOST_INPUTS and len(labels) > n_rows)
        )
    return labels


def narrow(labels: Array) -> Array:
    """Give an object array of numbers a numeric dtype, which scikit-learn insists on."""
    if labels.dtype != object:
        return labels
    is_text = [isinstance(label, str) for label in labels.flat]
    return labels if any(is_text) else np.array(labels.tolist())


def _is_null(label: Any) -> bool:
    # pandas' NA answers a comparison with NA; NaN and NaT are unequal to themselves.
    same = label == label
    return label is None or not (isinstance(same, bool | np.bool_) and same)


def is_blank(answer: Any) -> bool:
    """Tell None, NaN and blank text."""
    if isinstance(answer, str):
        return not answer.strip()
    return not np.ndim(answer := without_tensors(answer)) and _is_null(answer)


def is_missing(labels: Array, marker: Any = None) -> Array:
    """Mark the entries that are None, NaN or `marker`."""
    # Writing -1 among strings, or reading it from a file with them, stores "-1".
    markers = () if marker is None else (marker, str(marker))
    if labels.dtype == object:
        marks = [_is_null(label) or label in markers for label in labels.flat]
        return np.array(marks, dtype=bool).reshape(labels.shape)
    missing: Array = labels != labels
    if markers:
        missing |= labels == markers[labels.dtype.kind == "U"]
    return missing


def check_one_kind(*parts: Array) -> None:
    """Refuse a mix of text and numbers, which numpy would silently turn into text."""
    kinds = set()
    for part in parts:
        sample = part.flat if part.dtype == object else part.flat[:1]
        kinds |= {isinstance(label, str) for label in sample}
    if len(kinds) > 1:
        raise ValueError("The labels mix strings and numbers. Use one type for all of them.")


def concat_labels(old: Any, new: Array) -> Array:
    """Append `new` to `old`, in the shape and, where nothing is lost, the dtype of `old`."""
    old = to_numpy(old)
    check_one_kind(old, new)
    if {old.shape[1:], new.shape[1:]} == {(), (1,)}:
        new = new.reshape(-1, *old.shape[1:])
    if old.shape[1:] != new.shape[1:]:
        raise ValueError(f"Each label had shape {old.shape[1:]}, and these have {new.shape[1:]}.")
    joined = np.concatenate([old, new])
    if old.dtype.kind in "biu" and joined.dtype.kind in "biuf":
        with np.errstate(invalid="ignore"):
            as_before = joined.astype(old.dtype)
        return as_before if np.array_equal(as_before, joined) else joined
    return joined


def n_classes(labels: Array) -> int:
    """Count the distinct labels."""
    return len(set(labels.ravel().tolist()))


def split_by_label(y: Any, n_rows: int, marker: Any) -> tuple[Indices, Indices, Array]:
    """Return the positions with a label, those without, and the labels of the first."""
    if y is None:
        return np.arange(0), np.arange(n_rows), np.zeros(0)
    labels = as_labels(y, n_rows)
    if labels.ndim > 1:
        raise ValueError(f"y must hold one label per row, not an array of shape {labels.shape}.")
    missing = is_missing(labels, marker)
    check_one_kind(labels[~missing])
    return np.flatnonzero(~missing), np.flatnonzero(missing), narrow(labels[~missing])


def weights_for_rows(fit_params: dict[str, Any], rows: Indices, n_rows: int) -> dict[str, Any]:
    """Return `fit_params` for a fit on `rows` alone: sample weights follow their rows."""
    return {
        name: to_numpy(value)[rows]
        if name.endswith("sample_weight") and to_numpy(value).shape == (n_rows,)
        else value
        for name, value in fit_params.items()
    }


def accuracy_where_labeled(predicted: Array, y: Any, marker: Any, sample_weight: Any) -> float:
    """Return the accuracy on the rows that have a label."""
    labels = as_labels(y, len(predicted))
    known = ~is_missing(labels, marker)
    weights = None if sample_weight is None else to_numpy(sample_weight)[known]
    return float(accuracy_score(narrow(labels[known]), predicted[known], sample_weight=weights))
