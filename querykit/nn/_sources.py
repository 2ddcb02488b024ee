"""Fetch batches by position, from memory or a torch Dataset, with a fixed share labelled."""

import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset, Subset

from querykit._inputs.lazy import labels_in
from querykit._inputs.rows import n_rows, take
from querykit._inputs.types import Array, Indices, Rows
from querykit.nn._batches import as_batch, is_numeric


class DatasetRows(Dataset[tuple[Any, int]]):
    """A Dataset of rows, or of tuples that begin with one, as the pairs that skorch expects."""

    def __init__(self, dataset: Any, dtype: torch.dtype) -> None:
        self._dataset, self._dtype, self._length = dataset, dtype, n_rows(dataset)

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, position: int) -> tuple[Any, int]:
        item = self._dataset[int(position)]
        row = item[0] if isinstance(item, tuple | list) else item
        if isinstance(row, np.ndarray):
            row = torch.tensor(np.ascontiguousarray(row))
        if isinstance(row, torch.Tensor) and row.is_floating_point():
            row = row.to(self._dtype)
        return row, 0

    def labels(self) -> list[Any]:
        """Return the second entry of every item."""
        return labels_in(self._dataset)


class RowSource:
    """The rows of one fit. `settings` are those of a Dataset's ``DataLoader``."""

    def __init__(self, X: Rows, settings: dict[str, Any], dtype: torch.dtype | None = None) -> None:
        self.X, self._dtype = X, dtype
        self._settings = dict(settings)
        is_dataset = isinstance(X, DatasetRows)
        if isinstance(X, Mapping) or not (is_dataset or is_numeric(X)):
            kind = "a dict" if isinstance(X, Mapping) else "text or rows of different lengths"
            raise ValueError(
                f"A perturbation takes one tensor of numbers, and X holds {kind}. Pass an array, "
                "tensor, DataFrame, sparse matrix or Dataset."
            )
        fixed = {"batch_size", "sampler", "batch_sampler", "drop_last"} if is_dataset else settings
        unusable = set(fixed) & set(settings) - {"shuffle"}
        if not self._settings.pop("shuffle", True):
            unusable.add("shuffle")
        if unusable:
            raise ValueError(
                f"iterator_train__{min(unusable)} does not apply: the net shuffles and mixes its "
                "own batches. Shape them with batch_size, labeled_share and steps_per_epoch."
            )

    def __len__(self) -> int:
        return n_rows(self.X)

    def subset(self, positions: Indices) -> Rows:
        """Return some of the rows, in a form that a net can predict."""
        if isinstance(self.X, DatasetRows):
            return Subset(self.X, positions.tolist())
        return take(self.X, positions)

    def row(self, position: int) -> Any:
        """Return one row."""
        if isinstance(self.X, DatasetRows):
            return self.X[position][0]
        return next(self.batches([np.array([position])]))[0]

    def batches(self, positions: Iterable[Indices]) -> Iterator[torch.Tensor]:
        """Yield a copy of the rows at each array of positions."""
        X = self.X
        if isinstance(X, DatasetRows):
            sampler = [where.tolist() for where in positions]
            return (rows for rows, _ in DataLoader(X, batch_sampler=sampler, **self._settings))
        return (as_batch(X, where, self._dtype) for where in positions)


class MixedBatch(tuple[torch.Tensor, Array]):
    """To skorch's callbacks, the labelled rows and their labels. A step reads the attributes."""

    #: The labelled rows, then those drawn for their negative labels, then the unlabelled ones.
    rows: torch.Tensor
    positions: torch.Tensor
    sizes: tuple[int, int, int]


def _epochs(
    positions: Indices, size: int, n_steps: int, carries_over: bool, rng: np.random.Generator
) -> Iterator[Indices]:
    """Yield each epoch's positions, as (n_steps, size), from passes that each have a new order."""
    left, needed = positions[:0], n_steps * size
    while True:
        parts = [left if carries_over else left[:0]]
        while len(parts[0]) + (len(parts) - 1) * len(positions) < needed:
            parts.append(rng.permutation(positions))
        drawn, left = np.split(np.concatenate(parts), [needed])
        yield drawn.reshape(n_steps, size)


class MixedBatches:
    """An epoch's batches, drawn anew on each iteration. All have the same size.

    For a net that uses no unlabelled rows, the steps and the labelled rows stay the same.
    """

    def __init__(
        self, net: Any, source: RowSource, labels: Array, groups: list[Indices], seed: int
    ) -> None:
        labeled, negative, unlabeled = groups
        batch_size = net.batch_size
        if len(unlabeled):
            n_labeled = min(max(1, round(batch_size * net.labeled_share)), batch_size - 1)
            n_unlabeled = min(batch_size - n_labeled, len(unlabeled))
            one_pass = len(unlabeled) / n_unlabeled
        else:
            n_labeled, n_unlabeled = min(batch_size, len(labeled)), 0
            one_pass = len(labeled) / n_labeled
        # Such a row is seen as often as a labelled one, until they outnumber those.
        self.negative_per_labeled = min(1.0, len(negative) / len(labeled))
        n_negative = math.ceil(n_labeled * self.negative_per_labeled)
        self.sizes = (n_labeled, n_negative, n_unlabeled if net._uses_unlabeled else 0)
        self._source, self._labels = source, labels
        self._n_steps: int = net.steps_per_epoch or math.ceil(one_pass)
        # A generator each, so that one group's rows do not depend on another's.
        rngs = np.random.default_rng(seed).spawn(len(groups))
        self._streams = [
            _epochs(group, size, len(self), net.steps_per_epoch is not None, rng)
            for group, size, rng in zip(groups, self.sizes, rngs, strict=True)
        ]

    def __len__(self) -> int:
        return self._n_steps

    def __iter__(self) -> Iterator[MixedBatch]:
        drawn = [next(stream) for stream in self._streams]
        positions = np.hstack(drawn)
        parts: Any = self._source.batches(positions), torch.from_numpy(positions), drawn[0]
        for rows, where, labeled in zip(*parts, strict=True):
            batch = MixedBatch((rows[: len(labeled)], self._labels[labeled]))
            batch.rows, batch.positions, batch.sizes = rows, where, self.sizes
            yield batch
