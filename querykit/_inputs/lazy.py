"""Pools whose rows are only read when they are taken, without importing their libraries."""

import math
import sys
from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from querykit._inputs.tokens import IDS, are_tokens, padded
from querykit._inputs.types import Array, Indices, Rows

# Positions that fill at least this share of their span are read faster by reading the span.
_DENSE = 0.25
# Scattered rows of a frame are read in spans of at most this many values.
_SPAN_VALUES = 2**23
_PROBED_ROWS = 32
#: Under these names, a row that is a dict carries its own label.
LABEL_KEYS = frozenset({"label", "labels", "label_ids"})


class LazyRows(ABC):
    """Rows that `take` reads into memory, a block at a time."""

    length: int
    #: How many values a row holds.
    width: int
    #: The names of the columns, if they have any.
    names: list[Any] | None = None

    def __len__(self) -> int:
        return self.length

    @abstractmethod
    def read(self, where: Indices | slice) -> Rows:
        """Return the rows at ascending, distinct positions, or in a slice with both its ends."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        # A pickle of format 1 has no sizes.
        if "_starts" in state and "length" not in state:
            self.length, self.width = int(state["_starts"][-1]), state["_width"]
        elif "length" not in state:
            (source,) = state.keys() & {"_array", "_dataset", "_frame"}
            vars(self).update(vars(reader_for(state[source])))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self.read(slice(0, len(self))), dtype=dtype)


def is_instance(X: Any, module: str, *names: str) -> bool:
    """Tell an object of one of a library's classes. If the library is not loaded, it is none."""
    return any(isinstance(X, getattr(sys.modules.get(module), name, ())) for name in names)


def reader_for(X: Rows) -> LazyRows | None:
    """Return what reads `X` in blocks, if it is one of these containers."""
    # What a Dataset's astype and asstr return has no public class.
    is_hdf5 = is_instance(X, "h5py", "Dataset") or type(X).__module__.startswith("h5py.")
    if is_hdf5 or is_instance(X, "zarr", "Array"):
        return _StoredArray(X) if getattr(X, "shape", ()) else None
    if is_dataset(X):
        return _Items(X)
    return _LazyFrame(X) if is_instance(X, "polars", "LazyFrame") else None


def is_dataset(X: Rows) -> bool:
    """Tell a Dataset of torch or of ``datasets``, or skorch's view of one."""
    return (
        is_instance(X, "torch.utils.data", "Dataset")
        or is_instance(X, "skorch.helper", "SliceDataset")
        or is_instance(X, "datasets", "Dataset")
    )


def is_pair(item: Any) -> bool:
    """Tell a Dataset's (row, label) from a row that is a list, of numbers or of like rows."""
    if not (isinstance(item, list) and len(item) == 2):
        return isinstance(item, tuple)
    row, label = (getattr(part, "ndim", isinstance(part, list | str | Mapping)) for part in item)
    return bool(row > label)


def with_own_labels(X: Rows, y: Any) -> Any:
    """Return `y`, or in place of None the labels that a Dataset holds."""
    return labels_in(X) if y is None and is_dataset(X) else y


def labels_in(dataset: Any) -> list[Any]:
    """Return the second entry of each of a Dataset's items, or a dict's "labels" or "label"."""
    labels = []
    for position in range(len(dataset)):
        item = dataset[position]
        if isinstance(item, Mapping) and (names := sorted(item.keys() & LABEL_KEYS)):
            label = item[names[-1]]
        elif is_pair(item) and len(item) > 1:
            label = item[1]
        else:
            raise ValueError(
                "With y=None the Dataset must yield (row, label) pairs, or dicts with "
                '"labels". Pass the labels as y.'
            )
        labels.append(label.tolist() if hasattr(label, "tolist") else label)
    return labels


class _StoredArray(LazyRows):
    def __init__(self, array: Any) -> None:
        self._array, self.length, self.width = array, array.shape[0], math.prod(array.shape[1:])

    def read(self, where: Indices | slice) -> Rows:
        if isinstance(where, slice):
            return self._array[where]
        if not len(where):
            return self._array[:0]
        first, stop = int(where[0]), int(where[-1]) + 1
        if len(where) >= _DENSE * (stop - first):
            return self._array[first:stop][where - first]
        return getattr(self._array, "oindex", self._array)[where]


