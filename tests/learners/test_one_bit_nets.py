"""OneBitLearner with skorch nets and Mean Teacher."""

import pickle

import numpy as np
import pytest
import torch
from nets import FailAt, LiveRecorder, Small, net
from samples import blobs
from sklearn.base import clone
from sklearn.feature_selection import SelectFdr
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from skorch.dataset import ValidSplit

import querykit as qk
from querykit import nn
from querykit.learners._one_bit_questions import Question

X, codes = blobs()
X = X.astype(np.float32)
y = np.array(["ant", "bee", "cat"])[codes]
POOL, TRUTH = X[15:], y[15:]


class Spy(nn.MeanTeacherClassifier):
    def partial_fit(self, X, y=None, **params):
        self.seen_ = X, y, params.get("negative_labels")
        return super().partial_fit(X, y, **params)


def teacher(**params):
    defaults = {"max_epochs": 6, "steps_per_epoch": 4, "lr": 0.5, "batch_size": 32, "verbose": 0}
    return Spy(Small, perturb=nn.GaussianNoise(), **{**defaults, **params})


def started(model, X=X, y=y, **params):
    return qk.OneBitLearner(
        model, X[15:], budget=60, X_training=X[:15], y_training=y[:15], random_state=0, **params
    )


def play(learner, bits=20):
    asked = learner.ask(bits)
    answers = [TRUTH[q.index] if q.guess is None else TRUTH[q.index] == q.guess for q in asked]
    learner.tell(asked, answers)
    return asked


@pytest.mark.parametrize(
    "make",
    [
        net,
        lambda: net(classes=["cat", "ant", "bee"]),
        lambda: net(module__n_outputs=5),
        lambda: make_pipeline(StandardScaler(), net()),
        teacher,
        lambda: qk.VibrationSelfTraining(teacher(), n_cycles=1),
        lambda: make_pipeline(StandardScaler(), teacher()),
        lambda: qk.TrajectoryClassifier(make_pipeline(StandardScaler(), teacher())),
    ],
)
def test_noes_lower_the_refused_class(make):
    learner, deaf = started(make()), started(make(), use_noes=False)
    rows = np.argsort(-learner.predict_proba(POOL)[:, 0])[:30]
    for each in (learner, deaf):
        each.tell([Question(row, "ant") for row in rows], [False] * 30)
    drop = deaf.predict_proba(POOL[rows])[:, 0] - learner.predict_proba(POOL[rows])[:, 0]
    assert drop.mean() > 0.1
    others = TRUTH != "ant"
    assert learner.score(POOL[others], TRUTH[others]) > 0.7


def test_mean_teacher_gets_the_pool_the_paid_labels_and_the_noes_of_unlabelled_rows():
    learner = started(teacher(), y=codes - 1)
    history = {Question(2, 0): False, Question(2): -1, Question(9, -1): False, Question(5, 1): True}
    learner.tell(history, history.values())
    rows, labels, (positions, refused) = learner.estimator.seen_
    assert np.array_equal(rows[:17], X[[*range(15), 17, 20]])
    assert labels.tolist() == [*codes[:15] - 1, -1, 1, *[None] * 103]
    assert np.array_equal(rows[positions], POOL[[9]])
    assert refused.tolist() == [-1]
    assert learner.estimator.classes_.tolist() == [-1, 0, 1]


def test_in_the_papers_setting_the_most_vibrating_rows_get_the_full_labels():
    recorder = LiveRecorder(POOL)
    learner = started(teacher(callbacks=[recorder]), query_strategy=qk.FusedFlipQuery())
    for _ in range(3):
        rows = np.setdiff1d(np.arange(len(POOL)), learner.labeled_indices)
        scores = qk.measures.fused_vibration(recorder.trajectory[3:, rows])
        asked = play(learner)
        full = [q.index for q in asked if q.guess is None]
        assert full[:3] == rows[qk.selection.top_k(scores, 3)].tolist()
        assert len(full) < len(asked)
    assert learner.estimator.seen_[2] is not None
    assert learner.score(POOL, TRUTH) > 0.8


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: net(warm_start=True), "warm start"),
        (lambda: net(train_split=ValidSplit(0.2, random_state=0)), "validation"),
        (
            lambda: net(criterion=torch.nn.MultiMarginLoss, predict_nonlinearity=softmax),
            "criterion",
        ),
        (lambda: make_pipeline(SelectFdr(alpha=1), teacher()), "label on every row"),
    ],
)
def test_a_net_that_cannot_take_noes_says_so_and_learns_the_labels(make, reason, caplog):
    learner = started(make())
    learner.tell(Question(0, "ant"), False)
    assert reason in caplog.text
    assert learner.score(POOL, TRUTH) > 0.6


def softmax(logits):
    return logits.softmax(dim=-1)


@pytest.mark.parametrize("make", [net, teacher])
@pytest.mark.parametrize("duplicate", [clone, lambda each: pickle.loads(pickle.dumps(each))])
def test_a_copy_asks_the_same_questions(make, duplicate):
    learner = started(make(), torch.from_numpy(X), query_strategy=qk.FusedFlipQuery())
    play(learner)
    assert duplicate(learner).ask(20) == learner.ask(20)


@pytest.mark.parametrize("make", [net, teacher])
@pytest.mark.parametrize("warm_start", [False, True])
@pytest.mark.parametrize("error", [RuntimeError, KeyboardInterrupt])
def test_a_failed_refit_keeps_the_answers_the_weights_and_the_trajectory(make, warm_start, error):
    failure = FailAt(error=error)
    model = make(callbacks=[failure], warm_start=warm_start)
    learner = started(model, query_strategy=qk.VibrationQuery())
    before, failure.epoch = learner.predict_proba(POOL), 2
    with pytest.raises(error):
        play(learner)
    assert np.array_equal(learner.predict_proba(POOL), before)
    assert (learner.bits_spent > 19, learner.pending) == (True, [])
    failure.epoch = None
    assert play(learner)[0].guess is None
    assert not np.array_equal(learner.predict_proba(POOL), before)
