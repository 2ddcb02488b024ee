"""Learners whose targets are numbers."""

import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
from samples import assert_batch
from sklearn.base import clone
from sklearn.compose import TransformedTargetRegressor
from sklearn.datasets import load_diabetes
from sklearn.ensemble import (
    BaggingRegressor,
    GradientBoostingRegressor,
    RandomForestRegressor,
    StackingRegressor,
    VotingRegressor,
)
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.linear_model import BayesianRidge, LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.multioutput import MultiOutputRegressor
from sklearn.neighbors import KNeighborsRegressor
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR

import querykit as qk
from querykit import measures
from querykit.models import ModelAdapter

X = np.random.default_rng(0).normal(size=(80, 3))
y = np.sin(X[:, 0]) + X[:, 1]
Y = np.c_[y, 1000 * X[:, 2] ** 2]
forest = partial(RandomForestRegressor, 5, random_state=0)


def scores_of(learner, strategy):
    indices, _, scores = learner.query(X, len(X), return_metrics=True, strategy=strategy)
    return scores[np.argsort(indices)]


@pytest.mark.parametrize(
    ("model", "targets"),
    [
        (Ridge(), y),
        (Ridge(), Y),
        (Ridge(), y[:, None]),
        (make_pipeline(StandardScaler(), SVR()), y),
        (forest(), Y),
        (MultiOutputRegressor(SVR()), Y),
        (GridSearchCV(Ridge(), {"alpha": [0.1, 1]}, cv=2), y),
        (make_pipeline(StandardScaler(), GaussianProcessRegressor()), y),
        (None, y),
        (None, Y),
    ],
)
def test_the_loop_runs_from_no_labels(model, targets):
    learner, left = qk.ActiveLearner(clone(model, safe=False), random_state=0), np.arange(len(X))
    for _ in range(3):
        picks, rows = learner.query(X[left], 8)
        assert_batch(picks, 8, len(left))
        learner.teach(rows, targets[left[picks]])
        left = np.delete(left, picks)
    assert learner.target_ == "regression"
    assert learner.predict(X).reshape(targets.shape).shape == targets.shape
    assert np.corrcoef(learner.predict(X).reshape(80, -1)[:, 0], y)[0, 1] > 0.5
    for twin in (pickle.loads(pickle.dumps(learner)), clone(learner)):
        assert twin.target_ == "regression"
        assert_batch(twin.query(X[left], 3)[0], 3, len(left))


def test_minus_one_is_a_value_and_a_constant_target_works():
    for model in (Ridge(), qk.PoolRegressor()):
        learner = qk.ActiveLearner(model, None, X[:5], [-1] * 5)
        assert_batch(learner.query(X, 4)[0], 4, len(X))
        assert_batch(learner.query(X, 4, strategy=qk.GreedySampling())[0], 4, len(X))
        assert np.allclose(learner.predict(X), -1)


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ([1.0, np.nan], r"Missing targets \(None or NaN\) in row 1"),
        ([None, 1], "Missing targets .* in row 0"),
        ([np.inf, 1], "Infinite targets in row 0"),
        (["3,5", 2], "no numbers, such as '3,5', in row 0"),
        (Y[:2], "have 1 targets each, and these have 2"),
        ([{"a"}, {"b"}], "holds numbers, and cannot take several labels"),
    ],
)
@pytest.mark.parametrize("model", [Ridge(), None])
def test_bad_targets_are_refused_and_nothing_is_lost(model, bad, message):
    learner = qk.ActiveLearner(model, None, X[:9], y[:9])
    before = learner.predict(X)
    with pytest.raises(ValueError, match=message):
        learner.teach(X[9:11], bad)
    assert np.array_equal(learner.y_training, y[:9])
    assert np.array_equal(learner.predict(X), before)


def test_a_table_of_targets_is_matched_by_name_and_one_row_may_be_flat():
    table = pd.DataFrame(Y, columns=["a", "b"])
    learner = qk.ActiveLearner(Ridge(), None, X[:5], table[:5])
    learner.teach(X[5:8], table[5:8][["b", "a"]])
    learner.teach(X[8:9], Y[8])
    learner.teach(X[9:10], table.iloc[9][["b", "a"]])
    assert np.array_equal(learner.y_training, Y[:10])
    with pytest.raises(ValueError, match="the columns"):
        learner.teach(X[:1], table[:1].rename(columns={"a": "c"}))


@pytest.mark.parametrize(
    ("labels", "given", "found"),
    [
        (load_diabetes().target[:10], None, "regression"),
        (np.arange(10.0) % 3, None, "classification"),
        (np.arange(10), None, "classification"),
        (np.arange(10), "regression", "regression"),
        (np.arange(10.0) * 100, "classification", "classification"),
    ],
)
def test_the_default_model_suits_the_labels(labels, given, found):
    learner = qk.ActiveLearner(None, None, X[:10], labels, target=given)
    assert learner.target_ == found
    assert isinstance(learner.estimator, qk.PoolRegressor) == (found == "regression")


