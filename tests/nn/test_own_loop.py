"""The recorder, and snapshots that leave out what does not change."""

import copy
import pickle

import numpy as np
import pytest
import torch
from samples import STRATEGIES
from sklearn.datasets import load_digits
from skorch import NeuralNetClassifier
from skorch.callbacks import Callback, Unfreezer
from torch.nn import BatchNorm1d, Dropout, Linear, ReLU, Sequential

import querykit as qk
from querykit import nn

X, y = load_digits(return_X_y=True)
X, y = torch.tensor(X[:200] / 16, dtype=torch.float32), y[:200]


def mlp(n_outputs=10):
    torch.manual_seed(0)
    return Sequential(Linear(64, 32), BatchNorm1d(32), ReLU(), Dropout(0.2), Linear(32, n_outputs))


def outputs(module):
    return copy.deepcopy(module).eval()(X).detach()


def train(module, recorder, labels=y, n_epochs=6, loss=torch.nn.functional.cross_entropy):
    """Return the outputs after each epoch."""
    optimizer, live = torch.optim.SGD(module.parameters(), 0.2), []
    for _ in range(n_epochs):
        optimizer.zero_grad()
        loss(module(X[: len(labels)]), torch.as_tensor(labels)).backward()
        optimizer.step()
        recorder.record()
        live.append(outputs(module))
    return torch.stack(live)


@pytest.fixture(scope="module")
def trained():
    recorder = nn.Recorder(module := mlp())
    return recorder, train(module, recorder).softmax(2).numpy()


def test_the_replay_equals_the_second_half_of_the_live_epochs(trained):
    recorder, live = trained
    for each in recorder, pickle.loads(pickle.dumps(recorder)):
        np.testing.assert_allclose(list(each.staged_predict_proba(X)), live[3:], atol=1e-6)
    scores = qk.measures.vibration(live[3:])
    idx, found = qk.VibrationQuery()(recorder, X, 5)
    np.testing.assert_allclose(found, np.sort(scores)[::-1][:5], atol=1e-5)
    np.testing.assert_allclose(found, scores[idx], atol=1e-5)


@pytest.mark.parametrize(
    "strategy",
    [
        *(kind() for kind in STRATEGIES),
        qk.Bald(source="trajectory"),
        qk.TopRank(measure=nn.Consistency(nn.GaussianNoise(0.1))),
    ],
    ids=repr,
)
def test_every_strategy_works_and_leaves_the_module_training(trained, strategy, caplog):
    recorder = trained[0]
    learner = qk.ActiveLearner(recorder, strategy, X[:20], y[:20], random_state=0)
    state = torch.get_rng_state()
    assert len(set(learner.query(X[20:], n_instances=4)[0])) == 4
    assert recorder.module.training
    assert torch.equal(state, torch.get_rng_state())
    assert not caplog.text


def test_the_features_are_the_input_of_the_last_layer(trained):
    recorder = trained[0]
    np.testing.assert_allclose(recorder.embed(X), outputs(recorder.module[:-1]), atol=1e-6)


def test_the_columns_follow_the_classes_and_a_learner_sorts_them():
    names = np.array(list("jihgfedcba"))
    recorder = nn.Recorder(module := mlp(), classes=names)
    live = train(module, recorder)[-1]
    learner = qk.ActiveLearner(recorder)
    assert learner.predict(X).tolist() == names[live.argmax(1)].tolist()
    np.testing.assert_allclose(learner.predict_proba(X), live.softmax(1).flip(1), atol=1e-6)


def test_a_loop_that_ends_on_its_best_epoch_has_its_trajectory_end_there():
    recorder = nn.Recorder(module := mlp(), window=1.0)
    live = train(module, recorder, n_epochs=4).softmax(2)
    best = copy.deepcopy(module.state_dict())
    train(module, recorder, n_epochs=2)
    module.load_state_dict(best)
    np.testing.assert_allclose(list(recorder.staged_predict_proba(X)), live, atol=1e-6)


def test_too_few_epochs_and_unrecorded_training_are_refused():
    recorder = nn.Recorder(module := mlp())
    train(module, recorder, n_epochs=3)
    with pytest.raises(ValueError, match=r"called 3 times.*holds 2"):
        qk.VibrationQuery()(recorder, X, 2)
    train(module, recorder, n_epochs=3)
    train(module, nn.Recorder(module), n_epochs=1)
    with pytest.raises(ValueError, match="those of no recorded epoch"):
        qk.VibrationQuery()(recorder, X, 2)
    assert len(qk.AutoQuery()(recorder, X, 2)[0]) == 2


class Loop(nn.Recorder):
    def fit(self, rows, labels):
        self.start(module := mlp())
        train(module, self, labels)
        if len(labels) > 50:
            raise RuntimeError("out of memory")


