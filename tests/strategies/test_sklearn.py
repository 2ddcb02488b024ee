import numpy as np
import pandas as pd
import pytest
from imblearn.pipeline import make_pipeline as make_imblearn_pipeline
from imblearn.under_sampling import RandomUnderSampler
from samples import EXPORTED, N_LABELED, STRATEGIES, assert_batch, blobs, learner_for, mlp, seeking
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import querykit as qk

pytestmark = pytest.mark.slow

X, y = blobs()
is_labeled = np.arange(len(y)) < N_LABELED
partial_y = np.where(is_labeled, y, -1)


@pytest.fixture(params=STRATEGIES)
def strategy(request):
    return request.param(mlp(), n_instances=5, random_state=0)


# The checks label every row, which leaves nothing to choose.
@pytest.mark.filterwarnings("ignore:Every row has a label")
@pytest.mark.parametrize("cls", STRATEGIES)
@pytest.mark.parametrize("estimator", [None, mlp()], ids=["default", "given"])
def test_check_estimator_with_no_expected_failure(cls, estimator, monkeypatch):
    # The checks fit the default net hundreds of times.
    monkeypatch.setattr("querykit.base.MLPClassifier", lambda **_: mlp(max_iter=6))
    results = check_estimator(cls(estimator), on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 30


@pytest.mark.filterwarnings("ignore:Every row has a label")
@pytest.mark.parametrize("cls", [cls for cls in EXPORTED if cls not in STRATEGIES])
def test_check_estimator_on_a_strategy_for_regression(cls):
    results = check_estimator(cls(), on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 30


def test_fit_picks_what_a_learner_would(strategy):
    indices, _, scores = learner_for(strategy, X, y).query(X[N_LABELED:], return_metrics=True)
    strategy.fit(X, partial_y)
    assert np.array_equal(strategy.indices_, indices + N_LABELED)
    assert np.array_equal(strategy.scores_, scores)
    assert not hasattr(strategy.estimator, "coefs_")


@pytest.mark.parametrize(
    ("labels", "settings"),
    [
        (np.where(is_labeled, y, np.nan), {}),
        (np.where(is_labeled, y, None), {}),
        (np.where(is_labeled, y.astype(str), "-1"), {}),
        ([str(label) if known else -1 for label, known in zip(y, is_labeled, strict=True)], {}),
        (pd.Series(np.where(is_labeled, y.astype(str), "-1")), {}),
        (pd.Series(y, dtype="Int64").where(is_labeled), {}),
        (pd.Series(y).astype("string").where(is_labeled), {}),
        (pd.Series(y.astype(str), dtype="category").where(is_labeled), {}),
        (np.where(is_labeled, y - 1, 99), {"missing_label": 99}),
        (np.where(is_labeled, y.astype(str), "?"), {"missing_label": "?"}),
        (partial_y[:, None], {}),
    ],
)
def test_ways_to_mark_unlabelled_rows(strategy, labels, settings):
    expected = seeking(strategy, y[0]).fit(X, partial_y).indices_
    seeking(strategy, np.ravel(labels)[0])
    assert np.array_equal(strategy.set_params(**settings).fit(X, labels).indices_, expected)


def test_last_step_of_a_pipeline(strategy):
    pipeline = make_pipeline(StandardScaler(), strategy)
    mask = pipeline.fit_predict(X, partial_y)
    assert mask.dtype == bool
    assert np.flatnonzero(mask).tolist() == sorted(strategy.indices_)
    assert not mask[:N_LABELED].any()
    scores = pipeline.score_samples(X)
    np.testing.assert_allclose(scores[strategy.indices_[0]], strategy.scores_[0])
    np.testing.assert_allclose(pipeline.score_samples(X[50:53]), scores[50:53])
    assert not hasattr(strategy, "transform")


def test_a_frozen_estimator_makes_every_row_a_candidate(strategy):
    fitted = qk.TrajectoryClassifier(make_pipeline(StandardScaler(), mlp())).fit(X[:30], y[:30])
    strategy.set_params(estimator=FrozenEstimator(fitted))
    assert np.array_equal(strategy.fit(X).indices_, strategy(fitted, X)[0])
    proba = fitted.predict_proba(X)
    assert strategy.fit(X, np.where(is_labeled, 2 - y, -1)).indices_.min() >= N_LABELED
    assert np.array_equal(fitted.predict_proba(X), proba)


def test_fit_never_offers_a_labelled_row(strategy):
    with pytest.warns(UserWarning, match="pool is empty"):
        assert not strategy.fit_predict(X, y).any()


def test_fit_resample_returns_the_chosen_rows(strategy):
    frame, labels = pd.DataFrame(X, index=-np.arange(len(X))), pd.Series(partial_y)
    rows, chosen = strategy.fit_resample(frame, labels)
    pd.testing.assert_frame_equal(rows, frame.iloc[strategy.indices_])
    assert chosen.tolist() == [-1] * 5


def test_middle_of_an_imblearn_pipeline(strategy):
    last = KNeighborsClassifier(1)
    pipeline = make_imblearn_pipeline(StandardScaler(), strategy, last).fit(X, y)
    assert last.n_samples_fit_ == 5
    assert np.array_equal(pipeline.predict(X)[strategy.indices_], y[strategy.indices_])


def test_an_imblearn_pipeline_as_the_model(strategy):
    model = make_imblearn_pipeline(StandardScaler(), RandomUnderSampler(random_state=0), mlp())
    assert_batch(learner_for(strategy, X, y, model).query(X)[0], 5, len(X))


def test_sample_weights_follow_their_rows():
    weights = np.linspace(1, 9, len(y))
    strategy = qk.TopRank(LogisticRegression()).fit(X, partial_y, sample_weight=weights)
    expected = LogisticRegression().fit(X[is_labeled], y[is_labeled], weights[is_labeled])
    assert np.array_equal(strategy.estimator_.coef_, expected.coef_)


def test_classes_of_minus_and_plus_one_get_a_hint(caplog):
    qk.TopRank().fit(X, np.where(y, 1, -1))
    assert "missing_label=None" in caplog.text
