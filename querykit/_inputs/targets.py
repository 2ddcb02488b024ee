"""Numbers and several labels a row, beside the one class a row of `labels`."""

from collections.abc import Iterable, Set
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Self

import numpy as np
from scipy import sparse

from querykit._inputs.errors import nearest, refuse_rows
from querykit._inputs.labels import as_labels, check_one_kind, is_blank, is_missing, split_by_label
from querykit._inputs.rows import column_names, to_numpy
from querykit._inputs.types import Array, Indices

TARGETS = frozenset({"classification", "multilabel", "regression"})
#: Whole numbers pass for measurements if they span more than this, and seldom repeat.
_WIDEST_CODES = 100
_ONLY_LABELED = "Teach only the rows that have a label."


def check_target(target: Any) -> None:
    """Refuse what is neither None nor a kind of target."""
    if not (target is None or (isinstance(target, str) and target in TARGETS)):
        raise ValueError(f"target cannot be {target!r}.{nearest(target, sorted(TARGETS))}")


def as_values(y: Any, n_rows: int) -> Array:
    """Return a regressor's targets as finite floats, with shape (n,) or (n, n_outputs)."""
    values = _as_floats(as_labels(y.toarray() if sparse.issparse(y) else y, n_rows, flatten=False))
    refuse_rows(_any_in_row(np.isnan(values)), "Missing targets (None or NaN)", _ONLY_LABELED)
    refuse_rows(_any_in_row(np.isinf(values)), "Infinite targets", "Give each a finite number.")
    return values


def _as_floats(labels: Array) -> Array:
    if labels.dtype.kind in "biuf":
        return labels.astype(np.float64)
    cells, missing = labels.astype(object), is_missing(labels)
    if any(isinstance(each, complex) for each in cells.flat):
        raise ValueError("Complex data not supported: regression needs real targets.")
    is_number = [isinstance(each, int | float | np.integer | np.floating) for each in cells.flat]
    is_decimal = [hasattr(each, "as_integer_ratio") for each in cells.flat]
    is_other = ~(np.reshape(np.logical_or(is_number, is_decimal), cells.shape) | missing)
    if is_other.any():
        refuse_rows(
            _any_in_row(is_other),
            f"Targets that are no numbers, such as {cells[is_other][0]!r},",
            "Regression needs numbers. Convert text with float(), or use a classifier.",
        )
    return np.where(missing, np.nan, cells).astype(np.float64)


def _any_in_row(marks: Array) -> Array:
    return np.asarray(marks.any(axis=tuple(range(1, marks.ndim))))


def _is_collection(row: Any) -> bool:
    return isinstance(row, Set | list | tuple) or (isinstance(row, np.ndarray) and row.ndim == 1)


def _rows_of_names(y: Any, *, is_expected: bool = False) -> list[Any] | None:
    """Return the rows of `y` if they are collections of names.

    Lists of equal length are the rows of a matrix, unless names are expected.
    """
    if isinstance(y, Set):
        return [y]
    if sparse.issparse(y):
        return None
    if not isinstance(y, list | tuple):
        y = to_numpy(y)
        if y.dtype != object or y.ndim != 1:
            return None
    rows = [row for row in y if _is_collection(row)]
    if not rows:
        return None
    is_ragged = len({len(row) for row in rows}) > 1 or not len(rows[0])
    is_plain = not (is_ragged or is_expected or any(isinstance(row, Set) for row in rows))
    has_text = any(isinstance(name, str) for name in rows[0])
    # A column of lists of names, as str.split gives, may have as many in every row.
    return None if is_plain and not (has_text and isinstance(y, np.ndarray)) else list(y)


def is_multilabel(y: Any, marker: Any = None) -> bool:
    """Tell sets of names, a sparse matrix, and two or more columns of nothing but 0 and 1."""
    if sparse.issparse(y) or _rows_of_names(y) is not None:
        return True
    cells = to_numpy(y)
    if cells.ndim != 2 or cells.shape[1] < 2 or cells.dtype.kind not in "biufO":
        return False
    known = cells[~is_missing(cells, marker)]
    return bool(((known == 0) | (known == 1)).all())


def are_probabilities(y: Any) -> bool:
    """Tell one-hot or soft labels: two or more columns that add up to 1 in every row."""
    if sparse.issparse(y) or (cells := to_numpy(y)).ndim != 2 or cells.dtype.kind not in "biuf":
        return False
    return bool(
        cells.shape[1] > 1 and (cells >= 0).all() and np.allclose(cells.sum(axis=1), 1, atol=1e-3)
    )


