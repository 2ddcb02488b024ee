"""Modules, pools and probabilities in half precision, one kind of which numpy does not have."""

import numpy as np
import pytest
import torch
from nets import Small, net
from samples import STRATEGIES
from scipy import sparse
from sklearn.datasets import load_iris
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import scale
from torch.utils.data import TensorDataset, default_collate

import querykit as qk
from querykit import measures, nn, selection

X, y = load_iris(return_X_y=True)
X = scale(X)
KNOWN = np.arange(0, 150, 5)
pytestmark = pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=str)


def module(dtype):
    torch.manual_seed(0)
    return Small(dropout=0.2).to(dtype)


@pytest.mark.parametrize("cls", STRATEGIES, ids=lambda cls: cls.__name__)
def test_every_strategy_queries_a_half_precision_net(cls, dtype):
    pool = torch.tensor(X, dtype=dtype)
    learner = qk.ActiveLearner(net(module(dtype)), cls(), pool[KNOWN], y[KNOWN])
    idx, rows = learner.query(pool, n_instances=5)
    assert len(set(idx)) == 5
    assert rows.dtype == dtype
    assert torch.equal(rows, pool[idx])


@pytest.mark.parametrize(
    ("container", "settings"),
    [
        *((container, {}) for container in (np.asarray, sparse.csr_array, torch.tensor, list)),
        (np.asarray, {"iterator_valid__collate_fn": default_collate}),
    ],
)
def test_a_half_precision_net_learns_from_any_rows(container, settings, dtype):
    learner = qk.ActiveLearner(net(module(dtype), **settings), None, container(X[KNOWN]), y[KNOWN])
    idx, rows = learner.query(container(X), n_instances=5)
    learner.teach(rows, y[idx])
    assert learner.score(container(X), y) > 0.7
    np.testing.assert_allclose(learner.predict_proba(container(X)).sum(axis=1), 1, rtol=1e-6)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_a_half_precision_mean_teacher_learns(container, dtype):
    model = nn.MeanTeacherClassifier(
        module(dtype), perturb=nn.GaussianNoise(), lr=0.5, batch_size=32, random_state=0, verbose=0
    )
    learner = qk.ActiveLearner(model, qk.TopRank(measure=nn.Consistency()))
    learner.teach(container(X[KNOWN]), y[KNOWN], X_unlabeled=container(X))
    assert learner.score(container(X), y) > 0.7
    assert len(learner.query(container(X), n_instances=5)[0]) == 5


@pytest.mark.parametrize("container", [torch.clone, list, TensorDataset])
@pytest.mark.parametrize("cls", [qk.AutoQuery, qk.KCenter, qk.Badge])
def test_a_half_precision_pool_gives_the_picks_of_its_values(cls, container, dtype):
    pool = torch.tensor(X, dtype=dtype)
    learner = qk.ActiveLearner(net(), cls(random_state=0), X[KNOWN], y[KNOWN])
    idx, rows = learner.query(container(pool), n_instances=5)
    assert np.array_equal(idx, learner.query(pool.float(), n_instances=5)[0])
    learner.teach(rows, y[idx])


def test_a_scikit_learn_model_takes_a_half_precision_pool(dtype):
    pool = torch.tensor(X, dtype=dtype)
    learner = qk.ActiveLearner(LogisticRegression(), None, X[KNOWN], y[KNOWN])
    idx, rows = learner.query(pool, n_instances=5)
    assert np.array_equal(idx, learner.query(pool.float(), n_instances=5)[0])
    learner.teach(rows, y[idx])
    assert learner.fit(pool, y).score(pool, y) > 0.9


@pytest.mark.parametrize("name", measures.__all__)
def test_measures_take_half_precision(name, dtype):
    logits = 3 * torch.randn(5, 40, 7, generator=torch.Generator().manual_seed(0))
    proba = logits.to(dtype).softmax(dim=-1)
    proba = (
        proba[0]
        if name.removeprefix("label_") in ("entropy", "margin", "least_confidence")
        else proba
    )
    measure = getattr(measures, name)
    for given in (proba, list(proba)):
        np.testing.assert_allclose(measure(given), measure(proba.float().numpy()), atol=1e-6)


def test_selections_take_half_precision(dtype):
    rows = torch.tensor(X, dtype=dtype)
    for choose in (selection.top_k, selection.uniform_bins):
        assert np.array_equal(choose(rows[:, 0], 5), choose(rows[:, 0].float(), 5))
    for choose in (selection.k_center, selection.herding):
        found, expected = (choose(each, 5, X_labeled=each[:3]) for each in (rows, rows.float()))
        assert np.array_equal(found, expected)
