"""What every loader returns."""

from dataclasses import dataclass
from typing import Any

from querykit._inputs.types import Array


@dataclass(frozen=True, eq=False)
class Dataset:
    """Rows and their labels, with a test split if the source has one.

    Parameters
    ----------
    name : str
        The public set's name, or the file's without its extension.
    X : ndarray or DataFrame
        Images, as uint8 of shape (n, channels, height, width); a numeric array; or a table
        whose columns are float64 (NaN if missing), ``category``, or ``string`` for free text.
    y : ndarray
        A class per row, as integers or strings; floats of shape (n,) or (n, outputs) for
        regression; or a 0/1 matrix of shape (n, labels) for several labels.
    X_test, y_test : optional
        The test split, in the same form.
    ids : ndarray of str, optional
        For each row of `X`, its id or its image's file name.
    target : {"classification", "multilabel", "regression"}
        Which of those three `y` holds.
    label_names : ndarray of str, optional
        The names of the columns of `y`, if it has several and the source names them.
    """

    name: str
    X: Any
    y: Array
    X_test: Any = None
    y_test: Array | None = None
    ids: Array | None = None
    target: str = "classification"
    label_names: Array | None = None


def from_splits(
    name: str, X: list[Any], y: list[Array], ids: Array | None = None, **more: Any
) -> Dataset:
    """Return the first of `X` and `y` as the data, and any second as the test split."""
    X_test, y_test = (X[1], y[1]) if len(y) > 1 else (None, None)
    return Dataset(name, X[0], y[0], X_test, y_test, ids, **more)