def guess_target(y: Any, marker: Any = None) -> str:
    """Return the kind of target that labels look like."""
    if is_multilabel(y, marker):
        return "multilabel"
    cells = np.array(to_numpy(y), ndmin=1)
    if cells.dtype.kind == "U" and cells.shape[1:] > (1,):
        # Lists of names that happen to be equally long.
        return "multilabel"
    known = np.array(cells[~is_missing(cells)].tolist())
    if known.dtype.kind not in "iuf":
        return "classification"
    is_whole = bool((known == known.round()).all()) and bool(np.isfinite(known).all())
    if not is_whole or cells.shape[1:] > (1,):
        return "regression"
    return "regression" if known.dtype.kind == "f" and look_measured(known) else "classification"


def look_measured(numbers: Array) -> bool:
    """Tell whole numbers that are too far apart and too varied to be the codes of classes."""
    distinct = np.unique(numbers)
    is_varied = len(distinct) >= max(3, 0.6 * min(numbers.size, 100))
    return is_varied and float(distinct[-1]) - float(distinct[0]) > _WIDEST_CODES


@dataclass(frozen=True, eq=False)
class LabelFormat:
    """The names of several labels a row, and the form in which the user gives them."""

    #: The name of each column.
    names: Array
    #: The type of a row's collection of names, or None for a matrix.
    row_type: type | None = None
    #: The type of a sparse matrix, if it is one.
    matrix_type: type | None = None
    dtype: Any = np.int8

    @classmethod
    def of(cls, y: Any) -> Self:
        """Return the format of a 0/1 matrix, or of sets of names."""
        if sparse.issparse(y):
            return cls(np.arange(y.shape[-1]), None, type(y), y.dtype)
        rows = _rows_of_names(y)
        if rows is None and to_numpy(y).dtype.kind in "US":
            rows = _rows_of_names(y.tolist() if isinstance(y, np.ndarray) else y, is_expected=True)
        if rows is not None:
            kinds = [type(row) for row in rows if isinstance(row, Set | list | tuple)]
            row_type = kinds[0] if kinds and kinds[0] in (frozenset, list, tuple) else set
            return cls(np.zeros(0, object), row_type).widened(rows)
        cells = _as_matrix(y)
        names = column_names(y) if hasattr(y, "columns") else None
        dtype = cells.dtype if cells.dtype.kind in "biuf" else np.int8
        return cls(np.array(names or range(cells.shape[1])), dtype=dtype)

    @property
    def is_dense(self) -> bool:
        return self.row_type is None and self.matrix_type is None

    def widened(self, y: Any) -> Self:
        """Return the format that also has any new names in the sets `y`."""
        rows = _rows_of_names(y, is_expected=True) if self.row_type else None
        if rows is None:
            return self
        new = {name for row in rows if _is_collection(row) for name in row}
        new -= set(self.names.tolist())
        if not new:
            return self
        if any(map(is_blank, new)):
            is_bad = np.array([_is_collection(row) and any(map(is_blank, row)) for row in rows])
            refuse_rows(
                is_bad, "A label without a name", "Give an empty set for a row that has no label."
            )
        names = np.fromiter([*self.names.tolist(), *new], object)
        check_one_kind(names)
        return replace(self, names=np.array(sorted(names)))

    def encode(self, y: Any, *, ignore_unknown: bool = False) -> Any:
        """Return a 0/1 matrix with a column for each name: CSR if the format is sparse."""
        rows = _rows_of_names(y, is_expected=self.row_type is not None)
        matrix = self._of_matrix(y) if rows is None else self._of_sets(rows, ignore_unknown)
        if self.matrix_type is not None:
            return sparse.csr_array(matrix)
        return matrix.toarray() if sparse.issparse(matrix) else matrix

    def _of_sets(self, rows: list[Any], ignore_unknown: bool) -> Any:
        remedy = "Give each row a set of names, such as {'a'}, or an empty set for none of them."
        refuse_rows(np.array([not _is_collection(row) for row in rows]), "No set of labels", remedy)
        column = {name: place for place, name in enumerate(self.names.tolist())}
        for name in () if ignore_unknown else {name for row in rows for name in row} - set(column):
            raise ValueError(f"The label {name!r} is not among the columns.{nearest(name, column)}")
        places = [sorted({column[name] for name in row if name in column}) for row in rows]
        ends = np.cumsum([0, *map(len, places)], dtype=np.int32)
        flat = np.array([place for row in places for place in row], np.int32)
        return sparse.csr_array((np.ones(len(flat), np.int8), flat, ends), (len(rows), len(column)))

    def _of_matrix(self, y: Any) -> Any:
        if self.names.dtype.kind in "OU":
            y = in_order(y, self.names.tolist())
        if sparse.issparse(y):
            matrix = sparse.csr_array(y.reshape(1, -1) if y.ndim == 1 else y, copy=True)
            matrix.sum_duplicates()
            matrix.eliminate_zeros()
            is_bad = np.zeros(matrix.shape[0], dtype=bool)
            is_bad[matrix.tocoo().row[matrix.data != 1]] = True
        else:
            matrix = _as_matrix(y)
            refuse_rows(
                is_missing(matrix).any(axis=1), "Missing labels (None or NaN)", _ONLY_LABELED
            )
            is_bad = ((matrix != 0) & (matrix != 1)).any(axis=1)
        check_width(len(self.names), matrix.shape[1], "labels")
        refuse_rows(
            is_bad,
            "Labels other than 0 and 1",
            "With several labels a row, each column says whether the row has that label.",
        )
        return matrix.astype(np.int8)

    def decode(self, matrix: Any) -> Any:
        """Return the rows of a 0/1 matrix in this format. Spare columns are dropped."""
        matrix = sparse.csr_array(matrix) if sparse.issparse(matrix) else to_numpy(matrix)
        matrix = matrix[:, : len(self.names)]
        if self.is_dense:
            return (matrix.toarray() if sparse.issparse(matrix) else matrix).astype(self.dtype)
        matrix = sparse.csr_array(matrix != 0)
        if self.matrix_type is not None:
            return self.matrix_type(matrix.astype(self.dtype))
        matrix.sort_indices()
        names, ends = self.names[matrix.indices].tolist(), matrix.indptr.tolist()
        rows = (names[start:stop] for start, stop in pairwise(ends))
        return np.fromiter(map(self.row_type or set, rows), object, matrix.shape[0])

    def stored(self, y: Any) -> Any:
        """Return a checked copy of `y` in this format, whose rows can be taken and compared."""
        labels = replace(self, row_type=self.row_type and frozenset).decode(self.encode(y))
        return labels.tocsr() if sparse.issparse(labels) else labels


