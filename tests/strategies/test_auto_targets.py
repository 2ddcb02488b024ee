"""AutoQuery and VarianceReduction for numbers and for several labels a row."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_friedman1
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import BayesianRidge, LogisticRegression, Ridge, RidgeClassifier
from sklearn.metrics import f1_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import SVR
from sklearn.tree import DecisionTreeRegressor

import querykit as qk

X, y = make_friedman1(120, 5, noise=0.5, random_state=0)
TAGS = (X[:, :3] > 0.6).astype(int)
TREE, LOGISTIC = DecisionTreeRegressor(random_state=0), OneVsRestClassifier(LogisticRegression())
both = pytest.mark.parametrize("strategy", [qk.AutoQuery(), qk.VarianceReduction()], ids=repr)


class WrongOnOneSide(RegressorMixin, BaseEstimator):
    def __init__(self, side):
        self.side = side

    def fit(self, X, y):
        self.n_features_in_ = X.shape[1]
        return self

    def predict(self, X):
        return X[:, 1] + (self.side * X[:, 0] > 0)


def ask(model, rows, labels, n_labels=30, k=6, strategy=None, **settings):
    learner = qk.ActiveLearner(clone(model), strategy or qk.AutoQuery(), **settings)
    if n_labels:
        learner.teach(rows[:n_labels], labels[:n_labels])
    picks, _, scores = learner.query(rows[n_labels:], n_instances=k, return_metrics=True)
    assert len(set(picks.tolist())) == k
    assert np.isfinite(scores).all()
    assert (np.diff(scores) <= 1e-12).all()
    return picks.tolist()


def taught(model, strategy, rows, labels, rounds, k=10):
    learner, left = qk.ActiveLearner(clone(model), strategy), np.arange(len(labels))
    for _ in range(rounds):
        picks = learner.query(rows[left], n_instances=k)[0]
        learner.teach(rows[left[picks]], labels[left[picks]])
        left = np.delete(left, picks)
    return learner


@both
@pytest.mark.parametrize("model", [Ridge(), TREE], ids=repr)
@pytest.mark.parametrize(
    ("labels", "n_labels"),
    [(y, 0), (y, 1), (y, 30), (0 * y - 1, 30), (np.c_[y, 0 * y, 1e6 * X[:, 0]], 30)],
    ids=["none", "one", "some", "constant", "outputs"],
)
def test_any_numbers_give_a_batch(strategy, model, labels, n_labels):
    ask(model, X, labels, n_labels, strategy=strategy)


@both
@pytest.mark.parametrize("model", [LOGISTIC, RidgeClassifier()], ids=["proba", "decision"])
@pytest.mark.parametrize("n_labels", [0, 1, 30])
def test_labels_may_be_constant(strategy, model, n_labels):
    labels = np.c_[TAGS, 0 * TAGS[:, 0]]
    ask(model, X, labels, n_labels, strategy=strategy, target="multilabel")


def test_a_label_that_never_or_always_occurs_changes_nothing():
    expected = ask(LOGISTIC, X, TAGS)
    assert ask(LOGISTIC, X, np.c_[TAGS, 0 * TAGS[:, 0]]) == expected
    assert ask(LOGISTIC, X, np.c_[TAGS, 0 * TAGS[:, 0] + 1]) == expected


def test_units_of_columns_and_targets_change_nothing():
    assert ask(TREE, X * [1, 1024, 1, 1 / 64, 1], y * 4096) == ask(TREE, X, y)


@pytest.mark.parametrize("width", [5, 150])
def test_sparse_rows_give_the_batch_of_dense_ones(width):
    rows = sparse.random_array((120, width), density=0.4, random_state=0).tocsr()
    model, labels = KNeighborsRegressor(algorithm="brute"), rows @ np.arange(width)
    assert ask(model, rows, labels) == ask(model, rows.toarray(), labels)


def test_holes_and_categories_give_distances(caplog):
    table = pd.DataFrame({"size": X[:, 0], "kind": pd.Categorical(np.where(y > 14, "a", "b"))})
    encoded = make_column_transformer((OneHotEncoder(), ["kind"]), remainder="passthrough")
    for n_labels in (0, 30):
        ask(make_pipeline(encoded, SVR()), table, y, n_labels)
    table.loc[::4, "size"] = np.nan
    ask(HistGradientBoostingRegressor(max_iter=3, min_samples_leaf=3), table, y)
    assert not caplog.records


def test_texts_need_a_vectoriser_or_are_drawn(caplog):
    texts = np.array([f"word{i % 7} other{i % 11} third{i}" for i in range(120)], dtype=object)
    ask(make_pipeline(TfidfVectorizer(), Ridge()), texts, y)
    ask(make_pipeline(TfidfVectorizer(), LOGISTIC), texts, TAGS)
    assert not caplog.records
    ask(DummyRegressor(), [[{text}] for text in texts], y)
    assert "drawn at random" in caplog.text


@both
@pytest.mark.parametrize(
    ("model", "labels", "n_labels"),
    [(Ridge(), y, 30), (TREE, np.c_[y, -y], 30), (TREE, y, 3), (LOGISTIC, TAGS, 30)],
    ids=["linear", "outputs", "few", "labels"],
)
def test_fit_chooses_as_a_learner_and_scores_any_rows(strategy, model, labels, n_labels):
    given = labels.astype(float)
    given[n_labels:] = np.nan
    fitted = clone(strategy).set_params(estimator=model, n_instances=6).fit(X, given)
    assert (fitted.indices_ - n_labels).tolist() == ask(model, X, labels, n_labels, 6, strategy)
    scores = pickle.loads(pickle.dumps(fitted)).score_samples(X[n_labels:])
    assert fitted.score_samples(X[-5:]) == pytest.approx(scores[-5:])
    assert scores[fitted.indices_[0] - n_labels] >= np.quantile(scores, 0.7)


def test_the_margin_weighs_a_regressors_rows_alike_and_the_std_does_not():
    alike = qk.selection.variance_reduction(X[30:], 6, X_labeled=X[:30]).tolist()
    assert ask(SVR(), X, y, strategy=qk.VarianceReduction()) == alike
    by_std = qk.VarianceReduction(measure="std", power=200)
    assert ask(BayesianRidge(), X, y, strategy=by_std) != alike


def test_a_batch_goes_where_the_model_is_wrong():
    rows = np.random.default_rng(0).uniform(-1, 1, size=(260, 2))
    for side in (1, -1):
        learner = qk.ActiveLearner(
            WrongOnOneSide(side), X_training=rows[:30], y_training=rows[:30, 1]
        )
        assert (side * learner.query(rows[30:], n_instances=3)[1][:, 0] > 0).all()


def test_a_forest_gets_rows_with_more_labels_than_a_linear_model_does():
    forest = RandomForestClassifier(10, random_state=0)
    counts = [TAGS[30:][ask(model, X, TAGS, k=20)].sum() for model in (forest, LOGISTIC)]
    assert counts[0] > 1.3 * counts[1]


def test_rows_without_distances_are_ranked_by_their_most_doubtful_label(caplog):
    class Wrapped(KNeighborsClassifier):
        def fit(self, rows, labels):
            return super().fit([row[0]["x"] for row in rows], labels)

        def predict_proba(self, rows):
            return super().predict_proba([row[0]["x"] for row in rows])

    rows = [[{"x": row}] for row in X]
    picks = ask(Wrapped(4), rows, TAGS)
    proba = np.array(Wrapped(4).fit(rows[:30], TAGS[:30]).predict_proba(rows[30:]))
    assert (proba[:, picks, 1] == 0.5).any(axis=0).all()
    assert "ranked by margin alone" in caplog.text


@pytest.mark.slow
def test_a_large_batch_is_cut_into_regions():
    rows, labels = make_friedman1(2600, 5, random_state=0)
    for n_labels in (0, 30):
        picks = ask(TREE, rows, labels, n_labels, 600)
        assert np.abs(rows[n_labels:][picks].mean(axis=0) - 0.5).max() < 0.06


@pytest.mark.slow
@pytest.mark.parametrize("model", [Ridge(), SVR(C=10)], ids=repr)
def test_a_regressor_learns_more_than_from_random_rows(model):
    errors = np.zeros(2)
    for seed in range(5):
        rows, labels = make_friedman1(1300, 8, noise=0.5, random_state=seed)
        rows = (rows - 0.5) * 12**0.5
        for arm, strategy in enumerate([qk.AutoQuery(), qk.RandomQuery(random_state=seed)]):
            learner = taught(model, strategy, rows[:300], labels[:300], 5)
            errors[arm] += np.mean((learner.predict(rows[300:]) - labels[300:]) ** 2) ** 0.5
    assert errors[0] < 0.97 * errors[1]


@pytest.mark.slow
def test_rare_labels_are_learnt_sooner_than_from_random_rows():
    scores = np.zeros(2)
    for seed in range(3):
        rows = np.random.default_rng(seed).normal(size=(1500, 8))
        labels = (rows[:, :3] > 1.2).astype(int)
        for arm, strategy in enumerate([qk.AutoQuery(), qk.RandomQuery(random_state=seed)]):
            learner = taught(LOGISTIC, strategy, rows[:500], labels[:500], 4, 15)
            scores[arm] += f1_score(labels[500:], learner.predict(rows[500:]), average="micro") / 3
    assert scores[0] > scores[1] + 0.05


@both
@pytest.mark.slow
def test_many_labels_are_never_held_for_the_whole_pool(strategy):
    rows = np.random.default_rng(0).normal(size=(40_000, 4))
    labels = (np.random.default_rng(1).random((40, 1000)) < 0.1).astype(int)
    learner = qk.ActiveLearner(RidgeClassifier(), strategy)
    learner.teach(rows[:40], sparse.csr_array(labels))
    tracemalloc.start()
    try:
        learner.query(rows, n_instances=5)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 8 * len(rows) * 1000 / 2
