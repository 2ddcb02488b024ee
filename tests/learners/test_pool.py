"""``ActiveLearner()``, and the pool model in the other learners, campaigns and studies."""

import pickle
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from samples import STRATEGIES, assert_batch, texts
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.datasets import make_blobs, make_moons
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.feature_selection import SelectKBest
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline

import querykit as qk
from querykit import bench
from querykit.models import _pool, _pool_fitting
from querykit.strategies import _own_kernel
from querykit.testing import check_strategy

X, y = make_blobs(160, 4, centers=4, random_state=3)


def loop(learner, rows=X, labels=y, rounds=3, k=4):
    left = np.arange(len(labels))
    for _ in range(rounds):
        idx, chosen = learner.query(
            [rows[i] for i in left] if type(rows) is list else rows[left], k
        )
        learner.teach(chosen, labels[left[idx]])
        left = np.delete(left, idx)
    return learner


@pytest.fixture
def readings(monkeypatch):
    """The sizes of the pools that a pool model has done its work on."""
    sizes, views = [], _pool.PoolViews
    monkeypatch.setattr(_pool, "PoolViews", lambda *a: sizes.append(len(a[1])) or views(*a))
    return sizes


def test_the_plain_loop_learns_from_the_pool_and_reads_it_once(readings):
    rows, labels = make_moons(300, noise=0.06, random_state=0)
    assert loop(qk.ActiveLearner(), rows, labels).score(rows, labels) > 0.98
    assert readings == [300]


def test_the_first_batch_has_a_row_of_each_group():
    assert sorted(y[qk.ActiveLearner().query(X, 4)[0]]) == [0, 1, 2, 3]


def test_another_pool_is_read_and_a_few_new_rows_are_not(readings):
    learner = loop(qk.ActiveLearner(), X[:80], y[:80], rounds=1)
    learner.query(X[:82], 2)
    learner.query(X[80:100], 2)
    learner.query(X[100:], 2)
    assert readings == [80, 100, 64]
    assert learner.score(X, y) > 0.95


def test_labels_that_come_before_the_pool_are_trained_on_again_with_it():
    rows, labels = make_moons(300, noise=0.06, random_state=0)
    learner = qk.ActiveLearner(X_training=rows[:10], y_training=labels[:10])
    before = learner.score(rows, labels)
    learner.query(rows[10:])
    assert learner.score(rows, labels) > before + 0.05


def test_a_pool_larger_than_the_graph(monkeypatch, readings):
    for module in (_pool, _pool_fitting, _own_kernel):
        monkeypatch.setattr(module, "MOST_NODES", 50)
    assert loop(qk.ActiveLearner(), rounds=5).score(X, y) > 0.95
    assert readings == [50]


def test_a_pool_of_five_rows_is_labelled_to_its_end():
    learner = loop(qk.ActiveLearner(), X[:5], y[:5], rounds=5, k=1)
    assert learner.score(X[:5], y[:5]) == 1


def test_one_class_so_far_and_a_class_that_comes_late():
    learner, first = qk.ActiveLearner(), np.flatnonzero(y == 2)[:3]
    learner.teach(X[first], ["c"] * 3)
    assert learner.predict(X[:2]).tolist() == ["c", "c"]
    words = np.array([*"abcd"])[y]
    loop(learner, X[y > 0], words[y > 0])
    assert learner.classes_.tolist() == [*"bcd"]
    assert loop(learner, X, words, rounds=1).score(X, words) > 0.95


def test_minus_one_is_a_label_to_the_learner():
    assert loop(qk.ActiveLearner(), X, y - 1).score(X, y - 1) > 0.95
    assert loop(qk.ActiveLearner(), X[y > 0], y[y > 0] - 1).score(X, y - 1) <= 0.75


def test_no_copy_is_asked_for_while_other_rows_are_left():
    pool = np.vstack([np.repeat(X[:3], 2000, axis=0), X[3:13]])
    assert len(np.unique(qk.ActiveLearner().query(pool, 13)[1], axis=0)) == 13


