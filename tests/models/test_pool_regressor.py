"""PoolRegressor as a scikit-learn estimator, and in a learner."""

import pickle
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.optimize import approx_fprime
from sklearn.datasets import make_friedman1
from sklearn.ensemble import RandomForestRegressor
from sklearn.metrics import root_mean_squared_error as rmse
from sklearn.utils.estimator_checks import check_estimator

from querykit import ActiveLearner, PoolRegressor, datasets
from querykit.models import _forest, _pool_regressor, _process

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"
X = np.random.default_rng(0).uniform(-2, 2, (150, 4))
y = np.sin(X[:, 0]) + X[:, 1] / 2


def hidden(values, n=30):
    values = np.array(values, dtype=float)
    values[n:] = np.nan
    return values


def fitted(rows=X, values=y, n=30):
    return PoolRegressor().fit(rows, hidden(values, n))


@pytest.mark.slow
def test_check_estimator_with_no_expected_failure(monkeypatch):
    monkeypatch.setattr(_forest, "_ROUNDS", 1)
    results = check_estimator(PoolRegressor(), on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 40


def test_it_beats_a_forest_with_twice_the_labels_and_knows_its_errors():
    rows, values = make_friedman1(400, noise=1, random_state=0)
    predicted, std = fitted(rows, values, 70).predict(rows[140:], return_std=True)
    forest = RandomForestRegressor(30, random_state=0).fit(rows[:140], values[:140])
    assert rmse(values[140:], predicted) < 0.85 * rmse(values[140:], forest.predict(rows[140:]))
    assert 0.8 < np.mean(abs(predicted - values[140:]) < 1.645 * std) < 0.98


def test_the_labels_show_which_columns_matter():
    weights = fitted()._columns.weights
    assert weights[0] > 10 * weights[2:].max()


def test_the_slopes_of_the_likelihood_are_those_of_its_values(monkeypatch):
    def check(loss, start, **options):
        point = np.random.default_rng(0).normal(size=len(start)) / 2
        literal = approx_fprime(point, lambda shifts: loss(shifts)[0], 1e-4)
        np.testing.assert_allclose(loss(point)[1], literal, atol=0.01)
        raise InterruptedError

    monkeypatch.setattr(_process, "minimize", check)
    with pytest.raises(InterruptedError):
        fitted(values=np.c_[y, X[:, 2]], n=15)


def test_the_std_grows_away_from_the_labels():
    model = PoolRegressor().fit(X, np.where(X[:, 0] < -1, y, np.nan))
    std = model.predict(X, return_std=True)[1]
    assert std[X[:, 0] > 1].min() > std[X[:, 0] < -1].max()


def test_a_sample_of_many_labels_chooses_the_settings_and_shapes_the_std(monkeypatch):
    monkeypatch.setattr(_pool_regressor, "_TUNING_LABELS", 30)
    monkeypatch.setattr(_pool_regressor, "_STD_LABELS", 40)
    predicted, std = fitted(n=100).predict(X[100:], return_std=True)
    assert rmse(y[100:], predicted) < 0.1
    assert np.mean(abs(predicted - y[100:]) < 2 * std) > 0.8


def test_minus_1_is_a_value_and_none_is_no_label():
    model = PoolRegressor().fit(X[:20], [-1] * 5 + [None] * 15)
    assert model.predict(X[:20]).tolist() == [-1] * 20
    marked = PoolRegressor(missing_label=-999).fit(X[:20], [2] * 5 + [-999] * 15)
    assert marked.predict(X[:20]).tolist() == [2] * 20


@pytest.mark.parametrize("n", [1, 20])
def test_a_constant_target_is_predicted_and_only_many_labels_make_that_sure(n):
    predicted, std = fitted(values=np.full(150, 7.5), n=n).predict(X, return_std=True)
    assert (predicted == 7.5).all()
    assert std.min() > 0
    assert (std.mean() > 1) == (n == 1)


@pytest.mark.parametrize(("offset", "unit"), [(1e12, 1e3), (0, 1e-200), (-1e200, 1e200)])
def test_the_unit_of_the_target_changes_nothing(offset, unit):
    plain = fitted(n=11).predict(X, return_std=True)
    predicted, std = fitted(values=offset + unit * y, n=11).predict(X, return_std=True)
    np.testing.assert_allclose([(predicted - offset) / unit, std / unit], plain, atol=1e-3)


def test_each_output_keeps_its_unit_and_a_constant_one_does_no_harm():
    values = np.c_[y, 1e6 * X[:, 2], np.ones(150)]
    model = fitted(values=values)
    predicted, std = pickle.loads(pickle.dumps(model)).predict(X, return_std=True)
    assert predicted.shape == std.shape == (150, 3)
    assert model.score(X, values) > 0.95
    assert fitted(values=y[:, None], n=5).predict(X).shape == (150, 1)


def test_a_heavy_tail_is_drawn_in(monkeypatch):
    bent = rmse(np.exp(2 * y), fitted(values=np.exp(2 * y), n=40).predict(X))
    monkeypatch.setattr("querykit.models._scales._GAIN", np.inf)
    assert bent < 0.7 * rmse(np.exp(2 * y), fitted(values=np.exp(2 * y), n=40).predict(X))


def test_one_mistyped_label_spoils_few_rows():
    predicted = fitted(values=np.r_[1e6, y[1:]], n=60).predict(X)
    assert np.median(abs(predicted - y)) < 0.6


def test_a_value_that_many_labels_end_at_is_a_limit():
    assert fitted(values=y.clip(min=0)).predict(X).min() == pytest.approx(0, abs=1e-12)


def test_a_table_may_have_heavy_tails_categories_and_holes():
    table = pd.DataFrame({"a": np.exp(4 * X[:, 0]), "b": X[:, 1] * 1e9})
    table["c"] = np.where(X[:, 2] > 0, "high", "low")
    table.loc[::15, "b"] = np.nan
    values = y + (X[:, 2] > 0)
    assert fitted(table, values, 50).score(table, values) > 0.85


def test_wide_sparse_rows():
    rows = sparse.hstack([X[:, :2], sparse.random(150, 2000, 0.002, random_state=0) / 9]).tocsr()
    assert fitted(rows).score(rows, y) > 0.8


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (np.r_[y[:3], np.inf, y[4:]], "Infinite targets in row 3"),
        (np.full(150, np.nan), "at least 1 sample with a label"),
        (np.c_[y, hidden(y)], "partly missing"),
        (np.sign(y) * 1e308, "larger unit"),
        (["a"] * 150, "no numbers"),
    ],
)
def test_bad_targets_are_refused_and_the_last_fit_stays(values, message):
    model = fitted(n=5)
    before = model.predict(X)
    with pytest.raises(ValueError, match=message):
        model.fit(X, values)
    np.testing.assert_array_equal(model.predict(X), before)


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "name"), [("regression", "airfoil"), ("multilabel", "emotions")])
def test_the_shares_are_measured_once(kind, name, tmp_path, monkeypatch, capsys):
    truth = y if kind == "regression" else (X > 0.5).astype(int)
    monkeypatch.setattr(datasets, "load", lambda _: datasets.Dataset(name, X, truth))
    monkeypatch.syspath_prepend(BENCHMARKS)
    options = f"{kind} --sets {name} --seeds 1 --budget 20 --out".split()
    monkeypatch.setattr("sys.argv", ["pool_targets.py", *options, str(tmp_path)])
    runpy.run_path(str(BENCHMARKS / "pool_targets.py"), run_name="__main__")
    printed = capsys.readouterr().out
    assert 0 < float(printed.splitlines()[1].split()[3]) <= 1
    monkeypatch.delattr("querykit.ActiveLearner.query")
    runpy.run_path(str(BENCHMARKS / "pool_targets.py"), run_name="__main__")
    assert capsys.readouterr().out == printed


def test_a_learner_asks_with_the_models_kernel_where_it_has_no_labels():
    rows = np.random.default_rng(1).uniform(-2, 2, (200, 4))
    rows = rows[np.argsort(rows[:, 0])]
    learner, values = ActiveLearner(random_state=0), np.sin(3 * rows[:, 0])
    learner.query(rows)
    views = learner.estimator._views
    learner.teach(rows[:100:3], values[:100:3])
    assert learner.estimator._views is views
    assert learner._model().last.has_kernel
    assert (learner.query(rows, n_instances=4)[0] >= 100).all()
