"""Count, index and copy rows by position, in whatever container they come."""

import copy
import math
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.utils.validation import validate_data

from querykit._inputs.lazy import LABEL_KEYS, LazyRows, is_instance, reader_for
from querykit._inputs.params import check_fits
from querykit._inputs.tensors import without_tensors
from querykit._inputs.tokens import IDS, MASK
from querykit._inputs.types import Array, Estimator, Indices, Rows

#: A list of up to this many arrays may have been meant as a model's several inputs.
MOST_INPUTS = 4
SEVERAL_INPUTS = (
    'Pass several inputs as a dict, such as {"image": images, "table": table}, with the names of '
    "the arguments of the module's forward. If each item is one row, put them in an object array."
)


def is_tensor(X: Rows) -> bool:
    """Tell a torch tensor without importing torch."""
    return is_instance(X, "torch", "Tensor")


def is_arrow(X: Rows) -> bool:
    """Tell a pyarrow Table or RecordBatch."""
    return is_instance(X, "pyarrow", "Table", "RecordBatch")


def to_numpy(X: Rows) -> Array:
    """Return dense rows as an array, without a copy where possible. Ragged ones are objects."""
    if type(X) is np.ndarray:
        return X
    if isinstance(X := without_tensors(X), list | tuple):
        try:
            return np.asarray(X)
        except ValueError:
            return np.fromiter(X, object)
    return np.asarray(X)


def shape_of(row: Any) -> tuple[int, ...]:
    """Return the shape of one row of a list."""
    return tuple((row if hasattr(row, "shape") else to_numpy(row)).shape)


def _is_dict(X: Rows) -> bool:
    # skorch's SliceDict and scipy's DOK format are mappings that have rows of their own.
    return isinstance(X, Mapping) and not hasattr(X, "shape")


def lazily(X: Rows) -> Rows:
    """Return a container that is read in blocks as `LazyRows`, and any other as it is.

    For a Dask DataFrame or a polars LazyFrame this counts the rows, so keep the result.
    """
    if isinstance(X, np.ndarray | LazyRows):
        return X
    if is_instance(X, "pyarrow", "RecordBatch"):
        # scikit-learn finds columns by name only in a Table.
        return sys.modules["pyarrow"].table(X)
    if is_instance(X, "pyarrow", "Array", "ChunkedArray"):
        # Models cannot read its items, which are pyarrow's own scalars.
        return list(values) if (values := np.asarray(X)).dtype == object else values
    if is_instance(X, "datasets.arrow_dataset", "Column"):
        return X[:]
    if is_instance(X, "torch.utils.data", "DataLoader"):
        raise ValueError("A DataLoader has no positions to read by. Pass its dataset instead.")
    is_dask_table = is_instance(X, "dask.dataframe", "DataFrame", "Series")
    if is_dask_table or is_instance(X, "dask.array", "Array"):
        from querykit._inputs.partitioned import partitions_of

        return partitions_of(X)
    return X if (reader := reader_for(X)) is None else reader


def is_partitioned(X: Rows) -> bool:
    """Tell whether an `indexable` pool is Dask's."""
    return isinstance(X, LazyRows) and is_instance(X, f"{__package__}.partitioned", "Partitions")


def n_rows(X: Rows) -> int:
    """Count the rows."""
    X = lazily(X)
    if _is_dict(X):
        lengths = {key: n_rows(part) for key, part in X.items()}
        if len(set(lengths.values())) > 1:
            raise ValueError(f"The entries of X must have one length, not {lengths}.")
        return max(lengths.values(), default=0)
    if isinstance(X, list | tuple | LazyRows):
        return len(X)
    if len(getattr(X, "shape", ())) == 0:
        raise ValueError(
            "X must hold rows: an array, sparse matrix, DataFrame, Series, list, tensor or a dict "
            f"of these, or a Dataset, not {type(X).__name__}. Put a single sample in a list."
        )
    return int(X.shape[0])