def test_the_same_seed_a_pickle_and_a_clone_go_on_alike():
    learner = loop(qk.ActiveLearner(random_state=1))
    expected = learner.query(X, 5)[0]
    twins = loop(qk.ActiveLearner(random_state=1)), pickle.loads(pickle.dumps(learner))
    for twin in (*twins, clone(learner)):
        assert np.array_equal(twin.query(X, 5)[0], expected)


def test_a_pool_that_is_refused_leaves_the_model_as_it_was():
    learner = loop(qk.ActiveLearner())
    before = learner.predict_proba(X)
    with pytest.raises(ValueError, match=r"Infinite.*\b7\b"):
        learner.query(np.where(np.arange(160)[:, None] == 7, np.inf, X + 1))
    assert np.array_equal(learner.predict_proba(X), before)


def test_texts_behind_a_vectoriser_that_is_fitted_on_the_pool():
    rows, labels = texts()
    learner = qk.ActiveLearner(make_pipeline(TfidfVectorizer(), qk.PoolClassifier()))
    assert loop(learner, rows, labels).score(rows, labels) > 0.8
    assert len(learner.estimator[0].vocabulary_) == 60


def test_the_first_batch_is_spread_behind_a_transformer_of_ones_own():
    class Halved(TransformerMixin, BaseEstimator):
        def fit(self, X, y=None):
            return self

        def transform(self, X):
            return X / 2

    learner = qk.ActiveLearner(make_pipeline(Halved(), qk.PoolClassifier()), random_state=0)
    assert sorted(y[learner.query(X, n_instances=4)[0]]) == [0, 1, 2, 3]


def test_a_frozen_vectoriser_keeps_its_words():
    rows, labels = texts()
    frozen = FrozenEstimator(TfidfVectorizer().fit([*rows, "bitcoin"]))
    learner = loop(qk.ActiveLearner(make_pipeline(frozen, qk.PoolClassifier())), rows, labels)
    assert learner.score(rows, labels) > 0.8
    assert len(learner.estimator[0].vocabulary_) == 61


def test_the_vectoriser_follows_new_words_and_new_parameters():
    learner = loop(
        qk.ActiveLearner(make_pipeline(TfidfVectorizer(), qk.PoolClassifier())), *texts()
    )
    learner.teach(["bitcoin", "mortgage"], [3, 4])
    assert learner.predict(["mortgage", "bitcoin"]).tolist() == [4, 3]
    learner.set_params(estimator__tfidfvectorizer__max_features=20).refit()
    assert len(learner.estimator[0].vocabulary_) == 20


def test_a_fit_on_other_columns_drops_the_last_pool():
    assert loop(qk.ActiveLearner()).fit(X[:40, :3], y[:40]).score(X[:, :3], y) > 0.9


def test_a_model_that_came_fitted_keeps_its_pool(readings):
    model = qk.PoolClassifier().fit(X, np.where(np.arange(160) < 12, y, -1))
    qk.ActiveLearner(model, None, X[:12], y[:12]).teach(X[12:20], y[12:20])
    assert readings == [160]


def test_an_interrupted_query_is_done_again(readings):
    learner = qk.ActiveLearner(X_training=X[:12], y_training=y[:12])
    with (
        patch.object(_pool, "sharpness", side_effect=KeyboardInterrupt),
        pytest.raises(KeyboardInterrupt),
    ):
        learner.query(X)
    loop(learner)
    assert readings == [12, 160, 160]


def test_a_query_leaves_a_committees_members_bagged():
    committee = qk.Committee([qk.ActiveLearner(random_state=0) for _ in range(2)], random_state=0)
    committee.teach(X[:20], y[:20], bootstrap=True)
    committee.query(X[20:], 5)
    assert not np.allclose(*(member.predict_proba(X) for member in committee), atol=0.01)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: qk.ActiveLearner(strategy=qk.RandomQuery()), "query_strategy="),
        (lambda: qk.ActiveLearner(qk.RandomQuery()), "first argument is the model"),
        (lambda: qk.ActiveLearner(X), "first argument is the model"),
        (lambda: qk.ActiveLearner(qk.PoolClassifier), "parentheses"),
        (lambda: loop(qk.ActiveLearner()).predict(pd.Series(X[0])), "one axis"),
        (
            lambda: qk.ActiveLearner(make_pipeline(TfidfVectorizer(), qk.PoolClassifier())).query(
                pd.DataFrame({"text": texts()[0]})
            ),
            "needs one column",
        ),
    ],
)
def test_a_newcomers_mistake_is_named(mistake, message):
    with pytest.raises((TypeError, ValueError), match=message):
        mistake()


