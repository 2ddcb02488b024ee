"""A torch module in the place of an estimator, and Datasets in the place of arrays."""

import copy
import pickle

import numpy as np
import pytest
import torch
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from skorch.callbacks import LRScheduler
from skorch.helper import SliceDataset
from torch.nn import Dropout, Linear, LogSoftmax, ReLU, Sequential, Sigmoid, Softmax
from torch.utils.data import Dataset, Subset

import querykit as qk
from querykit import nn

X, y = load_digits(return_X_y=True)
X, y = X[:400] / 16, y[:400]


@pytest.fixture(autouse=True)
def few_steps(monkeypatch, request):
    if "defaults" not in request.node.name:
        monkeypatch.setitem(nn._bare._FROM_SCRATCH, "min_steps", 60)
        monkeypatch.setitem(nn._bare._FROM_SCRATCH, "max_epochs", 6)
        monkeypatch.setitem(nn._bare._COMMON, "lr", 0.03)


def mlp(n_outputs=10, *end):
    torch.manual_seed(0)
    return Sequential(Linear(64, 32), ReLU(), Dropout(0.1), Linear(32, n_outputs), *end)


class Pairs(Dataset):
    def __init__(self, rows=X, labels=y):
        self.rows, self.labels, self.n_read = rows, labels, 0

    def __len__(self):
        return len(self.rows)

    def __getitem__(self, position):
        self.n_read += 1
        return self.rows[position], self.labels[position]


def test_the_defaults_learn_from_thirty_labels_and_leave_the_module_alone():
    module, names = mlp(), np.array(list("abcdefghij"))[y]
    before = copy.deepcopy(module.state_dict())
    learner = qk.ActiveLearner(module, None, X[:30], names[:30], random_state=0)
    assert learner.score(X[30:], names[30:]) > 0.75
    assert all(torch.equal(before[name], value) for name, value in module.state_dict().items())
    assert learner.estimator.optimizer_.param_groups[0]["lr"] == learner.estimator.lr


@pytest.mark.parametrize("end", [Softmax(dim=1), LogSoftmax(dim=1)])
def test_a_final_softmax_changes_nothing(end):
    plain, ended = (
        qk.ActiveLearner(module, None, X[:40], y[:40], random_state=0).predict_proba(X)
        for module in (mlp(), mlp(10, end))
    )
    np.testing.assert_allclose(plain, ended, atol=1e-3)


@pytest.mark.parametrize("end", [(), (Sigmoid(),), (Sigmoid(), torch.nn.Flatten(0))])
def test_one_output_serves_two_classes(end):
    labels = np.where(y == 0, "zero", "other")
    learner = qk.ActiveLearner(mlp(1, *end), qk.Badge(), X[:60], labels[:60], random_state=0)
    assert learner.score(X, labels) > 0.97
    assert learner.predict_proba(X).min() < 0.01
    assert len(learner.query(X, n_instances=3)[0]) == 3


def test_the_labels_decide_between_classes_numbers_and_sets():
    values = StandardScaler().fit_transform(X[:, [20]] + X[:, [42]]).ravel()
    learner = qk.ActiveLearner(mlp(1), random_state=0)
    assert learner.target_ is None
    idx, rows = learner.query(X, n_instances=100)
    learner.teach(rows, values[idx])
    assert learner.target_ == "regression"
    assert learner.score(X, values) > 0.8
    assert clone(learner).score(X, values) == learner.score(X, values)
    tags = [{"odd" if digit % 2 else "even", "low" if digit < 5 else "high"} for digit in y]
    for end in (), (Sigmoid(),):
        tagger = qk.ActiveLearner(mlp(4, *end), None, X[:100], tags[:100], random_state=0)
        assert tagger.score(X, tags) > 0.7


def test_unscaled_targets_are_warned_of(caplog):
    qk.ActiveLearner(mlp(1), None, X[:50], 1e6 + X[:50, 20], random_state=0)
    assert "worse than their mean" in caplog.text


def test_nan_in_the_rows_stops_the_fit():
    with pytest.raises(ValueError, match="NaN or infinite"):
        qk.ActiveLearner(mlp(), None, np.r_[X[:20], X[:1] * np.nan], y[:21])


def test_a_setting_outlasts_the_change_of_target():
    learner = qk.ActiveLearner(mlp(1)).set_params(estimator__max_epochs=2)
    learner.teach(X[:20], X[:20, 20] + 0.01)
    assert len(learner.estimator.history) == 2


