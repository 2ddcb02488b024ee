"""Turn users' rows into the batches that a module expects."""

import math
import operator
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from scipy import sparse
from skorch.dataset import Dataset
from torch.utils.data import DataLoader, Subset

from querykit._inputs.blocks import blocks
from querykit._inputs.rows import n_rows, take, to_numpy
from querykit._inputs.types import Array, Indices, Rows
from querykit.nn._modules import float_dtype, n_bytes
from querykit.nn._transformers import token_counts, trimmed

#: The bytes of rows that stay on a device between the passes of a replay.
_MOST_ON_DEVICE = 2**29
_SORTED_BATCHES = 8


def as_input(X: Rows, dtype: torch.dtype, *, keep_container: bool = False) -> Rows:
    """Return an array, CSR matrix, tensor or dict of them, with floats in the module's `dtype`.

    Integers stay as they are: they may be tokens or pixels. `keep_container` leaves lists and
    DataFrames to a dataset class of the user's own.
    """
    if isinstance(X, Mapping):
        convert = partial(as_input, dtype=dtype, keep_container=keep_container)
        return {key: convert(part) for key, part in X.items()}
    if isinstance(X, torch.Tensor):
        return X.detach().to(dtype) if X.is_floating_point() else X
    if isinstance(X, torch.utils.data.Dataset):
        return X
    if sparse.issparse(X):
        # Rows of counts are features, never tokens. skorch can only index the matrix classes.
        return sparse.csr_matrix(X, dtype=np.float64 if dtype == torch.float64 else np.float32)
    if keep_container and not isinstance(X, np.ndarray):
        return X
    array = to_numpy(X)
    if array.dtype == object and getattr(X, "ndim", 1) == 2:
        # A table that mixes booleans or nullable columns with floats.
        array = array.astype(np.float64)
    if array.dtype.kind == "f":
        if dtype == torch.bfloat16:
            return torch.tensor(array, dtype=dtype)
        return array.astype(torch.empty(0, dtype=dtype).numpy().dtype, copy=False)
    return array if array.dtype.kind in "biu" else X


def is_numeric(X: Rows) -> bool:
    """Tell whether the rows can become tensors as they are."""
    if isinstance(X, Mapping):
        return all(map(is_numeric, X.values()))
    if isinstance(X, np.ndarray):
        return X.dtype.kind in "biuf"
    return isinstance(X, torch.Tensor) or sparse.issparse(X)


def as_batch(X: Rows, where: Indices | slice, dtype: torch.dtype | None) -> Any:
    """Return a copy of some rows as tensors: a module may work on its input in place."""
    if isinstance(X, Mapping):
        return {key: as_batch(part, where, dtype) for key, part in X.items()}
    rows = take(X, where)
    if isinstance(rows, torch.Tensor):
        return rows.clone(memory_format=torch.contiguous_format)
    if sparse.issparse(rows):
        # scipy has no half precision, so `as_input` could not do this.
        return torch.from_numpy(rows.toarray()).to(dtype=dtype)
    return torch.from_numpy(np.array(rows, order="C"))


def model_batch(X: Rows, where: Indices | slice, dtype: torch.dtype, lengths: Array | None) -> Any:
    """Do :func:`as_batch`. Tokens, which have `lengths`, lose the padding that none needs."""
    batch = as_batch(X, where, dtype)
    return batch if lengths is None else trimmed(batch, int(lengths[where].max()))


def _collate(
    dataset: Dataset, dtype: torch.dtype, lengths: Array | None, positions: list[int]
) -> list[Any]:
    """Index once per batch, where skorch indexes once per row."""
    where = np.array(positions)
    return [model_batch(dataset.X, where, dtype, lengths), as_batch(dataset.y, where, dtype)]


@dataclass
class _ByLength:
    """Draws batches of texts of like length, which need less than half the padding."""

    lengths: Array
    size: int

    def __len__(self) -> int:
        return math.ceil(len(self.lengths) / self.size)

    def __iter__(self) -> Iterator[list[int]]:
        order, lengths = torch.randperm(len(self.lengths)), torch.from_numpy(self.lengths)
        groups = torch.split(order, _SORTED_BATCHES * self.size)
        order = torch.cat([rows[lengths[rows].argsort(stable=True)] for rows in groups])
        batches = torch.split(order, self.size)
        return (batches[at].tolist() for at in torch.randperm(len(batches)).tolist())


