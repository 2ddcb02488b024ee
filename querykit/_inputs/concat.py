"""Append newly labelled rows to the earlier ones."""

import sys
from collections.abc import Mapping

import numpy as np
from scipy import sparse

from querykit._inputs.lazy import is_instance
from querykit._inputs.rows import (
    check_same_names,
    is_arrow,
    is_tensor,
    loaded,
    n_rows,
    shape_of,
    to_numpy,
)
from querykit._inputs.tokens import IDS, MASK, are_tokens, padded, width_of, with_mask
from querykit._inputs.types import Rows


def concat(old: Rows, new: Rows) -> Rows:
    """Append `new` to `old`, in the container of `old`."""
    old, new = loaded(old), loaded(new)
    check_same_names(old, new)
    if isinstance(old, Mapping) or isinstance(new, Mapping):
        if not (isinstance(old, Mapping) and isinstance(new, Mapping)):
            raise ValueError("Either all rows come as a dict or none do. Pass them as before.")
        if are_tokens(old) and n_rows(old) and n_rows(new):
            old, new = _with_one_width(old, new)
        return {key: concat(part, new[key]) for key, part in old.items() if key in new}
    if isinstance(old, list | tuple):
        if sparse.issparse(new):
            return concat(np.asarray(old), new)
        return [*old, *(new if isinstance(new, list | tuple) else to_numpy(new))]
    is_polars = is_instance(old, "polars", "DataFrame", "Series")
    if isinstance(new, list | tuple):
        is_table = is_polars or is_arrow(old) or hasattr(old, "iloc")
        new = np.array(new, object) if is_table and not _holds_sequences(old) else to_numpy(new)
    if _holds_sequences(old) or (getattr(old, "dtype", None) == "O" and _holds_sequences(new)):
        # numpy adds an axis to rows that happen to have one length.
        old, new = (X if X.ndim == 1 else np.fromiter(to_numpy(X), object) for X in (old, new))
    if (expected := tuple(old.shape[1:])) != (found := tuple(new.shape[1:])):
        raise ValueError(
            "The new rows' columns differ from those of the labelled rows: each has shape "
            f"{found}, not {expected}. Pass the same features as before."
        )
    if sparse.issparse(old) or sparse.issparse(new):
        container = type((old if sparse.issparse(old) else new).tocsr())
        return sparse.vstack([container(old), container(new)], format="csr")
    if hasattr(old, "iloc"):
        return _concat_pandas(old, new)
    if is_polars:
        return _concat_polars(old, new)
    if is_arrow(old):
        return _concat_arrow(old, new)
    if is_tensor(old):
        torch = sys.modules["torch"]
        new = new if is_tensor(new) else torch.tensor(to_numpy(new))
        return torch.cat([old, new.to(old.device)])
    new = to_numpy(new)
    if "U" in (kinds := {old.dtype.kind, new.dtype.kind}) and kinds & set("biuf"):
        raise ValueError("The rows mix text and numbers. Pass the same kind of features as before.")
    return np.concatenate([old, new])


def _with_one_width(old: Rows, new: Rows) -> tuple[Rows, Rows]:
    """Pad tokens, since a tokeniser pads each set of texts only to its own longest."""
    # Rows that stand each by itself can join as they are, and may be meant for a collate function.
    if all(getattr(X[IDS], "ndim", 1) == 1 for X in (old, new)) and (MASK in old) == (MASK in new):
        return old, new
    if MASK in old or MASK in new:
        old, new = with_mask(old), with_mask(new)
    elif width_of(old) != width_of(new):
        # Without a mask, nothing says which tokens are padding.
        return old, new
    width = max(len(max(X[IDS], key=len)) for X in (old, new))
    return padded(old, width), padded(new, width)


def _holds_sequences(X: Rows) -> bool:
    is_flat = getattr(X, "dtype", None) == "O" and X.ndim == 1
    return is_flat and shape_of(next(iter(X), None)) != ()


def _concat_arrow(old: Rows, new: Rows) -> Rows:
    pyarrow = sys.modules["pyarrow"]
    if not hasattr(new, "columns"):
        new = dict(zip(old.column_names, to_numpy(new).T.tolist(), strict=True))
    tables = [old, pyarrow.table(new).select(old.column_names)]
    return pyarrow.concat_tables(tables, promote_options="permissive")


def _concat_polars(old: Rows, new: Rows) -> Rows:
    polars = sys.modules["polars"]
    if isinstance(old, polars.Series):
        new = new if isinstance(new, polars.Series) else polars.Series(to_numpy(new).tolist())
        return _concat_polars(old.to_frame(), new.to_frame(old.name)).to_series()
    if not isinstance(new, polars.DataFrame):
        new = polars.DataFrame(
            to_numpy(new).tolist(), old.columns, orient="row", infer_schema_length=None
        )
    return polars.concat([old, new], how="vertical_relaxed")


def _concat_pandas(old: Rows, new: Rows) -> Rows:
    pandas = sys.modules["pandas"]
    if not hasattr(new, "iloc"):
        labels = {"columns": old.columns} if old.ndim == 2 else {"name": old.name}
        new = type(old)(to_numpy(new), **labels).infer_objects()
    joined = pandas.concat([old, new])
    # pandas drops a categorical dtype where the categories differ, and models select by dtype.
    for place, dtype in enumerate(old.dtypes if old.ndim == 2 else ()):
        if isinstance(dtype, pandas.CategoricalDtype):
            column = joined.iloc[:, place]
            added = [value for value in column.dropna().unique() if value not in dtype.categories]
            wider = pandas.CategoricalDtype([*dtype.categories, *added], dtype.ordered)
            joined.isetitem(place, column.astype(wider if added else dtype))
    return joined
