"""Rows of tokens: a dict with ``input_ids``, as a tokeniser of ``transformers`` returns it."""

import sys
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from querykit._inputs.types import Rows

IDS, MASK = "input_ids", "attention_mask"


def are_tokens(X: Rows) -> bool:
    """Tell a dict of tokens, be it one row or many."""
    return isinstance(X, Mapping) and IDS in X


def width_of(X: Rows) -> int | None:
    """Return the length that all rows of tokens have, or None if they differ."""
    ids = X[IDS]
    if getattr(ids, "ndim", 1) > 1:
        return int(ids.shape[1])
    lengths = set(map(len, ids))
    return None if len(lengths) > 1 else max(lengths, default=0)


def padded(X: Rows, width: int = 0) -> dict[str, Any]:
    """Return rows of tokens with one length, of at least `width`. The mask hides what is added."""
    if (own := width_of(X)) is not None and own >= width:
        return dict(X)
    lengths = list(map(len, X[IDS]))
    width = max([width, *lengths])
    return {
        name: _filled(part, width) if _follows(part, lengths) else part
        for name, part in with_mask(X).items()
    }


def with_mask(X: Rows) -> dict[str, Any]:
    """Return rows of tokens with their mask, or else with one that hides nothing."""
    if MASK in X:
        return dict(X)
    ids = X[IDS]
    return {**X, MASK: _ones(ids) if getattr(ids, "ndim", 1) > 1 else list(map(_ones, ids))}


def _ones(ids: Any) -> Any:
    return ids.new_ones(ids.shape) if _is_tensor(ids) else np.ones(np.shape(ids), np.int64)


def _is_tensor(row: Any) -> bool:
    return hasattr(row, "new_zeros")


def _follows(part: Any, lengths: list[int]) -> bool:
    """Tell an entry that has a value for each token, from one such as a label or a text."""
    return all(
        not isinstance(row, str) and np.ndim(row) > 0 and len(row) == length
        for row, length in zip(part, lengths, strict=True)
    )


def _filled(rows: Sequence[Any], width: int) -> Any:
    first: Any = rows[0] if _is_tensor(rows[0]) else np.asarray(max(rows, key=len))
    shape = (len(rows), width, *first.shape[1:])
    table = first.new_zeros(shape) if _is_tensor(first) else np.zeros(shape, first.dtype)
    for place, row in enumerate(rows):
        table[place, : len(row)] = sys.modules["torch"].as_tensor(row) if _is_tensor(first) else row
    return table