def _as_matrix(y: Any) -> Array:
    cells = to_numpy(y)
    if cells.ndim != 2 or cells.dtype.kind not in "biufO":
        raise ValueError(
            "Several labels a row come as a 0/1 matrix of shape (n_samples, n_labels), or as a "
            f"set of names for each row, not as an array of shape {cells.shape}."
        )
    return cells


def check_width(before: int, now: int, what: str) -> None:
    """Refuse a change in the number of outputs."""
    if before != now:
        raise ValueError(
            f"The earlier rows have {before} {what} each, and these have {now}. Give every row "
            "the same columns, or replace all rows with fit."
        )


def in_order(y: Any, names: Iterable[Any] | None) -> Any:
    """Return a table of targets with its columns in the order of the earlier `names`."""
    own = column_names(y) if hasattr(y, "columns") else None
    if not own or names is None or list(own) == (names := list(names)):
        return y
    if sorted(own) != sorted(names):
        raise ValueError(f"The earlier targets have the columns {names}, and these have {own}.")
    return y[names]


def split_targets(y: Any, n_rows: int, target: str, marker: Any) -> tuple[Indices, Indices, Any]:
    """Return the positions with a label, those without, and the labels of the first.

    A row has none if all of it is None, NaN or `marker`, which in regression -1 cannot be.
    """
    if y is None or target == "classification":
        return split_by_label(y, n_rows, marker)
    if target == "regression":
        cells = as_labels(y.toarray() if sparse.issparse(y) else y, n_rows, flatten=False)
        missing = is_missing(cells, None if marker == -1 else marker)
    elif sparse.issparse(y):
        cells = y.tocsr()
        as_labels(np.zeros(cells.shape[0]), n_rows)
        marks = is_missing(cells.data, marker)
        missing = np.bincount(cells.tocoo().row[marks], minlength=n_rows) == cells.shape[1]
    elif (rows := _rows_of_names(y)) is not None:
        cells = as_labels(np.fromiter(rows, object), n_rows)
        missing = np.array([not _is_collection(r) and (is_blank(r) or r == marker) for r in rows])
    else:
        cells = as_labels(y, n_rows, flatten=False)
        missing = is_missing(cells, marker)
    is_unlabeled = ~_any_in_row(~missing)
    refuse_rows(
        _any_in_row(missing) & ~is_unlabeled,
        "Targets that are partly missing",
        "Give a row all of its targets, or none.",
    )
    labeled = np.flatnonzero(~is_unlabeled)
    if target == "multilabel":
        labels = y.iloc[labeled] if hasattr(y, "columns") and hasattr(y, "iloc") else cells[labeled]
        return labeled, np.flatnonzero(is_unlabeled), labels
    values = np.zeros(cells.shape, object if cells.dtype.kind not in "biuf" else np.float64)
    values[labeled] = cells[labeled]
    return labeled, np.flatnonzero(is_unlabeled), as_values(values, n_rows)[labeled]
