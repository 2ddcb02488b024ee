"""A tensor on the device, or a list of them, gives what an array gives."""

import copy
import inspect
from functools import partial

import numpy as np
import pytest
import torch
from domains import SOURCE, TARGET, TRUTH, Y_SOURCE, dial
from nets import net
from samples import STRATEGIES, blobs, mlp
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier
from teachers import teacher

import querykit as qk
from querykit import evaluation, measures, selection

X, y = blobs(60)
X = X.astype(np.float32)
PARTLY = np.where(np.arange(60) < 20, y, -1)
WEIGHTS = np.linspace(0.5, 2, 60, dtype=np.float32)
STACK = np.random.default_rng(0).dirichlet(np.ones(3), (4, 60)).astype(np.float32)
FAST = {"max_epochs": 6, "batch_size": 64}


def assert_same(call, on_device):
    """`call` takes a function that it applies to each of its arrays."""
    found, expected = call(on_device), call(lambda array: array)
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("name", measures.__all__)
def test_a_measure(name, on_device):
    measure = getattr(measures, name)
    values = STACK[0] if "proba" in inspect.signature(measure).parameters else STACK
    assert_same(lambda put: measure(put(values)), on_device)
    assert_same(lambda put: measure([put(part) for part in values]), on_device)


CALLS = {
    "top_k": lambda put: selection.top_k(put(WEIGHTS), 3),
    "uniform_bins": lambda put: selection.uniform_bins(put(WEIGHTS), 3),
    "k_center": lambda put: selection.k_center(put(X), 3, X_labeled=put(X[:5])),
    "herding": lambda put: selection.herding(put(X), 3, weights=put(WEIGHTS), X_labeled=put(X[:5])),
    "variance": lambda put: selection.variance_reduction(put(X), 3, weights=put(WEIGHTS)),
    "suspects": lambda put: evaluation.suspect_labels(put(X), put(y)),
    "audit": lambda put: evaluation.Audit(
        put(STACK[0]), classes=put(np.arange(3)), random_state=0
    ).query(30),
    "pool model": lambda put: qk.PoolClassifier().fit(put(X), put(PARTLY)).predict_proba(put(X)),
    "pool regressor": lambda put: qk.PoolRegressor().fit(put(X), put(X[:, 0])).predict(put(X)),
}


@pytest.mark.parametrize("name", CALLS)
def test_a_function_of_arrays(name, on_device):
    assert_same(CALLS[name], on_device)


@pytest.mark.parametrize("cls", STRATEGIES)
def test_a_strategy_with_a_model_on_the_cpu(cls, on_device):
    def picks(put):
        learner = qk.ActiveLearner(mlp(), cls(random_state=0), put(X[:20]), put(y[:20]))
        return learner.query(put(X), 4)[0]

    assert_same(picks, on_device)


MODELS = {
    "default": lambda device: None,
    "linear": lambda device: LogisticRegression(),
    "net on the CPU": lambda device: net(**FAST),
    "net": lambda device: net(**FAST, device=device),
    "pipeline": lambda device: make_pipeline(StandardScaler(), net(**FAST, device=device)),
    "teacher": lambda device: teacher(**FAST, device=device),
}


@pytest.mark.parametrize("model", MODELS)
def test_a_loop_from_no_labels(model, on_device, device):
    def loop(put):
        learner = qk.ActiveLearner(MODELS[model](device), random_state=0)
        for _ in range(2):
            picks, rows = learner.query(put(X), 9)
            learner.teach(rows, put(y[picks]))
        # Rows and labels in another form than before.
        learner.teach(X[:2], y[:2])
        learner.teach(put(X[2:3]), put(y[2:3])[0])
        return [*learner.predict_proba(put(X)).ravel(), learner.score(put(X), put(y))]

    assert_same(loop, on_device)


@pytest.mark.parametrize(
    ("make", "labels"),
    [
        (LogisticRegression, y),
        (Ridge, X[:, 0]),
        (partial(DecisionTreeClassifier, random_state=0), (X > 0) * 1),
    ],
    ids=["classes", "numbers", "several labels"],
)
def test_labels_and_sample_weights(make, labels, on_device):
    def taught(put):
        learner = qk.ActiveLearner(make(), None, X[:30], labels[:30])
        learner.teach(X[30:], put(labels[30:]), sample_weight=put(WEIGHTS[30:]))
        return [
            *learner.predict(X).ravel(),
            learner.score(X, put(labels), sample_weight=put(WEIGHTS)),
        ]

    assert_same(taught, on_device)


