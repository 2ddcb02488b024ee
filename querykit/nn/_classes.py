"""Match labels of any type to a module's fixed outputs."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np

from querykit._inputs.rows import to_numpy
from querykit._inputs.types import Array, Indices


@dataclass(frozen=True)
class Classes:
    """The labels that a net knows, and the output that stands for each."""

    labels: Array
    outputs: Indices

    @classmethod
    def in_order(cls, labels: Any) -> "Classes":
        """Give the first label the first output, and so on."""
        return cls(to_numpy(labels), np.arange(len(labels)))

    @property
    def is_identity(self) -> bool:
        return bool(self.labels.tolist() == self.outputs.tolist())

    def decode(self, outputs: Array) -> Array:
        """Return each output's label."""
        if self.is_identity:
            return outputs
        places = Classes(self.outputs, np.arange(len(self.outputs))).encode(outputs)
        return self.labels[places]

    def as_dict(self) -> dict[Any, int]:
        return dict(zip(self.labels.tolist(), self.outputs.tolist(), strict=True))

    def encode(self, y: Array) -> Array:
        """Return each label's output."""
        output_of = self.as_dict()
        try:
            return np.array([output_of[label] for label in y.tolist()], dtype=np.int64)
        except KeyError as error:
            raise ValueError(
                f"The label {error.args[0]!r} is not among the net's classes={list(output_of)}. "
                "Add it there, or mend the label."
            ) from None

    def columns_of(self, proba: Array) -> Array:
        """Return one column per label, given the probability of every output."""
        if np.array_equal(self.outputs, np.arange(proba.shape[1])):
            return proba
        if proba.min(initial=0) < 0:
            # Scaling could disguise logits as probabilities.
            return proba[:, self.outputs]
        known = proba[:, self.outputs] + np.finfo(proba.dtype).tiny
        scaled: Array = known / known.sum(axis=1, keepdims=True)
        return scaled


def could_be_outputs(labels: Array) -> bool:
    """Tell whether the labels are whole numbers from 0 up."""
    return labels.dtype.kind in "iuf" and bool(((labels >= 0) & (labels % 1 == 0)).all())


def assign_outputs(y: Array, known: Classes | None, n_outputs: Callable[[], int]) -> Classes:
    """Give each label an output. Those in `known` keep theirs.

    Labels that are all valid output numbers stand for themselves, as they do in skorch.
    """
    labels = np.unique(y if known is None else np.concatenate([known.labels, y]))
    output_of = {} if known is None else known.as_dict()
    if (
        could_be_outputs(labels)
        and all(label == output for label, output in output_of.items())
        and (labels[-1] < len(labels) or labels[-1] < n_outputs())
    ):
        return Classes(labels, labels.astype(np.intp))
    free = (output for output in count() if output not in output_of.values())
    outputs = [output_of[label] if label in output_of else next(free) for label in labels.tolist()]
    return Classes(labels, np.array(outputs))
