"""An estimate with its interval, and how a stratified sample gives one."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.special import betaincinv, gammaincinv

from querykit._inputs.types import Array, Indices

#: How many of the largest errors show how heavy the tail is.
_TAIL_ROWS = 10


@dataclass(frozen=True)
class Estimate:
    """A figure with its 95% interval.

    Attributes
    ----------
    value : float
        The best guess, or NaN if no audited row says anything about it.
    low, high : float
        The ends of the interval.
    """

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        if math.isnan(self.value):
            return "unknown"
        if self.low == self.high:
            return f"{self.value:.1%}"
        # Outwards, so that 99.96% does not read as certainty.
        low, high = math.floor(self.low * 1000 + 1e-9), math.ceil(self.high * 1000 - 1e-9)
        return f"{self.value:.1%} ({low / 1000:.1%} to {high / 1000:.1%})"


class ErrorEstimate(Estimate):
    """An estimate in the unit of the target, which is not written as a percentage."""

    def __str__(self) -> str:
        if math.isnan(self.value):
            return "unknown"
        if self.low == self.high:
            return three_digits(self.value)
        high = "any size" if math.isinf(self.high) else three_digits(self.high)
        return f"{three_digits(self.value)} ({three_digits(self.low)} to {high})"


def three_digits(number: float) -> str:
    """Write three digits, or all that come before the point."""
    return f"{number:.0f}" if 99.95 <= abs(number) < 1e15 or not number else f"{number:#.3g}"


def share_of(count: Estimate, known: float, total: float) -> Estimate:
    """Return the share of `total` that the estimated and the `known` rows make up."""
    if not total:
        return Estimate(math.nan, 0.0, 1.0)
    return Estimate(*(float((known + each) / total) for each in vars(count).values()))


def combined(
    function: Callable[[float, float], float], a: Estimate, b: Estimate, correlation: float = 0
) -> Estimate:
    """Return a monotone function of two estimates, by adding squared deviations.

    `correlation` is that of their effects on the function.
    """
    corners = [function(*ends) for ends in product((a.low, a.high), (b.low, b.high))]
    if math.isnan(a.value + b.value):
        return Estimate(math.nan, min(corners), max(corners))
    value = function(a.value, b.value)
    moved = np.array(
        [
            [function(a.low, b.value), function(a.high, b.value)],
            [function(a.value, b.low), function(a.value, b.high)],
        ]
    )
    down, up = (
        math.hypot(x + correlation * y, math.sqrt(1 - correlation**2) * y)
        for x, y in (moved.min(axis=1) - value, moved.max(axis=1) - value)
    )
    return Estimate(value, max(value - down, min(corners)), min(value + up, max(corners)))


def count_hits(
    rest: Array, weights: Array, n_drawn: Array, n: Array, hits: Array, tail: float = 0.025
) -> Estimate:
    """Estimate how many unaudited rows of a group have some property.

    The arrays have an entry for each stratum: the group's unaudited rows, the unaudited rows that
    one audited row stands for, the audited rows, those of them in the group, and those of these
    that have the property. Each end of the interval is passed with the probability `tail`.
    """
    is_sampled = n_drawn > 0
    total, size = float(rest.sum()), float(weights @ n)
    covered = float(rest[is_sampled].sum())
    if not (covered and size):
        return Estimate(math.nan if total else 0.0, 0.0, total)
    share = float(weights @ hits) / size
    # Drawn towards the overall share, since a stratum without a hit is not known to have none.
    own = (hits + share) / (n + 1)
    spread = own * (1 - own) + (1 - n / np.maximum(n_drawn, 1)) * (own - share) ** 2
    variance = float(weights * (weights + 1) @ (n * spread))
    heaviest = float(weights[rest > 0].max())

    def upper(share: float) -> float:
        # As Clopper and Pearson do, count one more hit. It could come from the sparsest stratum.
        mean = (share * size + heaviest) / (size + heaviest)
        if mean > 1 - 1e-12:
            return 1.0
        squares = variance + heaviest * (heaviest + 1) * (1 - mean) ** 2
        n_effective = mean * (1 - mean) * (size + heaviest) ** 2 / squares
        return float(betaincinv(n_effective * mean, n_effective * (1 - mean), 1 - tail))

    low = math.floor(covered * min(share, 1 - upper(1 - share)))
    high = math.ceil(covered * max(share, upper(share))) + total - covered
    return Estimate(share * total, float(low), high)


def sum_amounts(
    rest: Array, strata: Indices, amounts: Array, largest: float
) -> tuple[Estimate, Array]:
    """Estimate the sum over the unaudited rows of an amount that is never negative.

    `rest` has each stratum's unaudited rows, and `strata` and `amounts` are the audited rows'. The
    interval is Fay and Feuer's (1997), whose upper end counts one more row with the `largest`
    amount. Also return deviations, whose squares add up to the variance.
    """
    n = np.bincount(strata, minlength=len(rest))
    weights, covered = rest / np.maximum(n, 1), float(rest[n > 0].sum())
    n_unsampled = float(rest.sum()) - covered
    if not covered:
        ends = (math.nan, 0.0, math.inf) if n_unsampled else (0.0, 0.0, 0.0)
        return Estimate(*ends), np.zeros(2 * len(amounts))
    total = float(weights[strata] @ amounts)
    means = np.bincount(strata, amounts, len(rest)) / np.maximum(n, 1)
    # Each stratum has one more row that varies as all do, since a few rows may agree by chance.
    factors = weights * (weights + 1)
    own = (amounts - means[strata]) * np.sqrt(factors[strata])
    shared = (amounts - amounts.mean()) * math.sqrt(factors[n > 0].sum() / len(amounts))
    deviations = np.r_[own, shared]

    def quantile(mean: float, deviation: float, share: float) -> float:
        if not 1e-9 * mean < deviation < math.inf:
            return mean
        shape = (mean / deviation) ** 2
        return mean * float(gammaincinv(shape, share)) / shape

    deviation, extra = math.hypot(*deviations), largest * float(weights[n > 0].max())
    high = quantile(total + extra, math.hypot(deviation, extra), 0.975)
    high += n_unsampled and n_unsampled * largest
    # An equal amount on every audited row does not show that none has less.
    fewest = total * 0.025 ** (1 / len(amounts))
    low = min(quantile(total, deviation, 0.025), fewest) if total else 0.0
    value = total * (1 + n_unsampled / covered)
    return Estimate(value, low, max(high, value)), deviations


def largest_error(errors: Array, span: float) -> float:
    """Guess how large an error that the audit has not met may be.

    The heavier the tail is by Hill's (1975) index, the further beyond the largest so far. If
    too few rows have an error to show that, it may be the `span` of the values.
    """
    top = np.sort(errors)[-_TAIL_ROWS - 1 :]
    if len(top) <= _TAIL_ROWS or not span:
        return math.inf
    if top[0] <= 1e-9 * span:
        return span
    return float(top[-1]) * math.exp(2 * min(float(np.log(top[1:] / top[0]).mean()), 1))
