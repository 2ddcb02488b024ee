import numpy as np
import pytest
import torch
from nets import FailAt, LiveRecorder, net, weights
from samples import blobs
from skorch.callbacks import Checkpoint, EarlyStopping
from skorch.dataset import ValidSplit

import querykit as qk

X, y = blobs()
X = X.astype(np.float32)
NOISY = {"module__batch_norm": True, "module__dropout": 0.3, "iterator_train__shuffle": True}


def record(model, labels=y, **settings):
    """Return the fitted classifier, what it replays, and what a live callback saw."""
    torch.manual_seed(0)
    model.callbacks = [("live", LiveRecorder(X)), *(model.callbacks or [])]
    fitted = qk.TrajectoryClassifier(model, **settings).fit(X, labels)
    live = dict(fitted.estimator_.callbacks_)["live"].trajectory
    return fitted, np.array(list(fitted.staged_predict_proba(X))), live


@pytest.mark.parametrize("memory_limit", [0, 2**30])
def test_replay_equals_live_recording(memory_limit):
    fitted, replayed, live = record(net(**NOISY), memory_limit=memory_limit)
    assert np.array_equal(replayed, live[4:])
    assert not np.allclose(live[4], live[5])
    assert np.array_equal(fitted.predict_proba(X), live[-1])
    picks, scores = qk.FusedFlipQuery()(fitted, X, 9)
    np.testing.assert_allclose(scores, qk.measures.fused_vibration(live[4:])[picks], atol=1e-5)


@pytest.mark.parametrize("split", [{}, {"train_split": None}], ids=["default split", "none"])
def test_recording_leaves_training_bit_identical(split):
    def train(wrap):
        torch.manual_seed(0)
        model = wrap(net(**NOISY, **split)).fit(X, y)
        streams = [torch.get_rng_state()]
        return weights(getattr(model, "estimator_", model).module_), *streams

    for plain, recorded in zip(train(lambda it: it), train(qk.TrajectoryClassifier), strict=True):
        assert torch.equal(plain, recorded)


def overfitting(callback):
    return net(
        optimizer=torch.optim.Adam,
        lr=0.02,
        max_epochs=100,
        train_split=ValidSplit(2),
        callbacks=[callback],
    )


@pytest.mark.parametrize("load_best", [False, True])
def test_early_stopping_ends_at_the_model_that_predicts(load_best):
    fitted, replayed, live = record(overfitting(EarlyStopping(patience=4, load_best=load_best)))
    end = len(live) - 4 * load_best
    assert len(live) < 100
    assert np.array_equal(replayed, live[end // 2 : end])
    assert np.array_equal(replayed[-1], fitted.predict_proba(X))


def test_a_checkpoint_that_loads_the_best(tmp_path):
    fitted, replayed, live = record(overfitting(Checkpoint(dirname=tmp_path, load_best=True)))
    end = len(fitted.estimator_.history)
    assert end < len(live)
    assert np.array_equal(replayed, live[end // 2 : end])


def test_stopping_too_early_is_refused_at_the_query():
    stopper = EarlyStopping("train_loss", patience=1, threshold=0.99)
    learner = qk.ActiveLearner(net(callbacks=[stopper]), qk.VibrationQuery(), X, y)
    with pytest.raises(ValueError, match="over 2 epochs"):
        learner.query(X)


def test_a_warm_net_records_its_latest_fit():
    fitted, first, _ = record(net(warm_start=True))
    fitted.fit(X, y, epochs=6)
    live = dict(fitted.estimator_.callbacks_)["live"].trajectory
    assert len(fitted.estimator_.history) == 14
    assert np.array_equal(list(fitted.staged_predict_proba(X)), live[3:])
    assert not np.allclose(first[-1], live[-1])


def test_a_fitted_warm_net_keeps_what_it_has_learnt():
    model = net(warm_start=True).fit(X, y)
    fitted = qk.TrajectoryClassifier(model).fit(X, y)
    assert (len(model.history), len(fitted.estimator_.history)) == (8, 16)


def test_an_interrupted_fit_is_not_passed_off_as_finished():
    model = qk.TrajectoryClassifier(net(callbacks=[FailAt(7, KeyboardInterrupt)]))
    with pytest.raises(KeyboardInterrupt, match="after 6 of 8 epochs"):
        model.fit(X, y)
    assert not hasattr(model, "estimator_")


def test_training_behind_the_learners_back_is_noticed():
    learner = qk.ActiveLearner(net(), qk.VibrationQuery(), X, y)
    learner.estimator.partial_fit(X, y)
    with pytest.raises(ValueError, match="no trajectory"):
        learner.query(X)