def test_the_default_model_says_when_whole_numbers_are_in_doubt(caplog):
    qk.ActiveLearner(None, None, X[:5], [120, 340, 560, 910, 75])
    assert 'target="regression"' in caplog.text
    learner = qk.ActiveLearner(None, None, X[:2], [3.0, 4.0])
    learner.teach(X[2:3], 3.5)
    assert "goes on with a regressor" in caplog.text
    assert learner.target_ == "regression"
    settled = qk.ActiveLearner(None, None, X[:30], np.arange(30) % 2)
    with pytest.raises(ValueError, match=r"2\.5 is a fraction"):
        settled.teach(X[30:31], 2.5)
    assert settled.target_ == "classification"


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (np.round(y * 15 + 36), "whole numbers are taken for classes"),
        (y.round(2).astype(str), "texts are taken for classes"),
        (np.sign(X), "taken for several measurements"),
        (np.arange(80) % 26, ""),
    ],
)
def test_the_default_model_warns_of_labels_that_may_be_meant_otherwise(labels, message, caplog):
    qk.ActiveLearner().teach(X, labels, refit=False)
    assert message in caplog.text
    assert len(caplog.records) == bool(message)


def test_a_gaussian_process_without_labels_is_no_model(caplog):
    learner = qk.ActiveLearner(GaussianProcessRegressor(), qk.TopRank(), random_state=0)
    assert learner.query(X, 5)[0].tolist() != list(range(5))
    assert "drawn at random" in caplog.text


@pytest.mark.parametrize("strategy", [qk.GreedySampling(), qk.TopRank(measure="std")])
def test_a_strategy_for_regression_makes_the_default_a_regressor(strategy):
    learner = qk.ActiveLearner(None, strategy, X[:5], [1, 2, 1, 2, 3])
    assert isinstance(learner.estimator, qk.PoolRegressor)
    assert_batch(learner.query(X, 3)[0], 3, len(X))


def test_a_declared_target_that_the_model_cannot_learn_is_refused():
    with pytest.raises(ValueError, match="LogisticRegression cannot learn numbers"):
        qk.ActiveLearner(LogisticRegression(), target="regression")
    with pytest.raises(TypeError, match="A learner takes target="):
        qk.ActiveLearner(task="regress")
    with pytest.raises(ValueError, match="Did you mean 'regression'"):
        qk.ActiveLearner(target="regress")


@pytest.mark.parametrize(
    "model", [GaussianProcessRegressor(), make_pipeline(StandardScaler(), BayesianRidge())]
)
def test_std_is_the_models_own(model):
    learner = qk.ActiveLearner(model, qk.TopRank(), X[:20], y[:20])
    own = model.predict(X, return_std=True)[1]
    assert np.allclose(scores_of(learner, qk.TopRank(measure="std")), own)
    assert np.array_equal(learner.predict(X, return_std=True)[1], own)


@pytest.mark.parametrize(
    "model",
    [forest(), BaggingRegressor(random_state=0), VotingRegressor([("a", SVR()), ("b", Ridge())])],
)
def test_spread_is_the_deviation_of_the_members(model):
    learner = qk.ActiveLearner(model, qk.TopRank(measure="spread"), X[:20], y[:20] + 1e9)
    expected = np.std([each.predict(X) for each in model.estimators_], axis=0)
    assert np.allclose(scores_of(learner, None), expected, atol=1e-5)
    assert np.allclose(learner.predict(X, return_std=True)[1], expected, atol=1e-5)


def test_several_outputs_count_in_units_of_their_deviations():
    model = MultiOutputRegressor(BayesianRidge())
    learner = qk.ActiveLearner(model, qk.TopRank(), X[:20], Y[:20])
    stds = learner.predict(X, return_std=True)[1]
    assert np.allclose(scores_of(learner, None), (stds / Y[:20].std(axis=0)).mean(axis=1))


def test_vibration_follows_the_predicted_value():
    boosting = GradientBoostingRegressor(n_estimators=10, random_state=0)
    learner = qk.ActiveLearner(boosting, qk.VibrationQuery(), X[:20], y[:20])
    stages = [each.copy() for each in boosting.staged_predict(X)]
    assert np.allclose(scores_of(learner, None), measures.value_vibration(stages[5:]))

    mlp = MLPRegressor(max_iter=6, random_state=np.random.RandomState(0))
    by_hand = clone(mlp)
    stages = [by_hand.partial_fit(X[:20], y[:20]).predict(X) for _ in range(6)]
    learner = qk.ActiveLearner(mlp, qk.VibrationQuery(), X[:20], y[:20])
    assert np.allclose(scores_of(learner, None), measures.value_vibration(stages[3:]))


def test_a_model_with_too_few_labels_says_how_to_get_more():
    learner = qk.ActiveLearner(KNeighborsRegressor(), qk.GreedySampling(), X[:2], y[:2])
    with pytest.raises(ValueError, match="may need more labels: it has 2"):
        learner.query(X)


def test_a_model_of_one_output_is_told_what_to_wrap_it_in():
    with pytest.raises(ValueError, match="wrap the model in MultiOutputRegressor"):
        qk.ActiveLearner(SVR(), None, X, Y)