def test_labels_whose_index_is_not_that_of_the_rows_are_warned_of(caplog):
    rows, labels = pd.DataFrame(X).iloc[[7, 3, 5]], pd.Series(y)
    for aligned in (labels[rows.index], pd.Series(y[rows.index])):
        qk.ActiveLearner().teach(rows, aligned)
    assert not caplog.text
    qk.ActiveLearner().teach(rows, labels[[3, 5, 7]])
    assert "paired by position" in caplog.text


def test_a_step_that_needs_labels_hides_the_pool_and_that_is_said(caplog):
    learner = qk.ActiveLearner(make_pipeline(SelectKBest(k=3), qk.PoolClassifier()), random_state=0)
    assert "SelectKBest needs labels" in caplog.text
    assert loop(learner, k=10).score(X, y) > 0.9


def test_class_vectors_guide_the_first_batch():
    vectors = {label: X[y == label].mean(axis=0) for label in range(4)}
    learner = qk.ActiveLearner(qk.PoolClassifier(class_vectors=vectors))
    assert learner.score(X, y) > 0.9
    assert loop(learner, rounds=1, k=1).score(X, y) > 0.9


@pytest.mark.parametrize("cls", STRATEGIES)
def test_every_strategy_that_needs_no_epochs_or_members(cls):
    if cls in (qk.Bald, qk.VibrationQuery, qk.FusedFlipQuery):
        with pytest.raises(ValueError, match="PoolClassifier"):
            qk.ActiveLearner(None, cls())
    else:
        assert_batch(loop(qk.ActiveLearner(None, cls()), rounds=2).query(X, 5)[0], 5, len(X))


def test_the_default_strategy_keeps_the_contract_with_it():
    check_strategy(qk.AutoQuery(), estimator=qk.PoolClassifier())


def test_in_a_committee(readings):
    committee = qk.Committee([qk.ActiveLearner(random_state=seed) for seed in range(2)])
    assert loop(committee, k=8).score(X, y) > 0.95
    assert readings == [160, 160]


def test_with_yes_no_questions(readings):
    learner = qk.OneBitLearner(qk.PoolClassifier(), X, budget=60, classes=range(4), random_state=0)
    for _ in range(3):
        for question in learner.ask(20):
            label = y[question.index]
            learner.tell(question, label if question.guess is None else label == question.guess)
    assert learner.score(X, y) > 0.95
    assert readings == [160]


def test_a_campaign_goes_on_alike_after_it_is_opened_again(tmp_path, readings):
    table = pd.DataFrame(X, columns=[*"abcd"]).assign(kind=np.where(X[:, 0] > 0, "up", "down"))
    campaigns = [qk.Campaign(tmp_path / f"{n}.db", qk.ActiveLearner(), table) for n in range(2)]
    for campaign in campaigns:
        for _ in range(2):
            asked = campaign.ask(5)
            campaign.answer(asked, y[asked])
    assert readings == [160, 160]
    reopened = qk.Campaign(tmp_path / "1.db", qk.ActiveLearner(), table)
    assert np.array_equal(reopened.ask(5), campaigns[0].ask(5))
    assert reopened.learner.score(table, y) > 0.95


def test_the_runner_gives_it_the_pool_and_never_the_test_rows(readings):
    budget = {"initial": 0, "batch": 4, "rounds": 2, "seeds": 1, "test_size": 60}
    table = bench.run("pool", ["AutoQuery"], X, y, **budget).table
    assert table[table["strategy"] == "AutoQuery"]["score"].min() > 0.95
    assert set(readings) == {100}