@pytest.mark.parametrize("kind", ["committee", "regressors", "trajectory", "pool regressor"])
def test_a_weighted_score(kind, on_device):
    truth = X[:, 0] + y if "regressor" in kind else y
    member = qk.ActiveLearner(Ridge() if "regressor" in kind else mlp(), None, X, truth)
    model = {
        "committee": lambda: qk.Committee([member, copy.deepcopy(member)]),
        "regressors": lambda: qk.CommitteeRegressor([member, copy.deepcopy(member)]),
        "trajectory": lambda: qk.TrajectoryClassifier(mlp()).fit(X, y),
        "pool regressor": lambda: qk.PoolRegressor().fit(X, truth),
    }[kind]()
    assert_same(lambda put: model.score(put(X), put(truth), sample_weight=put(WEIGHTS)), on_device)


def test_taught_tensors_leave_their_graph_behind(on_device):
    learner = qk.ActiveLearner(LogisticRegression(), None, on_device(X[:30]), on_device(y[:30]))
    learner.teach(on_device(X[30:]), on_device(y[30:]))
    assert not any(row.requires_grad for row in copy.deepcopy(learner).X_training)


class OwnModel(ClassifierMixin, BaseEstimator):
    def fit(self, X, y):
        self.classes_, self.weights_ = np.unique(y), X.new_ones(4, 3).cumsum(dim=1)
        return self

    def predict_proba(self, X):
        return (X @ self.weights_).softmax(dim=1).cpu().numpy()


def test_an_estimator_of_ones_own_gets_tensors_where_they_are(device):
    rows = torch.tensor(X).to(device)
    learner = qk.ActiveLearner(OwnModel(), qk.TopRank(), rows, y)
    assert learner.estimator.weights_.device.type == device
    assert len(learner.query(rows, 3)[0]) == 3


@pytest.mark.parametrize("make", [net, teacher])
def test_a_nets_classes(make, on_device, device):
    classes = np.array([7, 2, 5])
    model = make(**FAST, device=device, classes=on_device(classes))
    learner = qk.ActiveLearner(model, qk.Badge(), X, on_device(classes[y]))
    assert learner.classes_.tolist() == [7, 2, 5]
    assert set(learner.predict(X)) <= {7, 2, 5}
    assert len(learner.query(X, 3)[0]) == 3


def test_one_bit_classes_and_first_labels(on_device):
    def questions(put):
        first = {"X_training": put(X[:15]), "y_training": put(y[:15]), "classes": put(np.arange(3))}
        learner = qk.OneBitLearner(mlp(), put(X[15:]), budget=20, random_state=0, **first)
        return [(q.index, -1 if q.guess is None else q.guess) for q in learner.ask(10)]

    assert_same(questions, on_device)


def test_a_campaign(on_device, tmp_path_factory):
    def asked(put):
        path = tmp_path_factory.mktemp("campaign") / "labels.db"
        learner = qk.ActiveLearner(LogisticRegression(), qk.TopRank(), random_state=0)
        campaign = qk.Campaign(path, learner, put(X), classes=put(np.arange(3)))
        ids = campaign.ask(12)
        campaign.answer(ids, put(y[ids]))
        return campaign.ask(4)

    assert_same(asked, on_device)


def test_all_that_mean_teacher_is_told(on_device, device):
    def fitted(put):
        negatives = put(np.array([30, 31])), put(np.array([0, 1]))
        model = teacher(device=device, batch_size=64)
        model.fit(put(X), put(PARTLY), unlabeled_weight=put(WEIGHTS), negative_labels=negatives)
        return [*model.predict_proba(put(X)).ravel(), model.score(put(X), put(y), put(WEIGHTS))]

    assert_same(fitted, on_device)


@pytest.mark.parametrize("model", ["net", "teacher", "mlp"])
def test_self_training(model, on_device, device):
    def fitted(put):
        inner = mlp() if model == "mlp" else MODELS[model](device)
        wrapper = qk.VibrationSelfTraining(inner, n_cycles=1, random_state=0)
        return wrapper.fit(put(X), put(PARTLY)).predict_proba(put(X))

    assert_same(fitted, on_device)


@pytest.mark.filterwarnings("ignore:The target's predictions have collapsed")
def test_low_budget(on_device, device):
    def fitted(put):
        model = dial(device=device, max_epochs=2, batch_size=128)
        learner = qk.LowBudgetLearner(model, max_epochs=2, random_state=0)
        learner.adapt(put(SOURCE), put(Y_SOURCE), put(TARGET))
        picks, rows = learner.query(put(TARGET), n_instances=6)
        learner.teach(rows, put(TRUTH[picks]))
        return learner.predict_proba(put(TARGET))

    assert_same(fitted, on_device)


@pytest.mark.parametrize("blank", [None, -1, np.nan])
@pytest.mark.parametrize("order", [1, -1])
def test_a_list_of_labels_may_mix_tensors_and_blanks(blank, order, device):
    labels = [blank if label < 0 else torch.tensor(label).to(device) for label in PARTLY[::order]]
    found, expected = (
        teacher(device=device, batch_size=64).fit(X[::order], each).predict_proba(X)
        for each in (labels, PARTLY[::order])
    )
    np.testing.assert_allclose(found, expected, atol=1e-6)
