"""modAL's scripts for regression and for several labels, with querykit's classes."""

import numpy as np
import pytest
from modAL import disagreement, models, multilabel
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, WhiteKernel
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import LinearSVC

import querykit as qk

rng = np.random.default_rng(0)
X = rng.uniform(0, 20, (60, 1))
y = np.sin(X) + rng.normal(0, 0.2, X.shape)
POINTS = rng.normal(size=(60, 2))
LABELS = (np.c_[POINTS, POINTS.sum(axis=1)] > 0).astype(int)


def process():
    return GaussianProcessRegressor(RBF(8) + WhiteKernel(0.1), optimizer=None)


def widest(regressor, pool):
    return np.argmax(regressor.predict(pool, return_std=True)[1])


@pytest.mark.parametrize("strategy", [widest, disagreement.max_std_sampling])
@pytest.mark.parametrize("shape", [(1, -1), (-1,)])
def test_a_gaussian_process_is_asked_where_it_is_least_sure(strategy, shape):
    learner = qk.ActiveLearner(
        estimator=process(), query_strategy=strategy, X_training=X[:4], y_training=y[:4]
    )
    for _ in range(3):
        theirs = models.ActiveLearner(process(), strategy, learner.X_training, learner.y_training)
        position, _ = learner.query(X)
        assert position == theirs.query(X)[0] == learner.query(X, strategy=qk.TopRank())[0]
        learner.teach(X[position].reshape(1, -1), y[position].reshape(shape))
    assert learner.y_training.shape == (7, 1)


@pytest.mark.parametrize("given", [{}, {"query_strategy": disagreement.max_std_sampling}])
def test_a_committee_of_regressors_agrees_with_modals(given):
    ours, theirs = (
        library.CommitteeRegressor(
            learner_list=[
                library.ActiveLearner(estimator=process(), X_training=X[at], y_training=y[at])
                for at in (slice(5), slice(5, 10))
            ],
            **given,
        )
        for library in (qk, models)
    )
    assert np.allclose(ours.vote(X), theirs.vote(X))
    assert np.allclose(ours.predict(X, return_std=True), theirs.predict(X, return_std=True))
    picks, rows = ours.query(X, n_instances=3)
    assert set(picks) == set(theirs.query(X, n_instances=3)[0])
    # Our strategies read modAL's committee too.
    assert np.array_equal(
        qk.TopRank(measure="spread")(models.ActiveLearner(ours), X, 3),
        qk.TopRank(measure="spread")(models.ActiveLearner(theirs), X, 3),
    )
    ours.teach(rows.reshape(-1, 1), y[picks].reshape(-1, 1))
    ours.rebag()
    assert [len(member.y_training) for member in ours] == [8, 8]


@pytest.mark.parametrize(
    "name",
    [
        "SVM_binary_minimum",
        "max_loss",
        "mean_max_loss",
        "min_confidence",
        "avg_confidence",
        "max_score",
        "avg_score",
    ],
)
def test_a_multilabel_strategy_picks_what_it_does_in_modal(name):
    def strategy(learner, pool):
        return getattr(multilabel, name)(learner, pool, random_tie_break=False)

    def model():
        return OneVsRestClassifier(LinearSVC() if name.startswith("SVM") else LogisticRegression())

    learner = qk.ActiveLearner(model(), getattr(multilabel, name), POINTS[:10], LABELS[:10])
    for _ in range(2):
        fitted = model().fit(learner.X_training, learner.y_training)
        theirs = models.ActiveLearner(fitted, strategy)
        # modAL's own learner lacks the attribute that two of its strategies read.
        theirs.classes_ = fitted.classes_
        assert learner.query(POINTS, random_tie_break=False)[0] == theirs.query(POINTS)[0]
        position, _ = learner.query(POINTS)
        learner.teach(POINTS[position].reshape(1, -1), LABELS[position].reshape(1, -1))
    assert learner.score(POINTS, LABELS) > 0.3


def test_our_strategy_in_modals_learner_tells_several_labels_by_the_labels():
    model = pytest.importorskip("xgboost").XGBClassifier(n_estimators=3, n_jobs=1)
    ours = qk.ActiveLearner(model, qk.TopRank(), POINTS[:30], LABELS[:30])
    theirs = models.ActiveLearner(model, qk.TopRank())
    theirs.X_training, theirs.y_training = POINTS[:30], LABELS[:30]
    assert theirs.query(POINTS)[0] == ours.query(POINTS)[0]


@pytest.mark.parametrize("strategy", [multilabel.avg_confidence, multilabel.min_confidence])
def test_a_committee_gives_modals_probabilities_of_several_labels(strategy):
    fitted = [OneVsRestClassifier(LogisticRegression()) for _ in range(2)]
    members = [qk.ActiveLearner(fitted[i], None, POINTS[i:20:2], LABELS[i:20:2]) for i in (0, 1)]
    ours = qk.Committee(members, strategy)
    theirs = models.Committee(list(map(models.ActiveLearner, fitted)), strategy)
    assert np.allclose(ours.vote_proba(POINTS), theirs.vote_proba(POINTS))
    assert ours.query(POINTS)[0] == theirs.query(POINTS)[0]
