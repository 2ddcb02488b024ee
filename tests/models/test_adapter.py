"""A model that is no estimator, brought in by a subclass of ModelAdapter."""

import pickle

import numpy as np
import pytest
from samples import STRATEGIES, assert_batch, mlp, seeking
from scipy.special import softmax
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_iris
from sklearn.ensemble import RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.metrics import get_scorer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

import querykit as qk
from querykit import bench
from querykit._compat import PICKLE_FORMAT
from querykit.base import QueryStrategy, Requirements, ScoreStrategy
from querykit.models import ModelAdapter, TrajectoryClassifier

X, CODES = load_iris(return_X_y=True)
y = np.array(["c", "a", "b"])[CODES]


class Centroids(ModelAdapter):
    def fit(self, X, y, sample_weight=None):
        weights = np.ones(len(y)) if sample_weight is None else sample_weight
        self.means_ = [np.average(X[y == c], 0, weights[y == c]) for c in np.unique(y)]

    def predict_proba(self, X):
        return softmax(-np.linalg.norm(X[:, None] - self.means_, axis=2), axis=1)


class Staged(Centroids):
    def staged_predict_proba(self, X):
        return (self.predict_proba(X + shift) for shift in (0.6, 0.4, 0.2, 0))

    def member_proba(self, X):
        return self.staged_predict_proba(X)

    def embed(self, X):
        return X[:, 2:]


class Fixed(ModelAdapter):
    classes_ = ("c", "a", "b")

    def predict_proba(self, X):
        return softmax(-np.abs(X[:, 3:] - [0.2, 1.3, 2.0]) * 5, axis=1)


MODELS = {
    "bare": Centroids,
    "staged": Staged,
    "fixed": Fixed,
    "pipeline": lambda: make_pipeline(StandardScaler(), Centroids()),
    "fixed in a pipeline": lambda: make_pipeline(
        StandardScaler(with_mean=False, with_std=False), Fixed()
    ),
}


@pytest.fixture(params=MODELS)
def model(request):
    return MODELS[request.param]()


def needing(**requirements):
    class Needy(QueryStrategy):
        def requirements(self):
            return Requirements(**requirements)

        def select(self, query):
            return query.top(query.pool[:, 0])

    return Needy()


def assert_learns(learner):
    assert learner.score(X, y) > 0.75
    assert (learner.classes_[learner.predict_proba(X).argmax(axis=1)] == learner.predict(X)).all()


def run_loop(learner):
    for _ in range(3):
        idx, rows = learner.query(X, n_instances=6)
        learner.teach(rows, y[idx])
    return learner


def test_in_a_learner_and_its_copies(model):
    learner = run_loop(qk.ActiveLearner(model, random_state=0))
    for twin in (learner, clone(learner), pickle.loads(pickle.dumps(learner))):
        assert np.array_equal(twin.query(X, 4)[0], learner.query(X, 4)[0])
        assert_learns(twin)


def test_in_a_committee(model):
    members = [qk.ActiveLearner(model), qk.ActiveLearner(LogisticRegression())]
    committee = run_loop(qk.Committee(members, random_state=0))
    assert_learns(committee)
    assert_learns(clone(committee))
    assert set(committee.vote(X)[:, 0]) == set(y)


def test_in_a_one_bit_learner(model):
    learner = qk.OneBitLearner(
        model, X, budget=40, X_training=X[::25], y_training=y[::25], random_state=0
    )
    while questions := learner.ask(20):
        learner.tell(
            questions, [y[q.index] if q.guess is None else y[q.index] == q.guess for q in questions]
        )
    assert_learns(learner)


def test_in_a_campaign(model, tmp_path):
    fresh = clone(model)
    campaign = qk.Campaign(tmp_path / "c.db", qk.ActiveLearner(model, random_state=0), X)
    for _ in range(3):
        asked = campaign.ask(6)
        campaign.answer(asked, y[asked])
    assert_learns(campaign.learner)
    assert_learns(qk.Campaign(tmp_path / "c.db", qk.ActiveLearner(fresh), X).learner)


def test_in_the_runner(model, tmp_path):
    settings = {"initial": 0, "batch": 8, "rounds": 2, "seeds": 1, "out": tmp_path}
    results = bench.run(
        model, ["AutoQuery"], X, y, scoring=["accuracy", "neg_log_loss"], **settings
    )
    assert not len(results.failures)
    assert results.table.groupby("strategy")["score"].last().min() > 0.7
    assert not hasattr(model, "means_")


