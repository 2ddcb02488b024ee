import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
from samples import blobs, mlp, texts
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from sklearn.utils.estimator_checks import check_estimator

import querykit as qk
from querykit import measures

X, truth = blobs()
y = np.where(np.arange(len(X)) % 6, -1, truth)
LABELED, UNLABELED = np.flatnonzero(y >= 0), np.flatnonzero(y < 0)
FIRST_MODEL = qk.TrajectoryClassifier(mlp()).fit(X[LABELED], y[LABELED])
TRAJECTORY = np.array(list(FIRST_MODEL.staged_predict_proba(X[UNLABELED])))


def confidence(model=None, **params):
    model = LogisticRegression() if model is None else model
    return qk.VibrationSelfTraining(model, **{"measure": "least_confidence", **params})


@pytest.mark.parametrize(
    ("settings", "counts"),
    [
        ({}, [20, 25, 30, 35]),
        ({"share": 0.4, "growth": 0.02, "n_cycles": 2}, [40, 42]),
        ({"share": 0.7, "growth": 0.2, "n_cycles": 3}, [70, 90, 100]),
        ({"share": 0.001, "growth": 0, "n_cycles": 2}, [1, 1]),
    ],
)
def test_the_share_grows_as_in_the_paper(settings, counts):
    model = confidence(**settings).fit(X, y)
    assert [len(set(rows)) for rows in model.pseudo_indices_] == counts
    assert [len(labels) for labels in model.pseudo_labels_] == counts


@pytest.mark.parametrize(
    ("settings", "scores"),
    [
        ({}, measures.fused_vibration(TRAJECTORY)),
        ({"window": 3}, measures.fused_vibration(TRAJECTORY[-3:])),
        ({"measure": "vibration"}, measures.vibration(TRAJECTORY)),
        (
            {"measure": partial(measures.fused_vibration, alpha=0.8, mu=0.01)},
            measures.fused_vibration(TRAJECTORY, alpha=0.8, mu=0.01),
        ),
        ({"measure": lambda trajectory: trajectory[0, :, 1]}, TRAJECTORY[0, :, 1]),
    ],
)
def test_a_cycle_gives_the_lowest_scores_the_models_labels(settings, scores):
    model = qk.VibrationSelfTraining(mlp(), n_cycles=1, **settings).fit(X, y)
    calmest = UNLABELED[np.argsort(scores)[:20]]
    assert model.pseudo_indices_[0].tolist() == calmest.tolist()
    assert np.array_equal(model.pseudo_labels_[0], FIRST_MODEL.predict(X[calmest]))


def test_each_cycle_chooses_anew_and_trains_on_real_and_pseudo_labels():
    model = confidence(share=0.5, growth=0).fit(X, y)
    literal = LogisticRegression().fit(X[LABELED], y[LABELED])
    for rows, labels in zip(model.pseudo_indices_, model.pseudo_labels_, strict=True):
        surest = UNLABELED[np.argsort(-literal.predict_proba(X[UNLABELED]).max(axis=1))[:50]]
        known = y.copy()
        known[surest] = literal.predict(X[surest])
        assert (rows.tolist(), labels.tolist()) == (surest.tolist(), known[surest].tolist())
        literal.fit(X[known >= 0], known[known >= 0])
    np.testing.assert_allclose(model.predict_proba(X), literal.predict_proba(X))
    assert set(model.pseudo_indices_[0]) - set(model.pseudo_indices_[-1])


class Stubborn(ClassifierMixin, BaseEstimator):
    """Is sure that every row is of class 0, whatever it is told."""

    def fit(self, X, y):
        self.classes_, self.taught_ = np.unique(y), y
        return self

    def predict_proba(self, X):
        return np.eye(3)[self.predict(X)]

    def predict(self, X):
        return np.zeros(len(X), dtype=int)


def test_a_pseudo_label_never_replaces_a_real_one():
    given = y.copy()
    model = confidence(Stubborn(), share=1).fit(X, given)
    assert np.array_equal(model.estimator_.taught_, np.maximum(y, 0))
    assert np.array_equal(model.pseudo_indices_[-1], UNLABELED)
    assert np.array_equal(given, y)


def test_per_class_takes_the_share_from_every_predicted_class():
    predicted = LogisticRegression().fit(X[LABELED], y[LABELED]).predict(X[UNLABELED])
    overall, per_class = (
        confidence(measure=lambda proba: proba[:, 2], per_class=flag).fit(X, y).pseudo_labels_[0]
        for flag in (False, True)
    )
    assert 2 not in overall
    assert np.array_equal(np.bincount(per_class), np.round(0.2 * np.bincount(predicted)))


def test_equal_takes_the_lowest_rows_of_each_class_and_all_of_a_small_one():
    rows = np.concatenate(
        [np.flatnonzero(truth == label)[:n] for label, n in enumerate([40, 40, 8])]
    )
    few = np.where(np.arange(len(rows)) % 4, -1, truth[rows])
    first = LogisticRegression().fit(X[rows][few >= 0], few[few >= 0])
    pool = np.flatnonzero(few < 0)
    proba = first.predict_proba(X[rows][pool])
    model = confidence(per_class="equal", share=0.5, n_cycles=1).fit(X[rows], few)
    # Half of the 66 unlabelled rows, in three parts.
    assert np.bincount(proba.argmax(axis=1)).min() < 11 < np.bincount(proba.argmax(axis=1)).max()
    for label in range(3):
        surest = [i for i in np.argsort(-proba[:, label]) if proba[i].argmax() == label][:11]
        chosen = model.pseudo_indices_[0][model.pseudo_labels_[0] == label]
        assert chosen.tolist() == pool[surest].tolist()