def test_a_subclass_is_trained_by_a_learner_and_survives_a_failed_fit():
    learner = qk.ActiveLearner(Loop(), qk.FusedFlipQuery())
    assert len(learner.query(X, n_instances=3)[0]) == 3
    learner.teach(X[:6], y[:6])
    before = learner.query(X, n_instances=3)[0]
    assert learner.predict_proba(X).shape == (200, 10)
    assert learner.classes_.tolist() == list(range(10))
    with pytest.raises(RuntimeError, match="out of memory"):
        learner.teach(X[6:60], y[6:60])
    assert learner.query(X, n_instances=3)[0].tolist() == before.tolist()


@pytest.mark.parametrize("target", ["regression", "multilabel"])
def test_other_targets_have_trajectories_too(target):
    recorder = nn.Recorder(module := mlp(3), target=target)
    labels = (X[:, 20:23] > 0.5).float()
    live = train(module, recorder, labels, loss=torch.nn.functional.mse_loss)[3:]
    expected = live if target == "regression" else live.sigmoid()
    np.testing.assert_allclose(list(recorder.staged_predict(X)), expected, atol=1e-5)
    for strategy in qk.VibrationQuery(), qk.AutoQuery(), qk.TopRank():
        assert len(qk.ActiveLearner(recorder, strategy, X, labels).query(X, 3)[0]) == 3


class Live(Callback):
    def on_train_begin(self, net, **kwargs):
        self.epochs = []

    def on_epoch_end(self, net, **kwargs):
        self.epochs.append(outputs(net.module_).softmax(1).numpy())


def frozen_net(*callbacks):
    torch.manual_seed(0)
    backbone = Sequential(Linear(64, 2000), BatchNorm1d(2000), Linear(2000, 64))
    module = Sequential(backbone.requires_grad_(False), Linear(64, 10))
    settings = {"max_epochs": 10, "train_split": None, "verbose": 0, "lr": 0.1}
    loss, callbacks = torch.nn.CrossEntropyLoss, [*callbacks, ("live", Live())]
    return NeuralNetClassifier(module, criterion=loss, callbacks=callbacks, **settings)


@pytest.mark.parametrize("callbacks", [[], [Unfreezer("0.2.*", at=8)]], ids=["frozen", "thawed"])
def test_snapshots_hold_what_changes_and_replay_exactly(callbacks):
    model = qk.TrajectoryClassifier(frozen_net(*callbacks)).fit(X, y)
    live = dict(model.estimator_.callbacks_)["live"].epochs
    np.testing.assert_allclose(list(model.staged_predict_proba(X)), live[5:], atol=1e-6)
    for weights in model._adapter._snapshots:
        assert "module_.0.0.weight" not in weights
        assert "module_.0.1.running_mean" in weights
        assert ("module_.0.2.weight" in weights) == bool(callbacks)


def test_a_recorder_pickles_a_frozen_backbone_once():
    recorder = nn.Recorder(module := frozen_net().module, window=1.0)
    train(module, recorder)
    assert len(pickle.dumps(recorder)) < 1.3 * len(pickle.dumps(module))


@pytest.mark.parametrize("context", [nn.mixed_precision, lambda: torch.autocast("cpu")])
def test_mixed_precision_replays_each_epoch_with_its_own_weights(trained, context):
    exact = qk.VibrationQuery()(trained[0], X, 200)
    with context():
        rounded = qk.VibrationQuery()(trained[0], X, 200)
    exact, rounded = (scores[np.argsort(idx)] for idx, scores in (exact, rounded))
    assert 1e-5 < np.abs(exact - rounded).max() < 0.02


def test_the_classes_are_known_as_soon_as_a_subclass_is_trained():
    learner = qk.ActiveLearner(Loop(), None, X[:4], y[:4] + 1)
    assert learner.classes_.tolist() == list(range(10))


def test_labels_that_no_output_stands_for_are_refused(trained):
    with pytest.raises(ValueError, match="No output stands for the label 'a'"):
        qk.ActiveLearner(trained[0], None, X[:2], ["a", "b"])


def test_the_trajectory_starts_afresh_when_the_module_gains_a_parameter():
    recorder = nn.Recorder(module := mlp(), window=1.0)
    train(module, recorder, n_epochs=2)
    torch.nn.utils.parametrizations.weight_norm(module[0])
    live = train(module, recorder, n_epochs=3).softmax(2)
    np.testing.assert_allclose(list(recorder.staged_predict_proba(X)), live, atol=1e-6)


def test_a_layer_that_changes_its_weights_for_evaluation_does_so_in_a_copy():
    class Merging(Linear):
        def train(self, mode=True):
            self.weight.data += 1
            return super().train(mode)

    layer = Merging(64, 10)
    before = layer.weight.clone()
    nn.Recorder(layer).embed(X)
    assert torch.equal(before, layer.weight)


def test_a_module_that_does_not_train_is_warned_of(caplog):
    recorder = nn.Recorder(module := mlp())
    train(copy.deepcopy(module), recorder)
    assert caplog.text.count("have not changed") == 1