def row_width(X: Rows) -> int:
    """Count the values in a dense row. A text or a sparse row counts as one."""
    X = lazily(X)
    if isinstance(X, LazyRows):
        return X.width
    if _is_dict(X):
        return sum(map(row_width, X.values()))
    return 1 if sparse.issparse(X) else math.prod(getattr(X, "shape", ())[1:])


def is_lazy(X: Rows) -> bool:
    """Tell whether the rows take memory only once they are read."""
    X = lazily(X)
    if _is_dict(X):
        return any(map(is_lazy, X.values()))
    # A copy of a memmap keeps the class, and loses the mode.
    return isinstance(X, LazyRows) or (isinstance(X, np.memmap) and X.mode is not None)


def loaded(X: Rows, who: str = "This step") -> Rows:
    """Return `X`, or all its rows if they have yet to be read."""
    X = lazily(X)
    if not is_lazy(X):
        return X
    n = n_rows(X)
    needs = f"{who} needs all {n:,} rows in memory"
    check_fits(4 * n * row_width(X), needs, "Pass a random sample of them.")
    return take(X, slice(n))


def indexable(X: Rows) -> Rows:
    """Return `X` in a form whose rows are cheap to take."""
    if sparse.issparse(X):
        return X.tocsr()
    X = lazily(X)
    if hasattr(X, "__array__") and not (hasattr(X, "__getitem__") or isinstance(X, LazyRows)):
        return np.asarray(X)
    return X


def take(X: Rows, where: Indices | slice) -> Rows:
    """Return the rows at the given positions, in the container's own type or as it reads them."""
    X = lazily(X)
    if isinstance(X, LazyRows):
        return _read(X, where)
    if _is_dict(X):
        return {key: take(part, where) for key, part in X.items()}
    if hasattr(X, "iloc"):
        return X.iloc[where]
    if not isinstance(X, np.ndarray) and is_arrow(X) and not isinstance(where, slice):
        return X.take(np.atleast_1d(np.arange(len(X))[where]))
    if sparse.issparse(X):
        return X.tocsr()[where].asformat(X.format)
    if isinstance(X, list | tuple) and not isinstance(where, slice):
        return type(X)(X[i] for i in where) if np.ndim(where) else X[int(where)]
    # polars takes no numpy integer.
    return X[int(where) if isinstance(where, np.integer) else where]


def _read(X: LazyRows, where: Indices | slice) -> Rows:
    if isinstance(where, slice):
        start, stop, step = where.indices(len(X))
        if step == 1:
            return X.read(slice(start, max(start, stop)))
        where = np.arange(start, stop, step)
    where = np.asarray(where)
    flat = np.flatnonzero(where) if where.dtype == bool else where.astype(np.intp).ravel()
    if flat.size and not -len(X) <= flat.min() <= flat.max() < len(X):
        raise IndexError(f"Positions {flat.min()} to {flat.max()} are not all in {len(X)} rows.")
    flat = np.where(flat < 0, flat + len(X), flat)
    if where.ndim and (flat[1:] > flat[:-1]).all():
        return X.read(flat)
    distinct, places = np.unique(flat, return_inverse=True)
    return take(X.read(distinct), places if where.ndim else places[0])


def copy_rows(X: Rows) -> Rows:
    """Return rows that can be written to without changing `X`."""
    X = loaded(X)
    if isinstance(X, Mapping) and not sparse.issparse(X):
        return {key: copy_rows(part) for key, part in X.items()}
    if is_tensor(X):
        return X.detach().clone()
    if isinstance(X, list | tuple) and X and is_tensor(X[0]):
        # Each may be part of a graph, or a view that a pickle would store with its whole pool.
        return type(X)(map(copy_rows, X))
    return X.copy() if hasattr(X, "copy") else copy.copy(X)


def column_names(X: Rows) -> list[Any] | None:
    """Return the names of a table's columns or a dict's entries."""
    if isinstance(X, LazyRows):
        return X.names
    if isinstance(X, Mapping) and not sparse.issparse(X):
        return sorted(X)
    return list(X.column_names if is_arrow(X) else X.columns) if hasattr(X, "columns") else None


