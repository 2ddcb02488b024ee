"""Active learning and self-training on top of nets."""

import pickle
from functools import partial

import numpy as np
import pytest
import torch
from nets import FailAt, LiveRecorder, net, weights
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from teachers import N_LABELED, Spy, X, teacher, truth, y

import querykit as qk
from querykit import measures, nn

POOL = X[N_LABELED:]


def learner_for(model, strategy=None, labels=truth):
    return qk.ActiveLearner(
        model, strategy, X[:N_LABELED], labels[:N_LABELED], X_unlabeled=POOL, random_state=0
    )


def live_trajectory(model):
    return dict(model.callbacks_)["live"].trajectory[3:]


@pytest.fixture
def fits(monkeypatch):
    """The labels and keyword arguments of every Mean Teacher fit, and the trajectory it left."""
    found, original = [], nn.MeanTeacherClassifier.partial_fit

    def partial_fit(self, X, y, **params):
        original(self, X, y, **params)
        found.append({"y": y, "trajectory": live_trajectory(self), **params})
        return self

    monkeypatch.setattr(nn.MeanTeacherClassifier, "partial_fit", partial_fit)
    return found


def watched(**params):
    callbacks = [("live", LiveRecorder(POOL))]
    return teacher(callbacks=callbacks, **{"max_epochs": 6, "steps_per_epoch": 3, **params})


@pytest.mark.parametrize("labels", [truth - 1, np.array(["ash", "elm", "oak"])[truth]])
def test_the_learner_trains_the_net_as_a_direct_fit_would(labels):
    learner = learner_for(teacher(), labels=labels)
    assert np.array_equal(learner.predict_proba(X), teacher().fit(X, y).predict_proba(X))
    learner.teach(X[12:20], labels[12:20], X_unlabeled=X[20:])
    direct = teacher().fit(X, np.where(np.arange(len(X)) < 20, truth, -1))
    assert np.array_equal(learner.predict_proba(X), direct.predict_proba(X))
    assert learner.score(X, labels) == direct.score(X, truth)


def test_alpha_can_change_between_rounds():
    learner = learner_for(watched(), qk.FusedFlipQuery(alpha=0.8))
    for alpha, params in [(0.8, {}), (0.2, {"alpha": 0.2}), (0.8, {})]:
        expected = measures.fused_vibration(live_trajectory(learner.estimator), alpha=alpha)
        picks, rows, scores = learner.query(POOL, 9, return_metrics=True, **params)
        np.testing.assert_allclose(scores, np.sort(expected)[::-1][:9], atol=1e-4)
        learner.teach(rows, truth[N_LABELED + picks], X_unlabeled=np.delete(POOL, picks, axis=0))


def test_the_learners_seed_reaches_a_net_without_one():
    a, b = (learner_for(teacher(random_state=None)).estimator for _ in range(2))
    assert torch.equal(weights(a.module_), weights(b.module_))
    assert a.random_state is None


@pytest.mark.parametrize("warm_start", [False, True])
def test_a_failed_teach_leaves_no_trace_on_later_training(warm_start):
    failed, spared = (
        learner_for(
            teacher(callbacks=[FailAt()], warm_start=warm_start, optimizer__momentum=0.5, rampup=1)
        )
        for _ in range(2)
    )
    failed.estimator.callbacks[0].epoch = 2
    with pytest.raises(RuntimeError):
        failed.teach(X[20:30], truth[20:30], X_unlabeled=X[30:])
    assert np.array_equal(failed.predict_proba(X), spared.predict_proba(X))
    failed.estimator.callbacks[0].epoch = None
    for learner in (failed, spared):
        learner.teach(X[12:20], truth[12:20], X_unlabeled=X[20:])
    assert np.array_equal(failed.predict_proba(X), spared.predict_proba(X))


@pytest.mark.parametrize("strategy", [qk.VibrationQuery(), qk.KCenter()], ids=repr)
def test_a_pickled_learner_picks_the_same_rows(strategy):
    model = make_pipeline(StandardScaler(), teacher(max_epochs=6, steps_per_epoch=2))
    learner = learner_for(model, strategy)
    twin = pickle.loads(pickle.dumps(learner))
    assert np.array_equal(twin.query(POOL, 9)[0], learner.query(POOL, 9)[0])


def test_each_cycle_labels_and_weights_by_the_previous_fits_vibration(fits):
    model = qk.VibrationSelfTraining(watched(), n_cycles=2).fit(X, y)
    assert len(fits) == 3
    for cycle, count in enumerate([22, 27]):
        trajectory, fit = fits[cycle]["trajectory"], fits[cycle + 1]
        scores = measures.fused_vibration(trajectory)
        calmest = np.argsort(scores)[:count]
        expected = y.copy()
        expected[N_LABELED + calmest] = trajectory[-1, calmest].argmax(axis=1)
        assert [-1 if label is None else label for label in fit["y"]] == expected.tolist()
        assert set(model.pseudo_indices_[cycle]) == set(N_LABELED + calmest)
        calmness = (scores.max() - scores) / np.ptp(scores)
        np.testing.assert_allclose(fit["unlabeled_weight"][N_LABELED:], calmness, atol=1e-4)


def test_the_weights_can_be_left_out(fits):
    qk.VibrationSelfTraining(watched(), n_cycles=1, weighted=False).fit(X, y)
    assert ["unlabeled_weight" in fit for fit in fits] == [False, False]


@pytest.mark.parametrize(
    ("wrap", "window"),
    [(lambda net: net, 3), (make_pipeline, 3), (partial(qk.TrajectoryClassifier, window=3), 0.5)],
    ids=["bare", "Pipeline", "TrajectoryClassifier"],
)
def test_self_training_takes_the_steps_of_one_longer_fit(wrap, window):
    spy, settings = Spy(), {"share": 0.5, "n_cycles": 2, "cycle_epochs": 3, "window": window}
    given = teacher(perturb=spy, max_epochs=5)
    model = qk.VibrationSelfTraining(wrap(given), **settings).fit(X, y)
    assert len(spy.students) == model._model().estimator.n_steps_ == 9 * (5 + 2 * 3)
    assert (given.max_epochs, given.initialized_) == (5, False)


def test_a_plain_net_goes_on_from_its_weights():
    model = qk.VibrationSelfTraining(net(), n_cycles=2, cycle_epochs=6, random_state=0).fit(X, y)
    history = model.estimator_.history
    assert len(history) == 8 + 2 * 6
    assert sum(history[-1, "batches", :, "train_batch_size"]) == N_LABELED + 27


def test_cycles_too_short_for_a_trajectory_are_refused_before_training():
    spy = Spy()
    with pytest.raises(ValueError, match="keeps 1 of cycle_epochs=2"):
        qk.VibrationSelfTraining(teacher(perturb=spy, max_epochs=6), cycle_epochs=2).fit(X, y)
    assert not spy.batches


def test_no_pseudo_label_contradicts_a_negative_one(fits):
    model = qk.VibrationSelfTraining(make_pipeline(watched()), share=0.9, n_cycles=1)
    free = model.fit(X, y).pseudo_indices_[0][:2], model.pseudo_labels_[0][:2]
    model.fit(X, y, negative_labels=free)
    assert (fits[-2]["trajectory"][-1, free[0] - N_LABELED].argmax(axis=1) == free[1]).any()
    given = set(zip(model.pseudo_indices_[0], model.pseudo_labels_[0], strict=True))
    assert not given & set(zip(*free, strict=True))
    assert all(fit["negative_labels"] is free for fit in fits[2:])