def test_the_other_learners_and_the_strategies_take_a_module():
    partly = np.where(np.arange(400) < 40, y, -1)
    assert len(qk.VibrationQuery(mlp(), n_instances=4).fit(X, partly).indices_) == 4
    model = qk.TrajectoryClassifier(mlp()).fit(X[:40], y[:40])
    assert len(list(model.staged_predict_proba(X))) == 3
    bits = qk.OneBitLearner(mlp(), X[40:], budget=20, X_training=X[:40], y_training=y[:40])
    assert bits.ask(10)
    low = qk.LowBudgetLearner(mlp(), max_epochs=2).adapt(X[:100], y[:100], X[100:])
    idx, rows = low.query(X[100:], n_instances=5)
    low.teach(rows, y[100:][idx])
    assert low.score(X[100:], y[100:]) > 0.7


def test_a_strategy_takes_a_module_as_trained():
    module = mlp().eval()
    proba = module(torch.tensor(X, dtype=torch.float32)).softmax(1).detach().numpy()
    idx, _ = qk.TopRank()(module, X, 5)
    assert idx.tolist() == np.argsort(-qk.measures.entropy(proba))[:5].tolist()


def test_a_module_in_a_pipeline_is_told_how_to_be_wrapped():
    with pytest.raises(TypeError, match=r"nn\.as_net\(module\)"):
        qk.ActiveLearner(make_pipeline(StandardScaler(), mlp()))
    model = make_pipeline(StandardScaler(), nn.as_net(mlp()))
    learner = qk.ActiveLearner(model, None, X[:60], y[:60], random_state=0)
    twin = pickle.loads(pickle.dumps(learner))
    assert twin.score(X, y) == learner.score(X, y) > 0.6


def test_a_frozen_batch_norm_keeps_its_statistics():
    frozen = torch.nn.BatchNorm1d(64).requires_grad_(False)
    learner = qk.ActiveLearner(Sequential(frozen, mlp()), None, X[:40], y[:40])
    assert not learner.estimator.module_[0].running_mean.any()


class Wrapper(qk.models.ModelAdapter):
    def __init__(self):
        self.parts = [mlp().eval()]

    def predict_proba(self, rows):
        return self.parts[0](torch.tensor(rows, dtype=torch.float32).flatten(1)).softmax(1)


@pytest.mark.parametrize(
    ("strategy", "rows", "is_said"),
    [
        (qk.Badge(), X, True),
        (qk.AutoQuery(), X.reshape(-1, 8, 8), True),
        (qk.AutoQuery(), X, False),
        (qk.Badge(embed=np.sqrt), X, False),
        (qk.TopRank(), X, False),
    ],
)
def test_raw_pixels_behind_a_wrapper_are_warned_of(strategy, rows, is_said, caplog):
    strategy(Wrapper(), rows, 3)
    assert caplog.text.count("such as raw pixels") == is_said


@pytest.mark.parametrize("view", [lambda data: data, SliceDataset])
def test_a_dataset_equals_its_array_as_a_pool_and_as_taught_rows(view):
    plain = qk.ActiveLearner(mlp(), qk.Badge(), X[:30], y[:30], random_state=0)
    learner = qk.ActiveLearner(mlp(), qk.Badge(), Subset(Pairs(), range(30)), random_state=0)
    idx, rows = learner.query(view(Pairs()), n_instances=10)
    assert idx.tolist() == plain.query(X, n_instances=10)[0].tolist()
    assert isinstance(rows, SliceDataset) == (view is SliceDataset)
    learner.teach(rows, SliceDataset(Pairs(), idx=1)[idx])
    plain.teach(X[idx], y[idx])
    np.testing.assert_allclose(
        learner.predict_proba(view(Pairs())), plain.predict_proba(X), atol=1e-6
    )


@pytest.mark.parametrize("view", [lambda data: data, SliceDataset])
@pytest.mark.filterwarnings("ignore:The target's predictions have collapsed")
def test_a_low_budget_learner_adapts_on_datasets_without_loading_them(view):
    # Nothing random, since a DataLoader takes a number from torch's stream.
    module = Sequential(torch.nn.BatchNorm1d(64), mlp()[0])
    settings = {"max_epochs": 3, "steps_per_epoch": 4, "batch_size": 16, "verbose": 0, "lr": 0.3}
    net = nn.CoDIALClassifier(module, perturb=torch.sqrt, **settings)
    source, target = Pairs(), Pairs(X / 2)
    learner = qk.LowBudgetLearner(net, max_epochs=2, random_state=0)
    plain = clone(learner).adapt(X, y, X / 2)
    learner.adapt(view(source), y, view(target))
    assert source.n_read < len(source)
    idx, rows = learner.query(view(target), n_instances=8)
    assert idx.tolist() == plain.query(X / 2, n_instances=8)[0].tolist()
    learner.teach(rows[:4], y[idx[:4]])
    learner.teach(Subset(target, idx[4:]), None)
    plain.teach(X[idx] / 2, y[idx])
    proba = learner.predict_proba(view(target))
    np.testing.assert_allclose(proba, plain.predict_proba(X / 2), atol=1e-5)