@pytest.mark.parametrize("cls", STRATEGIES)
def test_with_every_strategy_in_a_learner_and_alone(cls):
    learner = qk.ActiveLearner(Staged(), seeking(cls(n_instances=5), y[0]), X[::10], y[::10])
    assert_batch(learner.query(X)[0], 5, len(X))
    strategy = seeking(cls(Staged(), n_instances=5), y[0])
    strategy.fit(X, np.where(np.arange(150) % 10, None, y))
    assert_batch(strategy.indices_, 5, len(X))
    assert strategy.score_samples(X).shape == (150,)


def test_its_fit_gets_the_weights():
    learner = qk.ActiveLearner(model := Centroids())
    learner.teach(X[::25], y[::25], refit=False, sample_weight=[1, 0] * 3)
    learner.refit()
    assert np.array_equal(model.means_, X[[50, 100, 0]])


def test_a_failed_fit_leaves_it_as_it_was():
    learner = qk.ActiveLearner(Centroids(), None, X[:100:10], y[:100:10])
    with pytest.raises(ZeroDivisionError):
        learner.teach(X[100:102], y[100:102], sample_weight=[0, 0])
    assert learner.classes_.tolist() == ["a", "c"]
    assert learner.score(X[:100], y[:100]) == 1


def test_refit_mends_what_a_failed_fit_changed_inside_an_attribute():
    class Nested(Centroids):
        def __init__(self):
            self.parts, self.inner = {"means": []}, LogisticRegression()

        def fit(self, X, y, fails=False):
            self.inner.fit(X, y)
            super().fit(X, y)
            self.parts["means"][:] = self.means_
            if fails:
                raise MemoryError

    learner = qk.ActiveLearner(model := Nested(), None, X[:100:10], y[:100:10])
    with pytest.raises(MemoryError):
        learner.teach(X[100:102], y[100:102], fails=True)
    assert (len(learner.y_training), len(learner.classes_), len(model.inner.classes_)) == (10, 2, 2)
    assert (len(model.means_), len(model.parts["means"])) == (2, 3)
    learner.refit()
    assert len(model.parts["means"]) == 2


@pytest.mark.parametrize(
    "attributes", [{"classes_": ["a", "b", "c"]}, {"n_classes_": 3}, {"history_": []}], ids=str
)
def test_attributes_that_are_set_before_training_are_no_fit(attributes):
    vars(model := Centroids()).update(attributes)
    assert_learns(run_loop(qk.ActiveLearner(model, qk.TopRank(), random_state=0)))


@pytest.mark.parametrize(
    "wrap", [lambda model: model, lambda model: make_pipeline(StandardScaler(), model)]
)
def test_a_fit_outside_a_learner_counts_and_gives_the_labels(wrap):
    (model := wrap(Centroids())).fit(X, y)
    assert_learns(qk.ActiveLearner(model))
    assert qk.TopRank()(FrozenEstimator(model).fit(X, y), X)[1] > 0


@pytest.mark.parametrize("form", [lambda method: method, property], ids=["method", "property"])
def test_is_fitted_and_classes_may_ask_a_model_inside(form):
    class Wrapper(ModelAdapter):
        is_fitted = form(lambda self: hasattr(self.inner, "classes_"))
        classes_ = property(lambda self: self.inner.classes_)

        def __init__(self, inner):
            self.inner = inner

        def fit(self, X, y):
            self.inner.fit(X, y)

        def predict_proba(self, X):
            return self.inner.predict_proba(X)

    assert_learns(qk.ActiveLearner(Wrapper(LogisticRegression().fit(X, y))))
    assert_learns(run_loop(qk.ActiveLearner(Wrapper(LogisticRegression()), random_state=0)))


class Reordered(ModelAdapter):
    """A fitted estimator, with its columns rolled by one."""

    def __init__(self, inner):
        self.inner, self.classes_ = inner, np.roll(inner.classes_, 1)


class ReorderedProba(Reordered):
    def predict_proba(self, X):
        return np.roll(self.inner.predict_proba(X), 1, axis=1)

    def member_proba(self, X):
        return [self.predict_proba(X)] * 3

    staged_predict_proba = member_proba


class ReorderedDecision(Reordered):
    def decision_function(self, X):
        values = self.inner.decision_function(X)
        return -values if values.ndim == 1 else np.roll(values, 1, axis=1)


