"""Uncertainty as disagreement between several predictions of each row."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from querykit._inputs.blocks import map_blocks
from querykit._inputs.types import Array, Scores
from querykit.measures._stages import mean_proba
from querykit.measures._uncertainty import as_proba, as_stack, block_size, check_proba, entropy

#: Gives each member's (n, C) probabilities in turn, and the same ones if it is called again.
Members: TypeAlias = Callable[[], Iterable[Array]]

DEFAULT_PASSES = 20
# Members that agree differ from their mean by rounding alone, and such rows must tie.
_ROUNDING = 1e-12
_KEPT_BYTES = 2**26


def vote_entropy(members: ArrayLike) -> Scores:
    """Return the entropy, in nats, of the share of the votes that each class gets.

    A member votes for its likeliest class.

    Parameters
    ----------
    members : array-like of shape (n_members, n_samples, n_classes)
        Class probabilities from each of at least two committee members, dropout passes or epochs.
        For a committee that is ``committee.vote_proba(X).swapaxes(0, 1)``.

    Examples
    --------
    >>> vote_entropy([[[0.9, 0.1], [0.6, 0.4]], [[0.6, 0.4], [0.4, 0.6]]]).round(3)
    array([0.   , 0.693])
    """
    return _map_members(streamed_vote_entropy, members)


def consensus_entropy(members: ArrayLike) -> Scores:
    """Return the entropy, in nats, of the members' mean probabilities.

    `members` is as for :func:`vote_entropy`.

    Examples
    --------
    >>> consensus_entropy([[[1.0, 0.0], [1.0, 0.0]], [[1.0, 0.0], [0.0, 1.0]]]).round(3)
    array([0.   , 0.693])
    """
    return _map_members(streamed_consensus_entropy, members)


def max_disagreement(members: ArrayLike) -> Scores:
    """Return the largest Kullback-Leibler divergence, in nats, of a member from the members' mean.

    `members` is as for :func:`vote_entropy`.

    Examples
    --------
    >>> max_disagreement([[[0.5, 0.5], [1.0, 0.0]], [[0.5, 0.5], [0.5, 0.5]]]).round(3)
    array([0.   , 0.288])
    """
    return _map_members(streamed_max_disagreement, members)


def bald(members: ArrayLike) -> Scores:
    """Return the entropy of the members' mean, less the mean of their entropies, in nats.

    This is what a row's label would tell about which member is right. It is 0 where the members
    agree, however unsure they are. `members` is as for :func:`vote_entropy`.

    Examples
    --------
    >>> bald([[[0.5, 0.5], [1.0, 0.0]], [[0.5, 0.5], [0.0, 1.0]]]).round(3)
    array([0.   , 0.693])
    """
    return _map_members(streamed_bald, members)


def streamed_vote_entropy(members: Members) -> Scores:
    """Return :func:`vote_entropy`, holding one member at a time."""
    checked = map(check_proba, _at_least_two(members()))
    shares = mean_proba(np.arange(p.shape[1]) == p.argmax(axis=1)[:, None] for p in checked)
    # Sorted, so that equal splits tie whichever classes they are between.
    return entropy(np.sort(shares, axis=1))


def streamed_consensus_entropy(members: Members) -> Scores:
    """Return :func:`consensus_entropy`, holding one member at a time."""
    return entropy(mean_proba(_at_least_two(members())))


def streamed_bald(members: Members) -> Scores:
    """Return :func:`bald`, holding one member at a time."""
    total: Array | float = 0.0
    entropies: Array | float = 0.0
    count = 0
    for proba in _at_least_two(members()):
        entropies += entropy(proba)
        total += proba
        count += 1
    return _without_rounding(entropy(total / count) - entropies / count)


def streamed_max_disagreement(members: Members) -> Scores:
    """Return :func:`max_disagreement`. Members too large to hold are asked a second time."""
    total: Array | float = 0.0
    kept: list[Array] = []
    count = 0
    for proba in _at_least_two(members()):
        total += check_proba(proba)
        count += 1
        if count * proba.nbytes <= _KEPT_BYTES:
            kept.append(proba)
    log_mean = np.log(np.maximum(total / count, np.finfo(np.float64).tiny))
    largest = np.zeros(len(log_mean))
    for proba in kept if len(kept) == count else _at_least_two(members()):
        np.maximum(largest, -entropy(proba) - (proba * log_mean).sum(axis=1), out=largest)
    return _without_rounding(largest)


def _at_least_two(members: Iterable[Array]) -> Iterator[Array]:
    count = 0
    for proba in members:
        # The scores are small differences of entropies, which single precision would drown.
        yield as_proba(proba).astype(np.float64, copy=False)
        count += 1
    if count < 2:
        raise ValueError(f"Disagreement needs at least two members, not {count}. Add members.")


def _without_rounding(scores: Array) -> Scores:
    return np.where(scores > _ROUNDING, scores, 0.0)


def _map_members(function: Callable[[Members], Scores], members: ArrayLike) -> Scores:
    array = as_stack(members, "members", "member")
    _, n, n_classes = array.shape
    return map_blocks(lambda block: function(lambda: array[:, block]), n, block_size(n_classes))
