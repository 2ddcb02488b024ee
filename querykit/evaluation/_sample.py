"""What an audit's answers say about all rows. An `Audit` and a campaign both build on this."""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from querykit._inputs.types import Array, Indices
from querykit.evaluation._estimate import (
    ErrorEstimate,
    Estimate,
    combined,
    count_hits,
    largest_error,
    share_of,
    sum_amounts,
)

#: Few and fixed, since each that is tried is one more chance to pass by luck.
THRESHOLDS = (0.0, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
_LONG_END = 10


class ClassScores(NamedTuple):
    """How well one class is labelled.

    Attributes
    ----------
    precision : Estimate
        The share of the rows with this label that belong to the class.
    recall : Estimate
        The share of the class's rows that have this label.
    f1 : Estimate
        The harmonic mean of the two.
    share : Estimate
        The share of the pool that belongs to the class.
    n_audited : int
        How many audited rows belong to it.
    """

    precision: Estimate
    recall: Estimate
    f1: Estimate
    share: Estimate
    n_audited: int


def gaps_in(batches: Iterable[Sequence[int]], answered: set[int]) -> set[int]:
    """Return the rows that were passed over: those without an answer before the last that has one.

    To stop early biases nothing, since any first part of a batch is a fair sample. So the end of a
    batch may stay open while later ones are answered, unless it is short enough to be hard rows.
    """
    gaps, short_ends = set[int](), set[int]()
    for rows in batches:
        end = max((place + 1 for place, row in enumerate(rows) if row in answered), default=0)
        if end:
            gaps |= {*rows[:end], *short_ends}
        if len(rows) - end < _LONG_END:
            short_ends.update(rows[end:])
    return gaps - answered


@dataclass
class AuditSample:
    """The audited rows of a pool. *The rest* are the rows of the strata that are not among them."""

    #: Each row's stratum, or -1 for a row that the audit is not about.
    strata: Indices
    rows: Indices
    #: Drawn rows that were passed over. The intervals allow for the best and the worst answers.
    gaps: Indices

    def __post_init__(self) -> None:
        self.is_rest = self.strata >= 0
        self.is_rest[self.rows] = False
        self._n_strata = int(self.strata.max()) + 1
        self._rest = self._tally(self.is_rest)

    def count(self, hits: Array, group: Array | None = None) -> Estimate:
        """Estimate how many of the rest, or of its `group`, are like the audited `hits`."""
        if group is None:
            return self._count(self._rest, hits, None, 0.025)
        return self._count(self._tally(self.is_rest & group), hits, group, 0.025)

    def accuracy(self, is_right: Array) -> Estimate:
        """Return the share of right predictions among the audited rows and the rest."""
        return share_of(self.count(is_right), is_right.sum(), len(self.rows) + self._rest.sum())

    def mean_error(
        self, truth: Array, predicted: Array, power: int, total: int, *, with_audited: bool = False
    ) -> ErrorEstimate:
        """Return the MAE (`power` 1) or RMSE (2) of `total` rows, of which the rest have errors.

        The values are the audited rows', with a column for each output. Their own errors count
        only `with_audited`.
        """
        if not total:
            return ErrorEstimate(math.nan, 0.0, math.inf)
        span = float(np.ptp(np.r_[truth, predicted], axis=0).max()) if len(truth) else 0.0
        # In this unit no square overflows.
        unit = span or 1.0
        amounts = np.mean((np.abs(truth - predicted) / unit) ** power, axis=1)
        largest = largest_error(amounts ** (1 / power), span / unit) ** power

        def given(rows: Indices, amounts: Array) -> Estimate:
            return sum_amounts(self._rest, self.strata[rows], amounts, largest)[0]

        # The sum is open at the top already if the largest error is unknown.
        found = self._with_gaps(given, amounts, 0, largest if largest < math.inf else 0)
        mean = share_of(found, with_audited * amounts.sum(), total)
        return ErrorEstimate(*(unit * each ** (1 / power) for each in vars(mean).values()))

    def micro_f1(self, counts: Array, n_right: int = 0, n_wrong: int = 0) -> Estimate:
        """Return micro-F1 over the rest and other rows, which have `n_right` and `n_wrong` labels.

        `counts` has two columns for the audited rows: the labels that the model gives rightly,
        and those that it misses or gives wrongly.
        """
        # A row that gets another label than its own has two wrong ones.
        most_right, most_wrong = np.maximum(counts.max(axis=0, initial=0), [1, 2]).tolist()

        def f1(right: float, wrong: float) -> float:
            right, wrong = 2 * (right + n_right), wrong + n_wrong
            return right / (right + wrong) if right else 0.0

        def given(rows: Indices, counts: Array) -> Estimate:
            right, a = sum_amounts(self._rest, self.strata[rows], counts[:, 0], most_right)
            wrong, b = sum_amounts(self._rest, self.strata[rows], counts[:, 1], most_wrong)
            if not right.value + wrong.value + n_right + n_wrong > 0:
                return Estimate(math.nan, 0.0, 1.0)
            if self._rest[self._tally(rows) == 0].any():
                # Rows that nothing stands for may lack right labels and have wrong ones at once.
                value = f1(right.value, wrong.value)
                return Estimate(value, f1(right.low, wrong.high), f1(right.high, wrong.low))
            correlation = -float(a @ b) / (math.hypot(*a) * math.hypot(*b) or 1)
            return combined(f1, right, wrong, min(max(correlation, -1), 1))

        return self._with_gaps(given, counts, [0, most_wrong], [most_right, 0])

    def per_class(
        self, predicted: Indices, truth: Indices, known: Array
    ) -> tuple[list[ClassScores], Estimate]:
        """Return each class's scores, and macro-F1. Classes are given by their numbers.

        `predicted` is for the whole pool, and `truth` for the audited rows. `known` counts the
        rows outside the rest by their true and their predicted class.
        """
        scores, total = [], known.sum() + self._rest.sum()
        for code in range(len(known)):
            n_hit = known[code, code]
            wrong = known[code].sum() - n_hit, known[:, code].sum() - n_hit
            scores.append(self.one_class(predicted == code, truth == code, total, n_hit, *wrong))
        return scores, _mean([each.f1 for each in scores])

    def one_class(
        self,
        has_label: Array,
        belongs: Array,
        total: int,
        n_hit: int,
        n_missed: int = 0,
        n_false: int = 0,
    ) -> ClassScores:
        """Return a class's scores among `total` rows. The last three count those outside the rest.

        `has_label` marks rows of the pool, and `belongs` audited rows.
        """
        n_given = n_hit + n_false + int(np.sum(has_label & self.is_rest))
        found = share_of(self.count(belongs, has_label), n_hit, 1)
        missed = share_of(self.count(belongs, ~has_label), n_missed, 1)
        scores = _class_scores(found, missed, n_given, total, int(belongs.sum()))
        if math.isnan(scores.share.value):
            # No audited row has the label, or none lacks it. The share needs no such split.
            return scores._replace(share=share_of(self.count(belongs), n_hit + n_missed, total))
        return scores

    def confusions(self, predicted: Indices, truth: Indices, n_classes: int) -> Array:
        """Estimate the rest's rows by their true and their predicted class."""
        table = np.zeros((n_classes, n_classes))
        weights = self._weights(self.rows)[self.strata[self.rows]]
        np.add.at(table, (truth, predicted[self.rows]), weights)
        sizes, sums = np.bincount(predicted[self.is_rest], minlength=n_classes), table.sum(axis=0)
        table *= np.divide(sizes, sums, out=np.zeros(n_classes), where=sums > 0)
        return table

    def min_confidence(self, confidence: Array, is_right: Array, precision: float) -> float | None:
        """Return the lowest confidence from which the rest is shown to be right so often.

        `confidence` need only be set for the audited rows and the gaps.
        """
        weights, is_sampled = self._weights(self.rows), self._tally(self.rows) > 0
        for threshold in THRESHOLDS:
            group = confidence >= threshold
            sizes = weights * self._tally(self.rows[group[self.rows]])
            # A stratum may have rows of the group although none of them was drawn.
            rest = np.where(is_sampled, np.maximum(sizes, self._rest > 0), self._rest)
            low = self._count(rest, is_right, group, 0.05).low
            if sizes.sum() and low >= precision * rest.sum():
                return threshold
        return None

    def rows_needed(self, is_right: Array, expected: Array, width: float, total: int) -> int:
        """Return the size of audit at which the interval of a share of `total` is about so wide.

        `expected` is each stratum's rate of errors before any answer.
        """
        n, sizes = self._tally(self.rows), self._tally(self.strata >= 0)
        rates = (self._tally(self.rows[~is_right]) + expected) / (n + 1)

        def width_at(turns: int) -> float:
            drawn = np.minimum(sizes, turns)
            weights = (sizes - drawn) / np.maximum(drawn, 1)
            found = count_hits(sizes - drawn, weights, drawn, drawn, drawn * rates)
            return (found.high - found.low) / total

        turns = bisect_left(range(sizes.max()), True, lo=1, key=lambda n: width_at(n) <= width)
        return int(np.minimum(sizes, turns).sum())

    def _tally(self, rows: Array) -> Array:
        return np.bincount(self.strata[rows], minlength=self._n_strata)

    def _weights(self, rows: Indices) -> Array:
        weights: Array = self._rest / np.maximum(self._tally(rows), 1)
        return weights

    def _count(self, rest: Array, hits: Array, group: Array | None, tail: float) -> Estimate:
        def given(rows: Indices, hits: Array) -> Estimate:
            inside = np.ones(len(rows), dtype=bool) if group is None else group[rows]
            n_drawn, n, n_hits = map(self._tally, (rows, rows[inside], rows[inside & hits]))
            return count_hits(rest, self._weights(rows), n_drawn, n, n_hits, tail)

        return self._with_gaps(given, hits, False, True)

    def _with_gaps(
        self, given: Callable[[Indices, Array], Estimate], answers: Array, lowest: Any, highest: Any
    ) -> Estimate:
        """Widen an estimate, as if all gaps had the answer that is `lowest` or `highest` for it."""
        found = given(self.rows, answers)
        if not len(self.gaps):
            return found
        low, high = (
            given(np.r_[self.rows, self.gaps], np.concatenate([answers, [each] * len(self.gaps)]))
            for each in (lowest, highest)
        )
        return Estimate(found.value, min(low.low, found.low), max(high.high, found.high))


def _class_scores(
    found: Estimate, missed: Estimate, n_given: int, total: int, n_audited: int
) -> ClassScores:
    def ratio(part: float, whole: float) -> float:
        return float(part / whole) if whole else 0.0

    recall = combined(lambda hit, miss: ratio(hit, hit + miss), found, missed)
    f1 = combined(lambda hit, miss: ratio(2 * hit, n_given + hit + miss), found, missed)
    if not found.value + missed.value:
        # No row of this class was met, so nothing says how many of them are found.
        recall = Estimate(math.nan, 0.0, 1.0)
        f1 = f1 if n_given else recall
    elif not n_audited and missed.high > missed.low:
        recall, f1 = replace(recall, value=math.nan), replace(f1, value=math.nan)
    share = combined(lambda hit, miss: ratio(hit + miss, total), found, missed)
    return ClassScores(share_of(found, 0, n_given), recall, f1, share, n_audited)


def _mean(scores: list[Estimate]) -> Estimate:
    values, lows, highs = np.array([list(vars(each).values()) for each in scores]).T
    value, low, high = float(values.mean()), float(lows.mean()), float(highs.mean())
    if math.isnan(value):
        return Estimate(value, low, high)
    # Each error lowers the scores of two classes, which doubles the variance.
    down, up = (math.hypot(*ends - values) * math.sqrt(2) / len(values) for ends in (lows, highs))
    return Estimate(value, max(value - down, low), min(value + up, high))
