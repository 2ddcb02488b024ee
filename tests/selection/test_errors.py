"""Choosing rows for a regressor, against literal versions that refit for every candidate."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import approx_fprime

from querykit.selection._errors import (
    ErrorReduction,
    MeanMatching,
    Smooth,
    is_linear,
    linear,
    log_loss,
)
from querykit.selection._features import Standardizer


def task(seed, n_outputs=1, is_plane=False, n=14, n_labels=12):
    rng = np.random.default_rng(seed)
    rows, labeled = rng.normal(size=(n, 3)), rng.normal(size=(n_labels, 3))
    slopes = rng.normal(size=(3, n_outputs))
    y = np.sin(labeled @ slopes) + 0.1 * rng.normal(size=(n_labels, n_outputs))
    predicted = rows @ slopes if is_plane else np.tanh(rows @ slopes)
    start = Smooth.of(rows, by_column=True)
    return ErrorReduction.of(start, rows, rng.uniform(0.5, 2, n), labeled, y, predicted)


def conditioned(process):
    kernel, rows, labeled = process.kernel, process.rows, process.labeled
    table = kernel(labeled, labeled) + process.noise * np.eye(len(labeled))
    between = kernel(labeled, rows)
    return kernel(rows, rows) - between.T @ np.linalg.solve(table, between)


def literal_error(errors, chosen):
    """Return the expected squared error once the model has the labels of the `chosen` rows."""
    own, n = conditioned(errors.model), len(errors.rows)
    bias = errors.kernel(errors.rows, errors.anchors) @ errors.dual - errors.predicted
    moments = conditioned(errors) + bias @ bias.T / bias.shape[1]
    ridge = errors.model.noise * np.eye(len(chosen))
    moves = own[:, chosen] @ np.linalg.inv(own[np.ix_(chosen, chosen)] + ridge)
    left = np.eye(n) - moves @ np.eye(n)[chosen]
    squared = np.diag(left @ moments @ left.T + errors.noise * moves @ moves.T)
    return np.average(squared, weights=errors.shares)


@settings(max_examples=12, deadline=None)
@given(st.integers(0, 10_000), st.integers(1, 3), st.booleans())
def test_each_pick_lowers_the_expected_error_most(seed, n_outputs, is_plane):
    errors = task(seed, n_outputs, is_plane)
    assert (errors.model.kernel is linear) == is_plane
    picks = errors.choose(6, errors.shares)[0].tolist()
    for number, pick in enumerate(picks):
        others = set(range(14)) - set(picks[:number])
        after = {row: literal_error(errors, [*picks[:number], row]) for row in others}
        assert after[pick] == pytest.approx(min(after.values()))
    first = [literal_error(errors, []) - literal_error(errors, [row]) for row in range(14)]
    assert errors.gains_at(errors.rows, errors.predicted) == pytest.approx(first, abs=1e-9)


@pytest.mark.parametrize("seed", range(3))
def test_each_pick_brings_the_means_nearest(seed):
    errors = task(seed)
    kernel, rows, labeled = errors.kernel, errors.rows, errors.labeled
    matching = MeanMatching(kernel, rows, errors.shares, labeled, 0.1)
    picks = matching.choose(6, errors.shares)[0].tolist()

    def distance(chosen):
        known = np.vstack([labeled, rows[chosen]])
        between = np.average(kernel(known, rows), axis=1, weights=errors.shares)
        return kernel(known, known).mean() - 2 * between.mean()

    for number, pick in enumerate(picks):
        others = set(range(14)) - set(picks[:number])
        assert pick == min(others, key=lambda row: distance([*picks[:number], row]))
    assert matching.gains(rows).argmax() == picks[0]


def test_copies_come_after_all_other_rows():
    errors = task(0)
    rows = np.vstack([errors.labeled[:2], np.repeat(errors.rows[:4], 3, axis=0)])
    twice = replace(errors, rows=rows, model=replace(errors.model, rows=rows))
    for chooser in twice, MeanMatching(errors.kernel, rows, errors.shares, errors.labeled, 0.1):
        picks, gains = chooser.choose(14, errors.shares)
        assert sorted((picks[:4] - 2) // 3) == [0, 1, 2, 3]
        assert sorted(picks) == list(range(14))
        assert not gains[4:].any()


def test_the_gradient_is_that_of_the_loss():
    rng = np.random.default_rng(0)
    rows, y, logs = rng.normal(size=(3, 9)), rng.normal(size=(9, 2)), rng.normal(size=5)
    gaps = np.square(rows[:, :, None] - rows[:, None]).reshape(3, -1)
    slopes = approx_fprime(logs, lambda at: log_loss(at, gaps, y)[0], 1e-7)
    assert log_loss(logs, gaps, y)[1] == pytest.approx(slopes, abs=1e-4)


def test_the_kernel_learns_which_column_matters():
    rows = np.random.default_rng(0).normal(size=(60, 5))
    kernel, noise = Smooth.of(rows, by_column=True).fitted(rows, np.sin(2 * rows[:, [3]]))
    assert kernel.scales[3] > 5 * np.delete(kernel.scales, 3).max()
    assert noise < 0.02


def test_a_plane_needs_enough_rows_and_a_slope():
    rows = np.random.default_rng(0).normal(size=(30, 4))
    assert is_linear(rows, rows[:, :2] + 7)
    assert not is_linear(rows, np.abs(rows[:, :1]))
    assert not is_linear(rows, np.ones((30, 1)))
    assert not is_linear(rows[:5], np.abs(rows[:5, :1]))


def test_standardizing_bears_holes_wild_values_and_constants():
    rows = np.random.default_rng(0).normal(size=(1000, 4)) * [1, 1e200, 0, 1]
    rows[0, 0], rows[:300, 3], rows[300, 3] = 1e12, np.nan, np.inf
    scaled = Standardizer(rows)(rows)
    assert scaled[1:].std(axis=0) == pytest.approx([1, 1, 0, 1], abs=0.03)
    assert np.abs(scaled[:301, 3]).max() < 0.1