def test_the_balanced_setting_can_be_changed_cloned_and_pickled():
    model = clone(qk.VibrationSelfTraining.balanced(mlp(), n_cycles=1, share=0.3)).fit(X, y)
    model = pickle.loads(pickle.dumps(model))
    order = np.argsort(measures.fused_vibration(TRAJECTORY, mu=2), kind="stable")
    predicted = TRAJECTORY[-1].argmax(axis=1)[order]
    expected = np.concatenate([order[predicted == label][:10] for label in range(3)])
    assert [set(rows) for rows in model.pseudo_indices_] == [set(UNLABELED[expected])]


@pytest.mark.parametrize(
    ("estimator", "measure"),
    [
        (make_pipeline(StandardScaler(), mlp(max_iter=30)), "fused_vibration"),
        (qk.TrajectoryClassifier(mlp(max_iter=30)), "fused_vibration"),
        (SGDClassifier(loss="log_loss", max_iter=6, alpha=0.1), "flip_vibration"),
        (GradientBoostingClassifier(n_estimators=6, max_depth=1, learning_rate=0.5), "mean_margin"),
        (RandomForestClassifier(5), "entropy"),
        (LinearSVC(), "margin"),
    ],
)
def test_it_wraps_any_model_that_the_measure_can_read(estimator, measure):
    names = np.array(["ash", "elm", "oak"], dtype=object)
    frame = pd.DataFrame(X, columns=list("abcd"), index=[7] * len(X))
    model = qk.VibrationSelfTraining(estimator, measure=measure, n_cycles=2, random_state=0)
    model.set_params(per_class=True)
    model = pickle.loads(pickle.dumps(model.fit(frame, np.where(y < 0, None, names[y]))))
    assert model.classes_.tolist() == names.tolist()
    assert model.score(frame, names[truth]) > 0.6
    assert (model.pseudo_labels_[-1] == names[truth[model.pseudo_indices_[-1]]]).mean() > 0.6
    assert hasattr(model, "predict_proba") == hasattr(estimator, "predict_proba")
    assert not hasattr(estimator, "classes_")


def test_texts_go_through_a_pipeline():
    documents, topics = texts()
    labels = np.where(np.arange(len(topics)) < 30, topics, -1)
    pipeline = make_pipeline(TfidfVectorizer(), mlp(max_iter=30))
    model = qk.VibrationSelfTraining(pipeline, n_cycles=1).fit(documents, labels)
    assert (model.pseudo_labels_[0] == topics[model.pseudo_indices_[0]]).mean() > 0.8


def test_a_seed_reaches_an_estimator_without_one():
    a, b, c = (
        qk.VibrationSelfTraining(mlp(random_state=None), n_cycles=1, random_state=seed).fit(X, y)
        for seed in (0, 0, 1)
    )
    assert np.array_equal(a.predict_proba(X), b.predict_proba(X))
    assert not np.array_equal(a.predict_proba(X), c.predict_proba(X))


def test_without_unlabelled_rows_it_is_one_plain_fit():
    model = confidence(missing_label=None).fit(X, truth - 1)
    assert model.pseudo_indices_ == model.pseudo_labels_ == []
    assert np.array_equal(model.predict(X), LogisticRegression().fit(X, truth - 1).predict(X))


def test_a_bad_score_is_reported_at_its_position_in_x():
    def broken(proba):
        return np.where(np.arange(len(proba)) == 50, np.nan, 0)

    with pytest.raises(ValueError, match=rf"row {UNLABELED[50]}\b"):
        confidence(measure=broken).fit(X, y)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"measure": "fused_vibration"}, "needs a model that trains in epochs"),
        ({"measure": "confidence"}, "least_confidence"),
        ({"share": 20}, "share must be above 0 and at most 1"),
        ({"growth": -0.1}, "growth must be a share"),
        ({"n_cycles": 0}, "n_cycles must be"),
        ({"per_class": "same"}, 'per_class must be True, False or "equal"'),
        ({"cycle_epochs": 5}, "for a skorch net"),
        ({"window": 0}, "window must be"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        confidence(**settings).fit(X, y)


def test_no_labels_are_refused():
    with pytest.raises(ValueError, match="None of the 120 rows has a label"):
        confidence().fit(X, np.full(len(X), -1))


def test_negative_labels_need_an_estimator_that_learns_from_them():
    with pytest.raises(ValueError, match="LogisticRegression cannot learn from negative_labels"):
        confidence().fit(X, y, negative_labels=([1], [0]))


# scikit-learn casts the NaN labels of one check before it refuses them.
@pytest.mark.filterwarnings("ignore:invalid value encountered in cast")
def test_check_estimator():
    expected = {"check_supervised_y_2d": "a column of labels is taken as flat, without a warning"}
    model = confidence(missing_label=None)
    results = check_estimator(model, expected_failed_checks=expected, on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 45