def test_an_adapter_may_be_a_regressor():
    class Line(ModelAdapter):
        target = "regression"

        def fit(self, X, y):
            self.weights = np.linalg.lstsq(X, y)[0]

        def predict(self, X):
            return X @ self.weights

        def member_predict(self, X):
            return [0 * X[:, 0], 2 * X[:, 0]]

    learner = qk.ActiveLearner(Line(), qk.TopRank(), X[:9], X[:9, 1])
    assert np.allclose(scores_of(learner, None), abs(X[:, 0]))
    assert learner.score(X, X[:, 1]) == pytest.approx(1)
    with pytest.raises(ValueError, match="offers no staged_predict"):
        learner.query(X, strategy=qk.VibrationQuery())


@pytest.mark.parametrize("targets", [y, y[:, None], Y], ids=["flat", "column", "two"])
def test_a_committee_asks_where_its_members_differ(targets):
    members = [qk.ActiveLearner(Ridge(), None, X[i:20:3], targets[i:20:3]) for i in range(3)]
    committee = qk.CommitteeRegressor(members, random_state=0)
    votes = np.stack([member.predict(X).squeeze() for member in members], axis=1)
    assert np.array_equal(committee.vote(X), votes)
    assert np.allclose(committee.predict(X, return_std=True), [votes.mean(1), votes.std(1)])
    spread = votes.std(axis=1).reshape(80, -1) / targets[:20].std(axis=0)
    assert committee.query(X)[0] == spread.mean(axis=1).argmax()
    committee.teach(X[20:25], targets[20:25], bootstrap=True)
    assert len(clone(committee).y_training) == 25
    for strategy in (qk.AutoQuery(), qk.GreedySampling(), qk.TopRank()):
        assert_batch(committee.query(X, 4, strategy=strategy)[0], 4, len(X))


def test_a_committee_starts_without_labels_and_survives_a_bad_one():
    committee = qk.CommitteeRegressor([qk.ActiveLearner(), qk.ActiveLearner(forest())])
    picks, rows = committee.query(X, 10)
    committee.teach(rows, np.round(y[picks]).astype(int))
    with pytest.raises(ValueError, match="Infinite targets"):
        committee.teach(X[:1], np.inf)
    assert len(committee.y_training) == 10
    assert committee.score(X, y) > 0


def test_a_committee_records_epochs_for_vibration():
    models = [MLPRegressor(max_iter=6, random_state=seed) for seed in (0, 1)]
    members = [qk.ActiveLearner(model, None, X[:20], y[:20]) for model in models]
    assert_batch(qk.CommitteeRegressor(members, qk.VibrationQuery()).query(X, 3)[0], 3, len(X))


def test_each_committee_names_the_other():
    with pytest.raises(ValueError, match="use CommitteeRegressor"):
        qk.Committee([qk.ActiveLearner(Ridge()), qk.ActiveLearner(Ridge())])
    with pytest.raises(ValueError, match="For classifiers, use Committee"):
        qk.CommitteeRegressor([qk.ActiveLearner(Ridge()), qk.ActiveLearner(LogisticRegression())])


@pytest.mark.parametrize(
    ("model", "inner"),
    [
        (GridSearchCV(BayesianRidge(), {"tol": [1e-3]}, cv=2), "best_estimator_"),
        (StackingRegressor([("ridge", Ridge())], BayesianRidge()), None),
    ],
    ids=["search", "keywords"],
)
def test_return_std_reaches_a_model_inside_another(model, inner):
    learner = qk.ActiveLearner(model, None, X, y)
    expected = (getattr(model, inner) if inner else model).predict(X, return_std=True)
    assert np.array_equal(learner.predict(X, return_std=True), expected)


@pytest.mark.parametrize("model", [Ridge(), TransformedTargetRegressor(BayesianRidge())])
def test_return_std_is_refused_where_there_is_none(model):
    with pytest.raises(ValueError, match="return_std needs a standard deviation"):
        qk.ActiveLearner(model, None, X, y).predict(X, return_std=True)


def test_score_matches_a_table_of_targets_by_name():
    table = pd.DataFrame(Y, columns=["a", "b"])
    learner = qk.ActiveLearner(Ridge(), None, X, table)
    assert learner.score(X, table[["b", "a"]]) == learner.score(X, Y)


@pytest.mark.parametrize(
    "labels",
    [
        np.float32([0.5, 1.5]),
        np.array([[3, 4], [5, 6]]),
        np.array([{"a"}, {"a", "b"}]),
        np.array([["B"], ["B", "I", "I"]], object),
    ],
    ids=["float32", "integers", "sets", "sequences"],
)
def test_a_model_of_no_known_kind_gets_its_labels_as_they_are(labels):
    class Keeper:
        def fit(self, X, y):
            self.y_ = y

    seen = qk.ActiveLearner(Keeper(), qk.KCenter(), X[:2], labels).estimator.y_
    assert (seen.dtype, seen.tolist()) == (labels.dtype, labels.tolist())