def _are_inputs(X: Rows, labeled: Rows | None) -> bool:
    """Tell ``[input_a, input_b]`` from a list of two rows, where their shapes can."""
    if not (isinstance(X, list | tuple) and 1 < len(X) <= MOST_INPUTS):
        return False
    shapes = set(map(shape_of, X))
    lengths = {shape[0] if shape else 0 for shape in shapes}
    if len(lengths) > 1 or max(lengths) < 2:
        return False
    if labeled is None or not n_rows(labeled):
        return len(shapes) > 1
    if _is_dict(labeled):
        return True
    some = take(labeled, slice(100))
    rows = [some.shape[1:]] if len(getattr(some, "shape", ())) > 1 else map(shape_of, some)
    return max(map(len, shapes)) > max(map(len, rows))


def check_same_names(old: Rows, new: Rows) -> None:
    """Refuse rows whose named columns or inputs are not those of the labelled rows."""
    if _are_inputs(new, old):
        raise ValueError(f"X is a list of {len(new)} inputs, not of rows. {SEVERAL_INPUTS}")
    expected, found = column_names(old), column_names(new)
    if _is_dict(old) and (_is_dict(new) or isinstance(new, LazyRows)) and expected and found:
        # Taught rows may carry their labels where the pool has none. A mask can be made up.
        spare = {*LABEL_KEYS, MASK} if IDS in found else LABEL_KEYS
        expected, found = (
            [name for name in each if name not in spare] for each in (expected, found)
        )
    if expected is None or found is None or expected == found:
        return
    missing = [name for name in expected if name not in found]
    unexpected = [name for name in found if name not in expected]
    detail = f"missing {missing}, unexpected {unexpected}" if missing or unexpected else "reordered"
    raise ValueError(
        f"The new rows' columns differ from those of the labelled rows ({detail}). "
        "Pass the same columns in the same order."
    )


def check_features(estimator: Estimator, X: Rows, *, reset: bool) -> None:
    """Store on `estimator` the number and names of the features, or compare them with those."""
    if isinstance(X := lazily(X), LazyRows):
        X = take(X, slice(1))
    is_list = isinstance(X, list | tuple)
    # A list may hold texts, or sequences of any length.
    shapes = set(map(shape_of, X)) if is_list else {getattr(X, "shape", ())[1:]}
    if len(shapes) == 1 and shapes != {()}:
        validate_data(estimator, X, reset=reset, skip_check_array=True)


def subset(X: Rows, positions: ArrayLike) -> LazyRows:
    """Return a view of the rows at ascending, distinct `positions`.

    `n_rows`, `take`, every strategy and ``learner.query`` accept it, and count from its first row.
    """
    X, where = indexable(X), np.asarray(positions)
    if where.ndim != 1 or (where.size and where.dtype.kind not in "iu"):
        raise ValueError(f"Positions must be flat integers, not {where.dtype} {where.shape}.")
    n = n_rows(X)
    if where.size and (where[0] < 0 or where[-1] >= n or (where[1:] <= where[:-1]).any()):
        raise ValueError(f"Positions must ascend without repeats, from 0 to at most {n - 1}.")
    where = where.astype(np.intp, copy=False)
    own = X.view(where) if is_partitioned(X) else None
    return _Subset(X, where) if own is None else own


class _Subset(LazyRows):
    def __init__(self, X: Rows, positions: Indices) -> None:
        self._X, self._positions = X, positions
        self.length, self.width, self.names = len(positions), row_width(X), column_names(X)

    def read(self, where: Indices | slice) -> Rows:
        X, positions = self._X, self._positions[where]
        if type(X) is np.ndarray and X.flags.c_contiguous:
            # Faster than indexing.
            return X.take(positions, axis=0)
        return take(X, positions)


#: The letters of Thai, Lao, Japanese and Chinese, which put no spaces between words.
UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"


def are_texts(X: Rows) -> bool:
    """Tell a list or a column of texts, of which the first may be missing."""
    if isinstance(X, Mapping) or getattr(X, "ndim", 1) != 1:
        return False
    return any(isinstance(each, str) for each in take(X, slice(100)))