@pytest.mark.parametrize(
    ("adapter", "start", "metric"),
    [
        (ReorderedProba, 0, "neg_log_loss"),
        (ReorderedProba, 0, "roc_auc_ovr"),
        (ReorderedProba, 50, "neg_log_loss"),
        (ReorderedProba, 50, "roc_auc"),
        (ReorderedDecision, 0, "top_k_accuracy"),
        (ReorderedDecision, 0, "accuracy"),
        (ReorderedDecision, 50, "roc_auc"),
        (ReorderedDecision, 50, "accuracy"),
    ],
)
def test_unsorted_classes_give_the_scores_of_sorted_ones(adapter, start, metric):
    data, scorer = (X[start:], y[start:]), get_scorer(metric)
    inner = LogisticRegression().fit(*data)
    assert scorer(qk.ActiveLearner(adapter(inner)), *data) == pytest.approx(scorer(inner, *data))


@pytest.mark.parametrize("method", ["member_proba", "staged_predict_proba"])
def test_a_strategy_sees_members_and_epochs_in_sorted_columns(method):
    class FirstColumn(ScoreStrategy):
        def score_rows(self, model, rows):
            return next(iter(getattr(model, method)(rows)))[:, 0]

    model = ReorderedProba(LogisticRegression().fit(X, y))
    assert set(y[FirstColumn()(model, X, 10)[0]]) == {"a"}


def test_a_mixin_without_a_fit_hides_no_other_and_labels_may_have_any_name():
    class Embeds(Centroids):
        def embed(self, X):
            return X[:, :2]

    class Counts(Centroids):
        def fit(self, rows, labels):
            Centroids.fit.__wrapped__(self, rows, labels)
            self.count = len(labels)

    (model := type("Both", (Embeds, Counts), {})()).fit(rows=X, labels=y)
    assert (model.count, model.predict(X[:1])) == (150, y[:1])


def test_a_one_bit_learner_refuses_an_adapter_without_probabilities_at_once():
    with pytest.raises(ValueError, match="predict_proba"):
        qk.OneBitLearner(ReorderedDecision(LinearSVC().fit(X, y)), X, budget=9)


class Failing(Centroids):
    def __init__(self, method, fail):
        self.method, self.fail = method, fail

    def fit(self, X, y):
        (self.fail if self.method == "fit" else super().fit)(X, y)

    def predict_proba(self, X):
        self.fail(X, y[::50])


def raising(message):
    def fail(X, y):
        raise ValueError(message)

    return fail


@pytest.mark.parametrize("method", ["fit", "predict_proba"])
@pytest.mark.parametrize(
    "fail", [raising("The checkpoint is corrupt."), lambda X, y: np.stack([X, y])]
)
def test_a_campaign_raises_an_adapters_own_error(method, fail, tmp_path):
    campaign = qk.Campaign(tmp_path / "c.db", qk.ActiveLearner(Failing(method, fail)), X)
    campaign.answer([0, 50, 100], y[::50], refit=False)
    with pytest.raises(ValueError, match=r"corrupt|same shape") as failure:
        campaign.ask(3)
    assert "more labels" not in str(failure.value)


def test_a_campaign_raises_the_error_of_an_adapters_own_predict(tmp_path):
    class Predicts(Centroids):
        def predict(self, X):
            raise ValueError("The service is down.")

        predict_proba = predict

    campaign = qk.Campaign(tmp_path / "c.db", qk.ActiveLearner(Predicts()), X)
    campaign.answer([0, 50, 100], y[::50])
    with pytest.raises(ValueError, match=r"^The service is down.$"):
        campaign.ask(3)


@pytest.mark.parametrize("fail", [raising("Too few rows."), CalibratedClassifierCV().fit])
def test_a_campaign_goes_on_if_an_adapter_lacks_labels(fail, tmp_path, caplog):
    campaign = qk.Campaign(tmp_path / "c.db", qk.ActiveLearner(Failing("fit", fail)), X)
    campaign.answer([0, 50, 100], y[::50])
    assert len(campaign.ask(3)) == 3
    assert "Its error" in caplog.text


@pytest.mark.parametrize(
    ("strategy", "methods"),
    [
        (qk.Bald(), "member_proba or staged_predict_proba"),
        (qk.TopRank(measure="margin"), "predict_proba or decision_function"),
    ],
)
def test_a_refusal_names_each_method_that_would_do(strategy, methods):
    with pytest.raises(ValueError, match=f"needs {methods}, which Reordered lacks"):
        strategy(Reordered(LinearSVC().fit(X, y)), X)