class _Items(LazyRows):
    """A Dataset. Of an item such as (input, label), the first part."""

    def __init__(self, dataset: Any) -> None:
        is_stream = is_instance(dataset, "torch.utils.data", "IterableDataset")
        if is_stream or not hasattr(dataset, "__len__"):
            raise ValueError(
                f"This {type(dataset).__name__} only streams, so it has no positions to read by. "
                "Pass a Dataset with __len__ and __getitem__, or write its rows to a file."
            )
        self._dataset, self.length = dataset, len(dataset)

    @cached_property
    def width(self) -> int:  # type: ignore[override]
        row = self.read(slice(0, 0))
        parts = row.values() if isinstance(row, dict) else [row]
        return sum(math.prod(getattr(part, "shape", ())[1:]) for part in parts)

    def read(self, where: Indices | slice) -> Rows:
        dataset = self._dataset
        if type(dataset) is getattr(sys.modules.get("torch.utils.data"), "TensorDataset", None):
            return dataset.tensors[0][where]
        positions = range(where.start, where.stop) if isinstance(where, slice) else where.tolist()
        # No rows still have a shape, which only an item can tell.
        items = [dataset[position] for position in positions or range(min(1, len(self)))]
        inputs = [item[0] if is_pair(item) else item for item in items]
        return _stack(inputs, len(positions)) if inputs else []


def _column(name: Any, values: list[Any], count: int) -> Rows:
    has_several_labels = name in LABEL_KEYS and len(set(map(np.shape, values))) > 1
    return values[:count] if has_several_labels else _stack(values, count)


def _stack(inputs: list[Any], count: int) -> Rows:
    """Return the first `count` inputs as a tensor, an array, a list of texts or a dict of these."""
    first = inputs[0]
    if isinstance(first, Mapping):
        if are_tokens(first) and len({len(each[IDS]) for each in inputs}) > 1:
            rows = padded({key: [each[key] for each in inputs] for key in first})
            return {
                key: _column(key, part, count) if isinstance(part, list) else part
                for key, part in rows.items()
            }
        return {key: _column(key, [each[key] for each in inputs], count) for key in first}
    if isinstance(first, str | bytes):
        return inputs[:count]
    is_tensor = is_instance(first, "torch", "Tensor")
    arrays = inputs if is_tensor else [np.asarray(each) for each in inputs]
    shapes = {tuple(each.shape) for each in arrays}
    if len(shapes) > 1:
        raise ValueError(
            f"The Dataset's inputs must have one shape, not {sorted(shapes)[:3]}. "
            "Pad or resize them in its __getitem__."
        )
    return (sys.modules["torch"] if is_tensor else np).stack(arrays)[:count]


class _LazyFrame(LazyRows):
    """A polars query, such as a scan of Parquet files."""

    def __init__(self, frame: Any) -> None:
        self._frame, self.names = frame, frame.collect_schema().names()
        self.length = frame.select(sys.modules["polars"].len()).collect().item()
        self.width = len(self.names)
        # Both ends differ, since a sort breaks its ties by how many rows are asked for.
        first, later = self.read(slice(0, _PROBED_ROWS)), self.read(slice(1, 2 * _PROBED_ROWS))
        if not first[1:].equals(later[: _PROBED_ROWS - 1]):
            raise ValueError(
                "This LazyFrame gives other rows each time it is collected, so positions would be "
                "wrong. Set maintain_order on its unique, group_by, join or sort, or write it "
                "with sink_parquet and scan that."
            )

    def read(self, where: Indices | slice) -> Rows:
        if isinstance(where, slice):
            return self._frame.slice(where.start, where.stop - where.start).collect()
        if not len(where):
            return self.read(slice(0, 0))
        spans = where // max(1, _SPAN_VALUES // self.width)
        parts = [
            self.read(slice(int(some[0]), int(some[-1]) + 1))[some - some[0]]
            for some in np.split(where, np.flatnonzero(np.diff(spans)) + 1)
        ]
        return sys.modules["polars"].concat(parts)
