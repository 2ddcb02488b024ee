"""Nets that predict numbers, or several labels a row."""

import pickle

import numpy as np
import pytest
from nets import LiveRecorder, Small, net
from samples import assert_batch
from skorch import NeuralNet, NeuralNetRegressor
from torch import nn

import querykit as qk
from querykit import measures
from querykit.models._estimator import EstimatorAdapter

X = np.random.default_rng(0).normal(size=(64, 4))
y = X[:, 0] - X[:, 1]
Y = (X[:, :3] > 0).astype(int)
SETS = [set(np.array(["a", "b", "c"])[row == 1].tolist()) for row in Y]
SETTINGS = {"max_epochs": 8, "batch_size": 16, "verbose": 0}


def regressor(module, **params):
    return NeuralNetRegressor(module, lr=0.1, **SETTINGS, **params)


def scores_of(learner, strategy=None):
    indices, _, scores = learner.query(X, len(X), return_metrics=True, strategy=strategy)
    return scores[np.argsort(indices)]


@pytest.mark.parametrize("targets", [y, y[:, None], np.c_[y, X[:, 2]]], ids=["flat", "one", "two"])
def test_a_regressor_takes_float64_and_answers_in_the_shape_taught(targets):
    module = Small(targets[0].size)
    learner = qk.ActiveLearner(regressor(module), random_state=0)
    picks, rows = learner.query(X, 2)
    learner.teach(rows, targets[picks])
    learner.teach(X, targets)
    assert learner.predict(X).shape == targets.shape
    assert learner.score(X, targets) > 0.8
    twin = pickle.loads(pickle.dumps(learner))
    for strategy in (qk.AutoQuery(), qk.KCenter(), qk.GreedySampling()):
        assert_batch(twin.query(X, 5, strategy=strategy)[0], 5, len(X))


def test_a_regressor_that_diverges_says_so(caplog):
    qk.ActiveLearner(regressor(nn.Linear(4, 1)), None, X * 1000, y)
    assert "diverged" in caplog.text


def test_a_module_of_the_wrong_width_is_refused():
    with pytest.raises(ValueError, match="need 1 outputs, but the module has 2"):
        qk.ActiveLearner(regressor(Small(2)), None, X, y)
    with pytest.raises(ValueError, match="need 3 outputs, but the module has 2"):
        qk.ActiveLearner(net(Small(2), criterion=nn.BCEWithLogitsLoss), None, X, Y)


def test_the_vibration_of_a_value_is_that_of_live_recording():
    live = LiveRecorder(X.astype(np.float32))
    learner = qk.ActiveLearner(regressor(Small(1), callbacks=[live]), qk.VibrationQuery(), X, y)
    assert np.allclose(scores_of(learner), measures.value_vibration(live.trajectory[4:]), atol=1e-5)


def test_dropout_gives_a_deviation_and_leaves_predictions_alone():
    learner = qk.ActiveLearner(regressor(Small(1, dropout=0.3)), qk.TopRank(), X, y)
    before = learner.predict(X)
    values, std = learner.predict(X, return_std=True)
    assert std.min() > 0
    assert np.allclose(scores_of(learner), std, atol=1e-5)
    assert np.allclose(scores_of(learner, qk.TopRank(measure="spread")), std, atol=1e-5)
    assert np.array_equal(values, before)


def test_a_regressor_on_soft_labels_is_read_as_a_classifier():
    module = nn.Sequential(Small(3), nn.Softmax(dim=1))
    soft = np.exp(X[:, :3]) / np.exp(X[:, :3]).sum(axis=1, keepdims=True)
    learner = qk.ActiveLearner(regressor(module), qk.TopRank(measure="margin"))
    learner.teach(X, soft)
    assert np.allclose(scores_of(learner), measures.margin(learner.predict_proba(X)), atol=1e-5)
    with pytest.raises(ValueError, match="TopRank serves classification and multilabel"):
        qk.ActiveLearner(regressor(Small(1)), qk.TopRank(measure="margin"), X, y)


