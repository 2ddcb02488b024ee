"""Paired comparisons of learning curves, in numbers and in sentences."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from querykit._inputs.types import Array

LEVEL = 0.05
#: Differences below this share of the scores are rounding.
_NOISE = 1e-12


class Difference(NamedTuple):
    """A mean paired difference, its confidence interval and the test's p-value."""

    gain: float
    low: float
    high: float
    p: float


def paired(ours: pd.Series, theirs: pd.Series) -> Difference:
    """Compare two arms on the seeds that both have finished, by a paired t-test."""
    gaps = (ours - theirs).dropna().to_numpy()
    if len(gaps) < 2:
        return Difference(gaps[0] if len(gaps) else np.nan, np.nan, np.nan, np.nan)
    noise = _NOISE * max(ours.abs().max(), theirs.abs().max())
    if np.abs(gaps).max() <= noise:
        return Difference(0.0, 0.0, 0.0, 1.0)
    if np.ptp(gaps) <= noise:
        # With no spread, a t-test would be certain after two seeds. The sign test is not.
        return Difference(gaps[0], np.nan, np.nan, stats.binomtest(len(gaps), len(gaps)).pvalue)
    test = stats.ttest_1samp(gaps, 0)
    low, high = test.confidence_interval(1 - LEVEL)
    return Difference(gaps.mean(), low, high, test.pvalue)


def holm(p_values: Array | list[float]) -> Array:
    """Correct p-values for their number. NaN stands for a test that could not be made."""
    corrected = np.array(p_values, dtype=float)
    order = np.argsort(corrected)[: np.isfinite(corrected).sum()]
    scaled = corrected[order] * np.arange(len(order), 0, -1)
    corrected[order] = np.minimum(1, np.maximum.accumulate(scaled))
    return corrected


def budget_to_reach(curve: pd.Series, target: float) -> float:
    """Return where a curve first reaches `target`, by linear interpolation, or NaN."""
    x, y = curve.index.to_numpy(float), curve.to_numpy()
    reached = np.flatnonzero(y >= target - _NOISE * abs(target))
    if not len(reached):
        return np.nan
    pair = slice(max(reached[0] - 1, 0), reached[0] + 1)
    return float(np.interp(target, y[pair], x[pair]))


@dataclass(frozen=True)
class Comparison:
    """The finished runs on one data set."""

    table: pd.DataFrame
    #: The column that holds the budget.
    axis: str
    baseline: str
    #: -1 if the score is an error. Gains are times this, so that a positive one is always better.
    sign: int = 1

    @property
    def decimals(self) -> int:
        """How many decimals to show. An error is in the target's unit, which may be any."""
        typical = self.table["score"].abs().median()
        return 4 if self.sign > 0 or not typical else max(0, 3 - math.floor(math.log10(typical)))

    def curves(self, strategy: str) -> pd.DataFrame:
        """Return the scores, with a row per seed and a column per budget."""
        rows = self.table[self.table["strategy"] == strategy]
        return rows.pivot(index="seed", columns=self.axis, values="score")

    def areas(self) -> pd.DataFrame:
        """Return the mean height of each curve, with a row per seed and a column per strategy."""
        areas = {}
        for name in self.table["strategy"].unique():
            curves = self.curves(name)
            x, y = curves.columns.to_numpy(float), curves.to_numpy()
            heights = np.trapezoid(y, x) / np.ptp(x) if len(x) > 1 else y[:, 0]
            areas[name] = pd.Series(heights, curves.index)
        return pd.DataFrame(areas)

    def mean_gains(self) -> pd.Series:
        """Return what strategies are ranked by: their gains, so that no lost seed favours one."""
        areas = self.areas()
        return self.sign * areas.sub(areas.get(self.baseline, 0), axis="index").mean()

    def summary(self) -> pd.DataFrame:
        """Return a row per strategy, best first."""
        areas, base_curves = self.areas(), self.curves(self.baseline)
        base = areas.get(self.baseline, pd.Series(dtype=float))
        rows = []
        for name in areas:
            curves = self.curves(name)
            gains = paired(self.sign * areas[name], self.sign * base)
            difference = [np.nan] * 4 if name == self.baseline else gains
            shared, needed = curves.index.intersection(base_curves.index), np.nan
            if len(shared):
                target = base_curves.loc[shared].mean().iloc[-1]
                needed = budget_to_reach(self.sign * curves.loc[shared].mean(), self.sign * target)
            final = curves.iloc[:, -1].mean()
            rows.append((name, len(curves), areas[name].mean(), *difference, final, needed))
        columns = ["strategy", "seeds", "area", *Difference._fields, "final", "to_match"]
        summary = pd.DataFrame(rows, columns=columns)
        summary["p"] = holm(summary["p"].to_numpy())
        order = np.argsort(-self.mean_gains().to_numpy(), kind="stable")
        return summary.iloc[order].reset_index(drop=True)

    def wins(self) -> list[tuple[str, str]]:
        """Return each (winner, loser) that stands after a correction over all pairs."""
        areas = self.sign * self.areas()
        pairs = list(combinations(areas, 2))
        differences = [paired(areas[first], areas[second]) for first, second in pairs]
        p_values = holm([difference.p for difference in differences])
        return [
            (first, second) if difference.gain > 0 else (second, first)
            for (first, second), difference, p in zip(pairs, differences, p_values, strict=True)
            if p < LEVEL
        ]