def test_sample_weights_decide_between_contradicting_labels():
    rows, labels = np.r_[X[:10], X[:10]], np.r_[y[:10], (y[:10] + 1) % 10]
    for heavy in slice(10), slice(10, 20):
        weights = np.full(20, 0.01)
        weights[heavy] = 1
        learner = qk.ActiveLearner(mlp(), None, rows, labels, sample_weight=weights, random_state=0)
        assert learner.predict(X[:10]).tolist() == labels[heavy].tolist()


def test_a_loss_of_ones_own_gets_logits_and_torchs_other_losses_are_refused():
    class Own(torch.nn.Module):
        def forward(self, logits, truth):
            return torch.nn.functional.cross_entropy(logits, truth)

    own, usual = (
        qk.ActiveLearner(net, None, X[:30], y[:30], random_state=0).predict_proba(X)
        for net in (nn.as_net(mlp(), criterion=Own), mlp())
    )
    np.testing.assert_allclose(own, usual, atol=1e-5)
    with pytest.raises(ValueError, match="NLLLoss does not take"):
        nn.as_net(mlp(), criterion=torch.nn.NLLLoss)
    binary = nn.as_net(mlp(1), criterion=torch.nn.BCEWithLogitsLoss)
    with pytest.raises(ValueError, match="Leave the criterion out"):
        qk.ActiveLearner(binary, None, X[:30], y[:30] % 2)


def test_a_scheduler_replaces_the_schedule_and_a_warm_start_passes_over_its_rows_once():
    halving = LRScheduler("ExponentialLR", gamma=0.5, step_every="batch")
    learner = qk.ActiveLearner(nn.as_net(mlp(), callbacks=[halving]), None, X[:30], y[:30])
    assert learner.estimator.optimizer_.param_groups[0]["lr"] < 1e-12
    learner.teach(X[30:35], y[30:35], only_new=True)
    assert [len(epoch["batches"]) for epoch in learner.estimator.history[5:7]] == [10, 1]


def test_a_loader_without_batches_is_refused():
    net = nn.as_net(mlp(), iterator_train__drop_last=True)
    with pytest.raises(ValueError, match="no batch"):
        net.fit(X[:20].astype("float32"), y[:20])


def test_the_labels_in_dict_rows_never_reach_the_module():
    class Named(Sequential):
        def forward(self, x):
            return super().forward(x)

    class Dicts(Pairs):
        def __getitem__(self, position):
            return dict(zip(("x", "label"), super().__getitem__(position), strict=True))

    learner = qk.ActiveLearner(Named(*mlp()), qk.TopRank(), Subset(Dicts(), range(30)))
    idx, rows = learner.query(Dicts(), n_instances=5)
    assert rows["label"].tolist() == y[idx].tolist()
    learner.teach({"x": X[idx]}, y[idx])
    assert learner.score({"x": X}, y) == learner.score(Dicts(), None) > 0.6
    assert qk.ActiveLearner(mlp(), None, Subset(Dicts(), range(30))).score(Dicts(), None) > 0.6


def test_an_item_that_is_a_list_is_a_pair_only_if_it_looks_like_one():
    learner = qk.ActiveLearner(mlp())
    learner.teach(Subset([[X[at], y[at]] for at in range(20)], range(20)), None)
    assert learner.X_training.shape == (20, 64)
    with pytest.raises(ValueError, match="must yield"):
        learner.teach(Subset(X.tolist(), range(5)), None)


def test_lazy_layers_take_their_shapes_in_the_copy_that_trains():
    module = Sequential(torch.nn.LazyBatchNorm1d(), torch.nn.LazyLinear(10))
    assert qk.ActiveLearner(module, None, X[:40], y[:40], random_state=0).score(X, y) > 0.6
    assert module[0].has_uninitialized_params()