@pytest.mark.parametrize("kind", [NeuralNet, NeuralNetRegressor, net])
@pytest.mark.parametrize(
    "criterion", [nn.BCEWithLogitsLoss, nn.BCELoss, nn.MultiLabelSoftMarginLoss]
)
def test_sigmoid_outputs_learn_several_labels(kind, criterion):
    module = nn.Sequential(Small(3), nn.Sigmoid()) if criterion is nn.BCELoss else Small(3)
    model = kind(module, criterion=criterion, lr=1.5, **SETTINGS)
    learner = qk.ActiveLearner(model, qk.VibrationQuery(), X, Y, random_state=0)
    assert learner.target_ == "multilabel"
    assert (learner.predict(X) == Y).mean() > 0.9
    for strategy in (None, qk.AutoQuery(), qk.TopRank(measure="max_entropy")):
        assert_batch(learner.query(X, 5, strategy=strategy)[0], 5, len(X))
    if criterion is not nn.MultiLabelSoftMarginLoss:
        assert np.allclose(learner.predict_proba(X), model.predict_proba(X.astype(np.float32)))
    elsewhere = qk.TopRank()(model, X, 5)[0]
    assert np.array_equal(elsewhere, learner.query(X, 5, strategy=qk.TopRank())[0])


def test_spare_outputs_await_later_names():
    model = net(Small(3), criterion=nn.BCEWithLogitsLoss, lr=1.5)
    learner = qk.ActiveLearner(model, None, X[:30], [s & {"c"} for s in SETS[:30]], random_state=0)
    assert learner.predict_proba(X).shape == (64, 1)
    assert_batch(learner.query(X, 5)[0], 5, len(X))
    learner.fit(X, SETS)
    assert learner.score(X, SETS) > 0.7
    with pytest.raises(ValueError, match="need 4 outputs"):
        learner.teach(X[:1], {"d"})
    assert learner.classes_.tolist() == ["a", "b", "c"]


@pytest.mark.parametrize("is_warm", [True, False])
def test_a_new_name_does_not_inherit_the_output_of_another(is_warm):
    first = [s & {"b", "c"} for s in SETS[:40]]
    model = net(Small(3), criterion=nn.BCEWithLogitsLoss, warm_start=is_warm)
    learner = qk.ActiveLearner(model, None, X[:40], first)
    learner.teach(X[40:], SETS[40:], only_new=not is_warm)
    assert len(model.history) == model.max_epochs


def test_a_net_without_a_last_linear_layer_gives_its_rows_as_features():
    module = nn.Sequential(Small(3), nn.AdaptiveAvgPool1d(1))
    learner = qk.ActiveLearner(regressor(module), qk.KCenter(), X[:9], y[:9])
    expected = qk.KCenter(n_instances=5).fit(X, [*y[:9], *[None] * 55]).indices_
    assert np.array_equal(learner.query(X, 5)[0], expected)


def test_a_regressor_on_shares_is_told_to_name_its_target():
    shares = np.exp(X[:, :3]) / np.exp(X[:, :3]).sum(axis=1, keepdims=True)
    with pytest.raises(ValueError, match='target="regression"'):
        qk.ActiveLearner(regressor(Small(3)), None, X, shares).query(X)
    learner = qk.ActiveLearner(regressor(Small(3)), None, X, shares, target="regression")
    assert_batch(learner.query(X, 3)[0], 3, len(X))


def test_a_pickle_from_before_kinds_of_target_still_reads_soft_labels():
    soft = np.exp(X[:, :3]) / np.exp(X[:, :3]).sum(axis=1, keepdims=True)
    model = regressor(nn.Sequential(Small(3), nn.Softmax(dim=1)))
    learner = qk.ActiveLearner(model, qk.TopRank(), X, soft)
    expected = scores_of(learner)
    # That release had none of these attributes, and only the plain adapter for such a net.
    for name in ("target", "_targets", "_fitted_format", "_default"):
        delattr(learner, name)
    learner._adapter = EstimatorAdapter(model)
    old = pickle.loads(pickle.dumps(learner))
    assert np.allclose(scores_of(old), expected)
    old.teach(X[:5], soft[:5])
    assert old.target_ == "classification"


def test_a_campaign_reads_a_net_that_was_taught_a_matrix(tmp_path):
    model = net(Small(3), criterion=nn.BCEWithLogitsLoss, lr=1.5)
    learner = qk.ActiveLearner(model, None, X[:40], Y[:40], random_state=0)
    table = qk.Campaign(tmp_path / "tags.querykit", learner, X[40:]).predictions()
    yes = learner.predict_proba(X[40:])[:, 1]
    assert np.allclose(table["confidence"], np.maximum(yes, 1 - yes).prod(axis=1), atol=1e-5)