def listed(names: Iterable[str]) -> str:
    """Join names as a sentence does."""
    *first, last = names
    return f"{', '.join(first)} and {last}" if first else last


def verdict(comparison: Comparison, metric: str) -> str:
    """Return who wins, who loses, and what the seeds cannot tell."""
    summary, baseline = comparison.summary(), comparison.baseline
    others = summary[summary["strategy"] != baseline]
    if len(others) == len(summary):
        return f"{baseline} has no finished run, so there is nothing to compare with."
    if others.empty:
        return f"Only {baseline} has results, so there is nothing to compare."
    is_clear = others["p"] < LEVEL
    winners, losers = (others[is_clear & (sign * others["gain"] > 0)] for sign in (1, -1))
    said = [*_about_winners(comparison, list(winners.itertuples()), metric)] if len(winners) else []
    if len(losers):
        said.append(f"{listed(losers['strategy'])} lose{'s' * (len(losers) == 1)} to {baseline}.")
    if len(unclear := others[~is_clear]["strategy"]):
        n_seeds = comparison.areas().dropna(subset=[baseline])[unclear].count().max()
        seeds = {0: "Unpaired runs", 1: "One seed"}.get(n_seeds, f"These {n_seeds} seeds")
        said.append(f"{seeds} cannot tell {listed(unclear)} from {baseline}.")
    return " ".join(said)


def _two_digits(value: float) -> str:
    """Round to two digits. An error in a large unit is then 1,200, not 1.2e+03."""
    text = f"{value:.2g}"
    return f"{float(text):,.0f}" if "e+" in text else text


def _about_winners(comparison: Comparison, winners: list[Any], metric: str) -> Iterator[str]:
    best, *rest = winners
    baseline, wins = comparison.baseline, comparison.wins()
    rivals = [each.strategy for each in rest if (best.strategy, each.strategy) not in wins]
    gain, low, high = map(_two_digits, (best.gain, best.low, best.high))
    interval = "" if np.isnan(best.low) else f" (95% interval {low} to {high})"
    side, score = ("above", "score") if comparison.sign > 0 else ("below", "error")
    budgets = comparison.curves(baseline).columns
    is_above_all = sum(first == best.strategy for first, _ in wins) == len(comparison.areas().T) - 1
    yield (
        f"{best.strategy} {'wins' if is_above_all else f'beats {baseline}'}: its {metric} is "
        f"{gain} {side} {baseline}'s{' over the curve' * (len(budgets) > 1)}{interval}."
    )
    # A baseline that levels off has its final score before its last budget.
    needed = comparison.summary().set_index("strategy").loc[baseline, "to_match"]
    if best.to_match < needed:
        unit = "bits" if comparison.axis == "bits" else "labels"
        yield (
            f"With {best.to_match:,.0f} {unit} it reaches the {score} that {baseline} has with "
            f"{needed:,.0f}."
        )
    if rest:
        names = listed(each.strategy for each in rest)
        yield f"{names} also beat{'s' * (len(rest) == 1)} {baseline}."
    if rivals:
        yield f"The seeds cannot tell {best.strategy} from {listed(rivals)}."
