import threading
import tracemalloc
from functools import partial

import literal
import numpy as np
import pytest
from samples import Echo, blobs, learner_for, mlp
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import normalize
from sklearn.svm import SVC, LinearSVC

import querykit as qk

pytestmark = pytest.mark.usefixtures("small_chunks")
X, y = blobs()
MODEL = qk.TrajectoryClassifier(mlp(max_iter=16)).fit(X[:30], y[:30])
TRAJECTORY = np.array(list(MODEL.staged_predict_proba(X)))
OF_OTHER_TARGETS = ("label_entropy", "label_margin", "label_vibration", "spread", "value_vibration")


def expected_scores(name, **settings):
    given = TRAJECTORY[-1] if name in ("entropy", "margin", "least_confidence") else TRAJECTORY
    return np.array(getattr(literal, name)(given, **settings))


def assert_picks(strategy, scores, select=literal.top_k):
    indices, found = strategy(MODEL, X, 12)
    np.testing.assert_allclose(found, scores[indices], atol=1e-9)
    np.testing.assert_allclose(found, scores[select(scores, 12)], atol=1e-9)


@pytest.mark.parametrize(
    "name", sorted(set(qk.measures.__all__) - {"consistency", *OF_OTHER_TARGETS})
)
@pytest.mark.parametrize("by_name", [True, False])
def test_any_measure_goes_with_any_strategy(name, by_name):
    measure, scores = name if by_name else getattr(qk.measures, name), expected_scores(name)
    assert_picks(qk.TopRank(measure=measure), scores)
    assert_picks(qk.MinRank(measure=measure), -scores)
    assert_picks(qk.UniformBudget(measure=measure), scores, literal.uniform_bins)


def test_the_papers_strategies():
    settings = {"mu": 0.5, "n_frequencies": 2}
    fused = expected_scores("fused_vibration", alpha=0.7, **settings)
    assert_picks(qk.VibrationQuery(), expected_scores("vibration"))
    assert_picks(qk.VibrationQuery(**settings), expected_scores("vibration", **settings))
    assert_picks(qk.FusedFlipQuery(), expected_scores("fused_vibration"))
    assert_picks(qk.FusedFlipQuery(alpha=0.7, **settings), fused)
    assert_picks(
        qk.TopRank(measure=partial(qk.measures.fused_vibration, alpha=0.7, **settings)), fused
    )
    assert_picks(qk.UniformEntropyBudget(), expected_scores("entropy"), literal.uniform_bins)
    assert_picks(qk.TopRank(), expected_scores("entropy"))


def test_a_users_measure_sees_the_whole_pool():
    def unusual(proba):
        return np.abs(proba - proba.mean(axis=0)).sum(axis=1)

    def drift(trajectory):
        return trajectory[-1, :, 0] - trajectory[0, :, 0]

    assert_picks(qk.TopRank(measure=unusual), unusual(TRAJECTORY[-1]))
    assert_picks(qk.TopRank(measure=drift), drift(TRAJECTORY))


@pytest.mark.parametrize(
    ("measure", "message"), [("entrpy", "Did you mean .entropy"), (np.exp, "one score per row")]
)
def test_refuses_a_bad_measure(measure, message):
    with pytest.raises(ValueError, match=message):
        qk.TopRank(measure=measure)(MODEL, X)


@pytest.mark.parametrize("model", [LinearSVC(), RidgeClassifier(), SVC()])
@pytest.mark.parametrize("labels", [y, y > 0], ids=["three classes", "two"])
def test_margin_of_a_decision_function(model, labels):
    learner = learner_for(qk.TopRank(measure="margin"), X, labels, model)
    values = model.decision_function(X)
    gaps = np.abs(values) if values.ndim == 1 else np.diff(np.sort(values))[:, -1]
    assert learner.query(X, 9)[0].tolist() == literal.top_k(-gaps, 9)
    with pytest.raises(ValueError, match=r'no predict_proba\. Use measure="margin"'):
        learner.query(X, measure="entropy")


def test_margin_refuses_decisions_between_pairs():
    with pytest.raises(ValueError, match="ovr"):
        qk.TopRank(measure="margin")(SVC(decision_function_shape="ovo").fit(X, y), X)


@pytest.mark.parametrize("search", [False, True])
def test_k_center_measures_on_transformed_features(search):
    pipeline = make_pipeline(PCA(2), "passthrough", make_pipeline(LogisticRegression()))
    model = GridSearchCV(pipeline, {}, cv=2) if search else pipeline
    features = PCA(2).fit(X[:30]).transform(X)
    picks = learner_for(qk.KCenter(), X, y, model).query(X[30:], 9)[0]
    assert picks.tolist() == literal.k_center(features[30:], 9, features[:30])


def test_k_center_with_embed_and_cosine():
    strategy = qk.KCenter(embed=lambda rows: rows[:, 1:], metric="cosine")
    picks, _, scores = learner_for(strategy, X, y).query(X[30:], 9, return_metrics=True)
    unit = normalize(X[:, 1:])
    assert picks.tolist() == literal.k_center(unit[30:], 9, unit[:30])
    assert scores[0] == pytest.approx(1 - (unit[:30] @ unit[30 + picks[0]]).max())


def test_k_center_scores_are_distances_when_chosen(capsys):
    picks, scores = qk.KCenter(progress=True)(None, [[0.0], [1.0], [4.0], [10.0]], 4)
    assert picks.tolist() == [0, 3, 2, 1]
    assert scores.tolist() == [10, 10, 4, 1]
    assert "4/4" in capsys.readouterr().err


def test_random_picks_are_uniform():
    picks = [qk.RandomQuery(random_state=seed)(None, X[:10], 3)[0] for seed in range(600)]
    assert np.abs(np.bincount(np.ravel(picks)) - 180).max() < 45


def test_random_rounds_do_not_stay_near_earlier_picks():
    strategy = qk.RandomQuery(n_instances=10, random_state=0)
    first, second = (strategy(None, np.zeros(n))[0] for n in (100_000, 99_990))
    assert np.median(np.abs(first[:, None] - second).min(axis=0)) > 100


def test_n_jobs_scores_two_chunks_at_once():
    class Meeting(Echo):
        both = threading.Barrier(2, timeout=30)

        def predict_proba(self, X):
            if len(X) > 1:
                self.both.wait()
            return X

    pool = np.insert(np.tile([1.0, 0.0], (15, 1)), 11, 0.5, axis=0)
    assert qk.TopRank(n_jobs=2)(Meeting(), pool)[0].tolist() == [11]


def test_replay_holds_no_trajectory():
    model = qk.TrajectoryClassifier(mlp(max_iter=40)).fit(X, np.arange(len(X)) % 10)
    pool = np.tile(X, (1000, 1))
    tracemalloc.start()
    qk.FusedFlipQuery()(model, pool)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20 * len(pool) * 10 * 8 / 10
