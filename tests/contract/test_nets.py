import copy
import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from nets import FailAt, Small, net, weights
from samples import assert_batch, blobs, learner_for
from scipy import sparse
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch import nn

import querykit as qk
from querykit.testing import check_strategy

pytestmark = pytest.mark.slow

X, y = blobs()
PIXELS = np.clip(X * 40 + 128, 0, 255).astype(np.uint8)


def one_round(learner, pool, labels=y):
    indices, rows = learner.query(pool)
    assert_batch(indices, 5, len(y))
    assert type(rows) is type(pool)
    learner.teach(rows, labels[indices])
    return indices


@pytest.mark.parametrize("cls", [qk.AutoQuery, qk.Badge, qk.VibrationQuery])
def test_the_public_contract_on_a_net(cls):
    check_strategy(cls(), estimator=net(max_epochs=6), sparse=True)


@pytest.mark.slow
def test_the_check_finds_a_net_for_a_strategy_that_needs_one():
    check_strategy(qk.Bald(source="dropout"))


@pytest.mark.parametrize(
    ("pool", "expects"),
    [
        (X, (torch.float32, (4,))),
        (X.tolist(), (torch.float32, (4,))),
        (pd.DataFrame(X).assign(flag=y > 0).drop(columns=0), (torch.float32, (4,))),
        (sparse.csc_array(X), (torch.float32, (4,))),
        (torch.tensor(X, requires_grad=True), (torch.float32, (4,))),
        (X.reshape(-1, 2, 2), (torch.float32, (2, 2))),
        (PIXELS.reshape(-1, 1, 2, 2), (torch.uint8, (1, 2, 2))),
        (torch.tensor(PIXELS), (torch.uint8, (4,))),
        (PIXELS.astype(np.int64), (torch.int64, (4,))),
    ],
    ids=["float64", "list", "frame", "sparse", "tensor", "series", "images", "pixels", "tokens"],
)
def test_floats_are_cast_and_all_else_arrives_intact(strategy, pool, expects):
    labels = torch.tensor(y, dtype=torch.int32)
    one_round(learner_for(strategy, pool, labels, net(module__expects=expects)), pool, labels)


def test_a_plain_net_inside_a_pipeline(strategy):
    scaled = StandardScaler().fit(X[:30]).transform(X)
    piped, direct = (
        qk.ActiveLearner(model, strategy, rows[:30], y[:30], random_state=0)
        for model, rows in [(make_pipeline(StandardScaler(), net()), X), (net(), scaled)]
    )
    assert np.array_equal(one_round(piped, X), one_round(direct, scaled))


def test_a_module_that_works_in_place_leaves_the_pool_alone(strategy):
    def picks(inplace):
        torch.manual_seed(0)
        module = nn.Sequential(nn.ELU(inplace=inplace), Small())
        return learner_for(strategy, pool, y, net(module)).query(pool, return_metrics=True)[2]

    pool = X.astype(np.float32)
    assert np.array_equal(picks(True), picks(False))
    assert np.array_equal(pool, X.astype(np.float32))


@pytest.mark.parametrize("warm_start", [False, True])
def test_a_module_instance_restarts_unless_warm(strategy, warm_start):
    module = Small()
    initial = weights(module)
    learner = learner_for(strategy, X, y, net(module, warm_start=warm_start))
    first = weights(learner.estimator.module_)
    learner.refit()
    assert torch.equal(weights(learner.estimator.module_), first) != warm_start
    assert torch.equal(weights(module), initial)


def test_a_query_leaves_no_trace(strategy):
    learner = learner_for(strategy, X, y, net(module__dropout=0.5, module__batch_norm=True))
    module = learner.estimator.module_
    module.body[1].eval()

    def state():
        modes = [(part.training, len(part._forward_pre_hooks)) for part in module.modules()]
        return modes, weights(module).tolist(), torch.get_rng_state().tolist()

    before, proba = state(), learner.predict_proba(X)
    picks = learner.query(X)[0]
    assert np.array_equal(learner.query(X, n_jobs=2)[0], picks)
    assert np.array_equal(learner.predict_proba(X), proba)
    assert state() == before
    assert not any(hooks for _, hooks in before[0])


@pytest.mark.parametrize(
    "duplicate", [copy.deepcopy, clone, lambda it: pickle.loads(pickle.dumps(it))]
)
def test_copies_after_a_query_pick_the_same(strategy, duplicate):
    learner = qk.ActiveLearner(net(Small()), strategy, X[:30], y[:30] * 3, random_state=0)
    picks = learner.query(X)[0]
    assert np.array_equal(one_round(duplicate(learner), X, y * 3), picks)


@pytest.mark.parametrize(
    ("warm_start", "error"), [(False, RuntimeError), (True, KeyboardInterrupt)]
)
def test_a_failed_or_interrupted_teach_changes_nothing(strategy, warm_start, error):
    def make():
        model = net(warm_start=warm_start, optimizer=torch.optim.Adam, lr=0.05, callbacks=[fault])
        return qk.ActiveLearner(model, strategy, X[:30], y[:30], random_state=0)

    fault = FailAt(error=error)
    learner, untroubled = make(), make()
    fault.epoch = 3
    with pytest.raises(error):
        learner.teach(X[30:], y[30:])
    fault.epoch = None
    assert len(learner.estimator.history) == 8
    assert np.array_equal(one_round(learner, X), one_round(untroubled, X))
    assert np.array_equal(learner.predict_proba(X), untroubled.predict_proba(X))