@pytest.mark.parametrize(
    ("strategy", "method"),
    [
        (qk.VibrationQuery(), "staged_predict_proba"),
        (needing(needs={"members"}), "member_proba"),
    ],
)
def test_a_refusal_names_the_method_to_write(strategy, method):
    with pytest.raises(ValueError, match=f"Centroids offers no {method}. Write that method"):
        qk.ActiveLearner(Centroids(), strategy)


@pytest.mark.parametrize(
    ("need", "lacks", "has"),
    [
        ("proba", LinearSVC(), LogisticRegression()),
        ("decision", RandomForestClassifier(3), LinearSVC()),
        ("trajectory", LogisticRegression(), mlp()),
        ("members", LogisticRegression(), RandomForestClassifier(3)),
        (("members", "trajectory"), LogisticRegression(), mlp()),
    ],
)
def test_a_need_is_refused_or_met(need, lacks, has):
    strategy = needing(needs={need})
    with pytest.raises(ValueError, match=f"Needy needs .*, and {type(lacks).__name__} "):
        qk.ActiveLearner(lacks, strategy, X[::10], y[::10]).query(X)
    assert qk.ActiveLearner(has, strategy, X[::10], y[::10]).query(X)[0] == X[:, 0].argmax()


TARGETS = {
    "classification": (LogisticRegression(), y),
    "regression": (LinearRegression(), X[:, 0]),
    "multilabel": (RandomForestClassifier(3), np.c_[CODES > 0, CODES > 1]),
}


@pytest.mark.parametrize("served", TARGETS)
@pytest.mark.parametrize("given", TARGETS)
def test_a_strategy_serves_only_its_targets(given, served):
    model, labels = TARGETS[given]
    arguments = clone(model), needing(targets={served}), X[::10], labels[::10]
    if given == served:
        assert qk.ActiveLearner(*arguments).query(X)[0] == X[:, 0].argmax()
    else:
        with pytest.raises(ValueError, match=f"Needy serves {served}, and .* is a .*{given}"):
            qk.ActiveLearner(*arguments)


@pytest.mark.parametrize("model", [mlp(), RidgeClassifier()], ids=["mlp", "ridge"])
def test_a_model_that_takes_either_target_is_told_by_its_fit(model):
    strategy = needing(targets={"classification"})
    assert len(strategy(clone(model).fit(X, y), X)[0]) == 1
    with pytest.raises(ValueError, match="is a multilabel model"):
        strategy(clone(model).fit(X, TARGETS["multilabel"][1]), X)


@pytest.mark.parametrize("form", [np.asarray, list, np.vstack], ids=["flat", "list", "column"])
def test_one_decision_value_per_row_predicts_by_its_sign(form):
    class Threshold(ModelAdapter):
        classes_ = ("short", "long")

        def decision_function(self, X):
            return form(X[:, 0] - 6)

    predicted = qk.ActiveLearner(Threshold()).predict(X)
    assert predicted.tolist() == np.where(X[:, 0] > 6, "long", "short").tolist()


def test_an_adapter_that_a_learner_trained_predicts_labels_by_itself():
    learner = qk.ActiveLearner(Centroids(), None, X, y)
    assert learner.estimator.predict(X[::50]).tolist() == learner.predict(X[::50]).tolist()


@pytest.mark.parametrize(
    ("requirements", "message"),
    [
        ({"needs": {"probas"}}, "Did you mean 'proba'"),
        ({"needs": "proba"}, "must be a set"),
        ({"targets": {"regresion"}}, "Did you mean 'regression'"),
    ],
)
def test_a_misspelt_requirement_is_refused(requirements, message):
    with pytest.raises(ValueError, match=message):
        Requirements(**requirements)


@pytest.mark.parametrize(
    "make",
    [
        qk.AutoQuery,
        lambda: qk.ActiveLearner(LogisticRegression(), len),
        lambda: qk.Committee([qk.ActiveLearner(mlp()), qk.ActiveLearner(mlp())]),
        lambda: qk.OneBitLearner(mlp(), X, budget=9, classes=[0, 1]),
        lambda: TrajectoryClassifier(mlp()),
    ],
)
def test_a_pickle_of_a_newer_format_is_refused(make, monkeypatch):
    with monkeypatch.context() as later_release:
        later_release.setattr("querykit._compat.PICKLE_FORMAT", PICKLE_FORMAT + 1)
        written = pickle.dumps(make())
    with pytest.raises(ValueError, match=f"format {PICKLE_FORMAT + 1}.*Upgrade querykit"):
        pickle.loads(written)
