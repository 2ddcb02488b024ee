"""Every strategy keeps the contract for each kind of target that it serves, and refuses others."""

import re

import numpy as np
import pytest
from samples import EXPORTED, blobs
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.multioutput import MultiOutputClassifier

import querykit as qk
from querykit.testing import check_strategy

X, _ = blobs()
MODELS = {
    "regression": RandomForestRegressor(3),
    "multilabel": MultiOutputClassifier(LogisticRegression()),
}
OTHERS = [
    qk.GreedySampling(space="inputs"),
    qk.GreedySampling(space="outputs"),
    qk.TopRank(measure="max_margin"),
    qk.TopRank(measure="max_vibration"),
    qk.VarianceReduction(measure="std"),
]
PAIRS = [(each, target) for each in [*(cls() for cls in EXPORTED), *OTHERS] for target in MODELS]


def serves(strategy, target):
    return target in strategy.requirements().targets


@pytest.mark.slow
@pytest.mark.parametrize(("strategy", "target"), [p for p in PAIRS if serves(*p)], ids=repr)
def test_the_contract_holds(strategy, target):
    check_strategy(strategy, target=target)


@pytest.mark.parametrize(("strategy", "target"), [p for p in PAIRS if not serves(*p)], ids=repr)
def test_another_kind_is_refused_when_the_learner_is_built(strategy, target):
    with pytest.raises(ValueError, match=f"is a {target} model. These strategies") as refusal:
        qk.ActiveLearner(MODELS[target], strategy)
    named = re.findall(r"(\w+)\(\)", str(refusal.value))
    assert {"AutoQuery", "TopRank", "KCenter"} <= set(named)
    for name in named:
        qk.ActiveLearner(MODELS[target], getattr(qk, name)())


def test_the_usual_strategies_serve_every_kind():
    names = "AutoQuery VarianceReduction KCenter MaxHerding TypiClust ProbCover TopRank"
    for name in [*names.split(), "UniformBudget"]:
        assert len(getattr(qk, name)().requirements().targets) == 3


def test_a_regressor_without_a_deviation_is_told_what_would_work():
    with pytest.raises(ValueError, match="a standard deviation, and Ridge has none") as refusal:
        qk.ActiveLearner(Ridge(), qk.TopRank())
    assert "GreedySampling()" in str(refusal.value)
    assert "TopRank()" not in str(refusal.value)
    assert "CalibratedClassifierCV" not in str(refusal.value)


def test_fit_takes_minus_one_for_a_value_and_nan_for_no_target():
    y = np.r_[-1.0, -1.0, 0.5, np.full(len(X) - 3, np.nan)]
    strategy = qk.TopRank(n_instances=len(X) - 3).fit(X, y)
    assert sorted(strategy.indices_) == list(range(3, len(X)))


def test_fit_takes_minus_one_beside_whole_numbers_for_no_class():
    y = np.r_[101.0, 350.0, 720.0, np.full(len(X) - 3, -1)]
    assert qk.KCenter(n_instances=5).fit(X, y).indices_.min() >= 3


@pytest.mark.parametrize("blank", [-1, np.nan])
def test_fit_takes_a_blank_row_of_a_matrix_or_none_among_sets_for_no_labels(blank):
    Y = (X[:, :3] > np.median(X[:, :3], axis=0)).astype(float)
    Y[30:] = blank
    sets = [set(np.flatnonzero(row).tolist()) for row in Y[:30]] + [None] * 90
    picks = qk.TopRank(n_instances=5).fit(X, Y).indices_
    assert picks.min() >= 30
    assert np.array_equal(picks, qk.TopRank(n_instances=5).fit(X, sets).indices_)
    Y[3, 0] = blank
    with pytest.raises(ValueError, match="partly missing in row 3"):
        qk.TopRank().fit(X, Y)
