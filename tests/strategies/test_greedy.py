"""Greedy sampling against the paper's own loop."""

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.linear_model import Ridge

import querykit as qk


def literal(space, pool, predicted, X, y, k):
    picks = []
    for _ in range(k):
        inputs = cdist(pool, np.r_[X, pool[picks]]) if space != "outputs" else 1
        outputs = cdist(predicted, np.r_[y, predicted[picks]]) if space != "inputs" else 1
        nearest = (inputs * outputs).min(axis=1)
        nearest[picks] = -1
        picks.append(nearest.argmax())
    return picks


@pytest.mark.parametrize("space", ["both", "inputs", "outputs"])
@pytest.mark.parametrize("n_outputs", [1, 2])
@pytest.mark.parametrize(("container", "offset"), [(np.asarray, 1e5), (sparse.csr_array, 0)])
def test_the_picks_are_those_of_the_plain_loop(space, n_outputs, container, offset, monkeypatch):
    monkeypatch.setattr("querykit.selection._greedy._SHORTLIST", 16)
    rng = np.random.default_rng(n_outputs)
    rows = rng.normal(size=(400, 3)) + offset
    y = np.sin(rows[:100, :n_outputs]) * [1, 100][:n_outputs]
    learner = qk.ActiveLearner(Ridge(), qk.GreedySampling(space=space), container(rows[:100]), y)
    pool, unit = rows[100:], y.std(axis=0)
    predicted = learner.predict(container(pool)).reshape(300, -1)
    expected = literal(space, pool, predicted / unit, rows[:100], y / unit, 40)
    assert learner.query(container(pool), 40)[0].tolist() == expected


def test_without_labels_it_starts_nearest_to_the_mean():
    X = np.array([[0.0], [10.0], [4.0], [1.0]])
    assert qk.ActiveLearner(Ridge(), qk.GreedySampling()).query(X, 3)[0].tolist() == [2, 1, 0]


def test_score_samples_gives_the_first_picks_distance():
    X = np.random.default_rng(0).normal(size=(30, 2))
    strategy = qk.GreedySampling().fit(X, np.r_[X[:10, 0], [np.nan] * 20])
    assert strategy.score_samples(X[10:]).max() == pytest.approx(strategy.scores_[0])


def test_an_unknown_space_is_refused():
    with pytest.raises(ValueError, match="space must be one of"):
        qk.ActiveLearner(Ridge(), qk.GreedySampling(space="x"))
