"""Learners whose rows have several labels."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from samples import assert_batch, mlp
from scipy import sparse
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import ClassifierChain, MultiOutputClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, LinearSVC

import querykit as qk
from querykit import measures
from querykit.models import ModelAdapter

X = np.random.default_rng(0).normal(size=(80, 3))
Y = (X > 0.2).astype(int)
NAMES = np.array(["a", "b", "c"])
SETS = [set(NAMES[row == 1].tolist()) for row in Y]
MODELS = [
    OneVsRestClassifier(LogisticRegression()),
    OneVsRestClassifier(LinearSVC()),
    MultiOutputClassifier(LogisticRegression()),
    MultiOutputClassifier(LinearSVC()),
    ClassifierChain(LogisticRegression()),
    make_pipeline(StandardScaler(), RandomForestClassifier(5, random_state=0)),
    RidgeClassifier(),
    mlp(max_iter=40),
    None,
]


def linear():
    return OneVsRestClassifier(LogisticRegression())


@pytest.mark.parametrize("model", MODELS, ids=lambda model: str(model)[:30])
def test_the_loop_runs_from_no_labels_with_labels_that_never_or_always_occur(model):
    labels = np.c_[np.zeros(80, int), Y, np.ones(80, int)]
    learner, left = qk.ActiveLearner(clone(model, safe=False), random_state=0), np.arange(len(X))
    for size in (1, 1, 30):
        picks, rows = learner.query(X[left], size)
        assert_batch(picks, size, len(left))
        learner.teach(rows, labels[left[picks]])
        left = np.delete(left, picks)
        assert learner.predict(X).shape == labels.shape
    assert learner.target_ == "multilabel"
    assert (learner.predict(X) == labels).mean(axis=0).min() > 0.7
    assert np.array_equal(learner.estimator.predict(X), learner.predict(X))
    strategy = qk.TopRank(measure="max_margin")
    scores = learner.query(X, 80, strategy=strategy, return_metrics=True)[2]
    assert scores[0] > scores[-1]


@pytest.mark.parametrize(
    "labels",
    [
        Y.astype(bool),
        sparse.csr_matrix(Y),
        sparse.csc_array(Y),
        SETS,
        [frozenset(row) for row in SETS],
        pd.Series([sorted(row) for row in SETS]),
    ],
    ids=["bool", "csr", "csc", "sets", "frozensets", "lists"],
)
@pytest.mark.parametrize("model", [MODELS[0], MODELS[5]], ids=["ovr", "forest"])
def test_labels_come_back_as_given(model, labels):
    plain = qk.ActiveLearner(clone(model), qk.TopRank(), X[:30], Y[:30])
    learner = qk.ActiveLearner(clone(model), qk.TopRank(), X[:20], labels[:20])
    learner.teach(X[20:30], labels[20:30])
    for twin in (learner, clone(learner), pickle.loads(pickle.dumps(learner))):
        predicted, expected = twin.predict(X), plain.predict(X)
        if hasattr(labels, "toarray") or isinstance(labels, np.ndarray):
            assert (type(predicted), predicted.dtype) == (type(labels), labels.dtype)
            assert np.array_equal(sparse.csr_array(predicted).toarray(), expected)
        else:
            assert {type(row) for row in predicted} == {type(labels[0])}
            assert [sorted(row) for row in predicted] == [list(NAMES[row == 1]) for row in expected]
        assert np.array_equal(twin.query(X, 5)[0], plain.query(X, 5)[0])
        assert twin.score(X, labels) == plain.score(X, Y)


def test_a_forest_gives_its_own_probabilities_for_a_matrix_and_one_a_label_for_sets():
    forest = RandomForestClassifier(5, random_state=0)
    own = qk.ActiveLearner(clone(forest), None, X, Y).predict_proba(X)
    learner = qk.ActiveLearner(forest, None, X, SETS)
    assert learner.classes_.tolist() == ["a", "b", "c"]
    assert np.array_equal(learner.predict_proba(X), np.array(own)[:, :, 1].T)


@pytest.mark.parametrize("model", [MODELS[0], MODELS[5], None], ids=["ovr", "forest", "default"])
def test_names_may_come_one_by_one(model):
    learner = qk.ActiveLearner(clone(model, safe=False))
    learner.teach(X[:1], set())
    assert learner.predict(X[:2]).tolist() == [set(), set()]
    learner.teach(X[1:2], {"c"})
    assert learner.predict_proba(X).shape == (80, 1)
    assert_batch(learner.query(X, 3)[0], 3, 80)
    before = learner.predict(X)
    learner.teach(X[2:40], SETS[2:40], refit=False)
    assert np.array_equal(learner.predict(X), before)
    assert_batch(learner.query(X, 3)[0], 3, 80)
    learner.refit()
    assert learner.classes_.tolist() == ["a", "b", "c"]
    assert learner.score(X, SETS) > 0.5
    assert learner.score(X[:1], [{"unheard of"}]) == 0


def test_a_warm_model_starts_afresh_for_a_new_name():
    learner = qk.ActiveLearner(mlp(warm_start=True), None, X[:20], [s - {"a"} for s in SETS[:20]])
    learner.teach(X[20:40], SETS[20:40], only_new=True)
    assert learner.predict_proba(X).shape == (80, 3)


def test_a_chains_order_may_list_names_that_have_yet_to_occur():
    chain = ClassifierChain(LogisticRegression(), order=[2, 1, 0])
    learner = qk.ActiveLearner(chain, None, X[:20], [each - {"b"} for each in SETS[:20]])
    assert learner.predict_proba(X).shape == (80, 2)
    assert_batch(learner.query(X, 3)[0], 3, 80)


def test_a_wrapper_without_probabilities_is_told_which_model_to_calibrate():
    with pytest.raises(ValueError, match="wrap the classifier inside it"):
        qk.ActiveLearner(OneVsRestClassifier(LinearSVC()), qk.TopRank(), X, Y).query(X)


def test_a_table_is_matched_by_name():
    table = pd.DataFrame(Y, columns=NAMES)
    learner = qk.ActiveLearner(linear(), None, X[:20], table[:20])
    learner.teach(X[20:30], table[20:30][["c", "a", "b"]])
    learner.teach(X[30:31], Y[30])
    learner.teach(X[31:33], SETS[31:33])
    assert np.array_equal(learner.y_training, Y[:33])


@pytest.mark.parametrize(
    ("first", "bad", "message"),
    [
        (Y, Y[:2, :2], "have 3 labels each, and these have 2"),
        (Y, [[0, 1, 0], [0, 2, 0]], "other than 0 and 1 in row 1"),
        (Y, sparse.csr_array([[0, 1, 0], [0, -1, 0]]), "other than 0 and 1 in row 1"),
        (Y, [[0, np.nan, 0], [0, 1, 0]], "Missing labels .* in row 0"),
        (Y, [0, 1], "0/1 matrix of shape"),
        (Y, Y[:3], "2 rows and 3 labels"),
        (SETS, Y[:2], "does not say which name each column has"),
        (SETS, [{"a"}, None], "No set of labels in row 1"),
        (SETS, [{"a"}, "b"], "No set of labels in row 1"),
        (SETS, [{"a"}, {" "}], "without a name in row 1"),
        (SETS, [{"a"}, {7}], "mix strings and numbers"),
        (Y[:, 0], SETS[:2], "holds one class a row"),
    ],
)
def test_bad_labels_are_refused_and_nothing_is_lost(first, bad, message):
    learner = qk.ActiveLearner(linear(), None, X[:20], first[:20])
    before = learner.y_training, learner.predict(X)
    with pytest.raises(ValueError, match=message):
        learner.teach(X[20:22], bad)
    assert learner.y_training is before[0]
    assert np.array_equal(learner.predict(X), before[1])


def test_a_classifier_of_one_class_a_row_is_told_what_to_wrap_it_in():
    for labels in (Y, SETS):
        with pytest.raises(ValueError, match=r"several labels a row\. Use OneVsRest"):
            qk.ActiveLearner(LogisticRegression(), None, X, labels)


def test_a_strategy_for_one_class_refuses_the_first_sets():
    learner = qk.ActiveLearner(linear(), qk.Badge())
    with pytest.raises(ValueError, match="Badge serves classification"):
        learner.teach(X, SETS)
    assert learner.y_training is learner.target_ is None


def test_outputs_with_more_classes_still_serve_distances():
    learner = qk.ActiveLearner(RandomForestClassifier(3), qk.KCenter(), X[:9], Y[:9])
    learner.teach(X[9:20], Y[9:20] * 2)
    assert_batch(learner.query(X, 3)[0], 3, 80)
    assert learner.predict(X).max() == 2


@pytest.mark.parametrize("combine", ["mean", "max"])
@pytest.mark.parametrize("name", ["entropy", "margin"])
def test_a_measure_by_name_combines_the_labels(name, combine):
    strategy = qk.TopRank(measure=name if combine == "mean" else f"max_{name}")
    learner = qk.ActiveLearner(linear(), strategy, X[:20], Y[:20])
    expected = getattr(measures, f"label_{name}")(learner.predict_proba(X), combine=combine)
    indices, _, scores = learner.query(X, 80, return_metrics=True)
    assert np.allclose(scores, expected[indices])


@pytest.mark.parametrize("rows", [X, sparse.csr_array(X), pd.DataFrame(X, columns=NAMES)], ids=type)
@pytest.mark.parametrize("wrapper", [OneVsRestClassifier, MultiOutputClassifier])
def test_linear_models_are_scored_as_their_own_methods_do(wrapper, rows, monkeypatch):
    monkeypatch.setattr("querykit.models._multilabel._MOST_WEIGHTS", 9)
    learner = qk.ActiveLearner(wrapper(LogisticRegression()), None, rows, np.c_[Y[:, 0] * 0, Y])
    members, model = learner.estimator.estimators_, learner._model()
    assert np.allclose(model.predict_proba(rows).T, [m.predict_proba(rows)[:, 1] for m in members])
    assert np.allclose(
        model.decision_function(rows).T, [m.decision_function(rows) for m in members]
    )
    with pytest.raises(ValueError, match="NaN"):
        learner.query(rows * np.nan, strategy=qk.TopRank())


def test_vibration_follows_each_label():
    model = mlp(random_state=np.random.RandomState(0))
    by_hand = clone(model)
    stages = [by_hand.partial_fit(X, Y, classes=[0, 1, 2]).predict_proba(X) for _ in range(8)]
    learner = qk.ActiveLearner(model, qk.VibrationQuery(), X, SETS)
    indices, _, scores = learner.query(X, 80, return_metrics=True)
    assert np.allclose(scores, measures.label_vibration(stages[4:])[indices])
    assert_batch(learner.query(X, 3, strategy=qk.AutoQuery())[0], 3, 80)


def test_an_adapter_may_give_several_labels():
    class Signs(ModelAdapter):
        target = "multilabel"

        def predict_proba(self, X):
            return 1 / (1 + np.exp(0.2 - X))

    learner = qk.ActiveLearner(Signs(), qk.TopRank(measure="max_margin"), X, SETS)
    assert learner.predict(X).tolist() == SETS
    assert learner.query(X)[0] == abs(X - 0.2).min(axis=1).argmin()


def test_a_committee_says_that_it_takes_one_label_a_row():
    committee = qk.Committee([qk.ActiveLearner(linear(), None, X, SETS) for _ in range(2)])
    with pytest.raises(ValueError, match="one label per row"):
        committee.query(X)


@pytest.mark.slow
def test_many_sparse_labels_are_never_held_for_the_whole_pool():
    rng = np.random.default_rng(0)
    pool = rng.normal(size=(100_000, 4))
    labels = sparse.csr_array(rng.random((300, 1000)) < 0.01)
    learner = qk.ActiveLearner(RidgeClassifier(), None, pool[:300], labels)
    tracemalloc.start()
    try:
        for strategy in (qk.AutoQuery(), qk.TopRank(measure="margin")):
            assert_batch(learner.query(pool, 10, strategy=strategy)[0], 10, len(pool))
        assert sparse.issparse(learner.predict(pool))
        assert tracemalloc.get_traced_memory()[1] < 300e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("dtype", [bool, np.float32, np.int64])
def test_the_estimator_gets_a_matrix_in_the_type_given(dtype):
    learner = qk.ActiveLearner(RandomForestClassifier(2), None, X, Y.astype(dtype))
    assert learner.estimator.classes_[0].dtype == dtype
    assert_batch(learner.query(X, 3)[0], 3, 80)
    learner = qk.ActiveLearner(mlp(), qk.VibrationQuery(), X, Y.astype(dtype))
    assert_batch(learner.query(X, 3)[0], 3, 80)


def test_score_takes_the_labels_in_every_form_that_teach_does():
    table = pd.DataFrame(Y, columns=NAMES)
    learner = qk.ActiveLearner(linear(), None, X, table)
    for labels in (table[["c", "a", "b"]], table.astype("boolean"), SETS):
        assert learner.score(X, labels) == learner.score(X, Y)


def test_lists_of_names_may_be_equally_long_and_one_row_may_be_flat():
    learner = qk.ActiveLearner(None, None, X[:3], [["a", "c"], ["b", "c"], ["a", "b"]])
    learner.teach(X[3:4], ["b", "d"])
    assert learner.y_training[-2:].tolist() == [{"a", "b"}, {"b", "d"}]


def test_a_warm_forest_starts_afresh_for_a_new_name():
    forest = RandomForestClassifier(3, warm_start=True, random_state=0)
    expected = qk.ActiveLearner(clone(forest), None, X[:41], [*SETS[:40], {"_"}])
    learner = qk.ActiveLearner(forest, None, X[:40], SETS[:40])
    learner.teach(X[40:41], {"_"})
    assert np.array_equal(learner.predict_proba(X), expected.predict_proba(X))


@pytest.mark.parametrize(
    "labels", [[row & {"c"} for row in SETS], Y[:, 1:]], ids=["sets", "matrix"]
)
@pytest.mark.parametrize("is_frozen", [True, False], ids=["frozen", "warm"])
@pytest.mark.filterwarnings("ignore:Warm-start fitting without")
def test_a_fit_from_elsewhere_is_not_matched_to_fewer_labels(is_frozen, labels):
    model = RandomForestClassifier(2, warm_start=True).fit(X, Y)
    learner = qk.ActiveLearner(FrozenEstimator(model) if is_frozen else model)
    with pytest.raises(ValueError, match=r"fitted on 3 labels, and these rows have [12]"):
        learner.teach(X, labels)
    learner.teach(X, SETS)
    assert learner.predict_proba(X).shape == (80, 3)


def test_a_strategy_scores_all_labels_of_a_frozen_model():
    model = linear().fit(X, Y)
    strategy = qk.TopRank(FrozenEstimator(model)).fit(X, [{"c"}, set(), *[None] * 78])
    assert np.allclose(strategy.score_samples(X), measures.label_entropy(model.predict_proba(X)))


@pytest.mark.filterwarnings("ignore:Label .* is present in all training examples")
@pytest.mark.parametrize("inner", [LinearSVC(random_state=0), SVC()], ids=type)
def test_a_constant_label_is_sure_in_a_search_and_in_a_fit_from_elsewhere(inner):
    labels, strategy = np.c_[np.zeros(80, int), Y], qk.TopRank(measure="max_margin")
    plain = qk.ActiveLearner(OneVsRestClassifier(inner), strategy, X, labels)
    search = GridSearchCV(OneVsRestClassifier(inner), {"estimator__C": [1]}, cv=2)
    searched = qk.ActiveLearner(search, strategy, X, labels)
    elsewhere = qk.ActiveLearner(OneVsRestClassifier(inner).fit(X, labels), strategy)
    for learner in (searched, elsewhere):
        assert np.array_equal(learner.query(X, 5)[0], plain.query(X, 5)[0])
    assert np.array_equal(searched.predict(X), plain.predict(X))