@dataclass(eq=False)
class TrainingLoader:
    """Stands in for ``iterator_train``: faster, and with a size that leaves no unusable batch."""

    iterator: Any
    module: torch.nn.Module
    #: Whether it may choose which texts share a batch.
    groups_by_length: bool
    needs_two_rows: bool = False

    def __reduce__(self) -> tuple[Any, ...]:
        # Unpickles as the user's own iterator.
        return operator.getitem, ([self.iterator], 0)

    def __call__(self, dataset: Any, *, batch_size: Any, **settings: Any) -> Any:
        n = len(dataset)
        if self.needs_two_rows and n == 1:
            raise ValueError("BatchNorm cannot train on one row. Teach at least two at a time.")
        if batch_size and settings.get("drop_last"):
            batch_size = min(batch_size, n)
        elif batch_size and self.needs_two_rows:
            while n % batch_size == 1 and batch_size < n:
                batch_size += 1
        whole: Any = dataset.dataset if type(dataset) is Subset else dataset
        is_plain = whole.__class__ is Dataset and is_numeric(whole.X)
        if self.iterator is DataLoader and "collate_fn" not in settings and is_plain:
            lengths = token_counts(self.module, whole.X)
            settings["collate_fn"] = partial(_collate, whole, float_dtype(self.module), lengths)
            dataset = range(n) if whole is dataset else dataset.indices
            is_free = self.groups_by_length and settings.keys() == {"collate_fn", "shuffle"}
            if lengths is not None and is_free and settings["shuffle"]:
                batches = _ByLength(lengths[np.asarray(dataset)], batch_size)
                return DataLoader(dataset, batch_sampler=batches, collate_fn=settings["collate_fn"])
        return self.iterator(dataset, batch_size=batch_size, **settings)


class Batches:
    """The batches of numeric rows, to be passed through a module any number of times.

    On the CPU they are copies until one pass has shown that the module does not write to its
    input. To another device they go once, if they are to be `kept`, and are copied there.
    """

    def __init__(
        self, X: Rows, size: int, module: torch.nn.Module, device: torch.device, kept: bool
    ) -> None:
        self._X, self._dtype, self._device = X, float_dtype(module), device
        self._size = size if size > 0 else n_rows(X)
        self._room = _MOST_ON_DEVICE if kept and device.type != "cpu" else 0
        self._shared: tuple[torch.Tensor, ...] = ()
        self._moved: list[Any] = []
        self._lengths = token_counts(module, X) if n_rows(X) else None
        #: The order of the rows in the batches, if it is not their own.
        self.order = None if self._lengths is None else np.argsort(-self._lengths, kind="stable")

    def __iter__(self) -> Iterator[Any]:
        if self._device.type != "cpu":
            return self._on_device()
        if self._shared:
            return iter(self._shared)
        return self._copies() if isinstance(self._X, np.ndarray) else self._fresh(0)

    def _fresh(self, first: int) -> Iterator[Any]:
        for block in blocks(n_rows(self._X), self._size)[first:]:
            where = block if self.order is None else self.order[block]
            batch = model_batch(self._X, where, self._dtype, self._lengths)
            yield _each(lambda part: part.to(self._device), batch)

    def _copies(self) -> Iterator[Any]:
        X = self._X
        can_share = X.flags.writeable and X.flags.c_contiguous
        for block in blocks(n_rows(X), self._size):
            yield (batch := as_batch(X, block, self._dtype))
            can_share = can_share and np.array_equal(batch.numpy(), X[block])
        if can_share:
            self._shared = torch.split(torch.from_numpy(X), self._size)

    def _on_device(self) -> Iterator[Any]:
        yield from (_each(torch.clone, batch) for batch in self._moved)
        for batch in self._fresh(len(self._moved)):
            self._room -= n_bytes(batch if isinstance(batch, dict) else {"": batch})
            if self._room > 0:
                self._moved.append(_each(torch.clone, batch))
            yield batch


def _each(function: Callable[[torch.Tensor], torch.Tensor], batch: Any) -> Any:
    if isinstance(batch, dict):
        return {name: _each(function, part) for name, part in batch.items()}
    return function(batch)
