"""Every strategy and learner, with a net on the device."""

import numpy as np
import pytest
import torch
from domains import SOURCE, TARGET, TRUTH, Y_SOURCE, Normed, dial
from nets import LiveRecorder, Small, net, weights
from samples import EXPORTED, STRATEGIES, assert_batch, blobs, learner_for
from scipy import sparse
from skorch import NeuralNetRegressor
from skorch.dataset import ValidSplit
from teachers import teacher
from torch.utils.data import TensorDataset

import querykit as qk
from querykit import nn

X, y = blobs(60)
PARTLY = np.where(np.arange(60) < 20, y, -1)
NOISY = {"batch_norm": True, "dropout": 0.2}


@pytest.fixture(params=["named", "None"])
def placed(request, device):
    """A function from a module to the settings that run it on the device, in either way."""
    if request.param == "named":
        return lambda module: {"module": module, "device": device}
    return lambda module: {"module": module.to(device), "device": None}


@pytest.fixture(autouse=True)
def _same_first_weights():
    torch.manual_seed(0)


def places(module):
    return {tensor.device.type for tensor in module.state_dict().values()}


def quick(**params):
    return net(**{"max_epochs": 6, "batch_size": 64, **params})


@pytest.mark.parametrize("cls", STRATEGIES)
def test_a_strategy_chooses_as_on_the_cpu(cls, device, placed):
    module = Small(batch_norm=True)
    strategy = cls(n_instances=5, random_state=0)
    on_cpu = learner_for(strategy, X, y, quick(module=module))
    expected, _, scores = on_cpu.query(X, return_metrics=True)
    learner = learner_for(strategy, X, y, quick(**placed(module)))
    for pool in (X, torch.tensor(X).float().to(device)):
        picks, rows, found = learner.query(pool, return_metrics=True)
        assert picks.tolist() == expected.tolist()
        np.testing.assert_allclose(found, scores, rtol=1e-2, atol=1e-4)
        assert type(rows) is type(pool)
    learner.teach(rows, y[picks])
    assert places(learner.estimator.module_) == {device}


@pytest.mark.parametrize(
    "strategy",
    [qk.Bald(source="dropout"), qk.TopRank(measure=nn.Consistency(nn.GaussianNoise()))],
    ids=["dropout", "consistency"],
)
def test_random_passes_repeat_and_leave_the_streams_alone(strategy, placed, streams):
    learner = learner_for(
        strategy.set_params(random_state=0), X, y, quick(**placed(Small(**NOISY)))
    )
    before = streams()
    first = learner.query(X, 5, return_metrics=True)[2]
    assert streams() == before
    torch.manual_seed(1)
    assert np.array_equal(learner.query(X, 5, return_metrics=True)[2], first)
    assert first.min() > 0


@pytest.mark.parametrize(
    "convert",
    [
        np.ndarray.tolist,
        torch.tensor,
        sparse.csr_matrix,
        lambda X: {"x": X},
        lambda X: list(torch.tensor(X)),
    ],
    ids=["list", "tensor", "sparse", "dict", "tensors"],
)
def test_float64_rows_are_cast_before_they_reach_the_device(convert, placed):
    model = quick(**placed(Small(expects=(torch.float32, (4,)))))
    learner = qk.ActiveLearner(model, qk.VibrationQuery(), convert(X), y)
    assert_batch(learner.query(convert(X), 5)[0], 5, len(X))


def test_a_validation_split_and_class_weights(placed, device):
    settings = {"train_split": ValidSplit(2), "criterion__weight": torch.ones(3, device=device)}
    model = qk.ActiveLearner(quick(**placed(Small()), **settings), qk.Badge(), X, y).estimator
    assert model.history[-1, "valid_loss"] < model.history[0, "valid_loss"]


@pytest.mark.parametrize(
    "cls", [cls for cls in EXPORTED if "regression" in cls().requirements().targets]
)
def test_a_regressor(cls, device):
    model = NeuralNetRegressor(Small(1, dropout=0.2), max_epochs=6, verbose=0, device=device)
    learner = learner_for(cls(), X, X.sum(axis=1), model)
    assert_batch(learner.query(X, 5)[0], 5, len(X))


def test_several_labels(placed):
    model = quick(**placed(Small(4)), criterion=torch.nn.BCEWithLogitsLoss)
    learner = learner_for(qk.VibrationQuery(), X, (X > 0).astype(int), model)
    assert_batch(learner.query(X, 5)[0], 5, len(X))
    assert learner.predict(X).shape == X.shape


def test_committees(placed, device):
    members = [learner_for(None, X, y, quick(**placed(Small()))) for _ in range(2)]
    regressors = (NeuralNetRegressor(**placed(Small(1)), max_epochs=2, verbose=0) for _ in "ab")
    of_numbers = qk.CommitteeRegressor([learner_for(None, X, X[:, 0], m) for m in regressors])
    for committee, truth in ((qk.Committee(members), y), (of_numbers, X[:, 0])):
        picks, rows = committee.query(torch.tensor(X).float().to(device), 5)
        committee.teach(rows, truth[picks], bootstrap=True)
        assert committee.predict(X).shape == (len(X),)
        assert [places(each.estimator.module_) for each in committee] == [{device}] * 2


@pytest.mark.parametrize("make", [quick, teacher])
def test_one_bit_questions(make, placed, device):
    rows = torch.tensor(X).float().to(device)
    model = make(**placed(Small()), max_epochs=6, batch_size=64)
    learner = qk.OneBitLearner(
        model, rows[15:], budget=30, X_training=rows[:15], y_training=y[:15], random_state=0
    )
    for _ in range(2):
        asked, truth = learner.ask(12), y[15:]
        answers = [truth[q.index] if q.guess is None else truth[q.index] == q.guess for q in asked]
        learner.tell(asked, [torch.tensor(answer).to(device) for answer in answers])
    assert learner.score(rows, y) > 0.5


@pytest.mark.parametrize("kind", [nn.CoDIALClassifier, nn.AutoDIALClassifier])
def test_adapting_and_fine_tuning(kind, placed, device):
    model = dial(kind, **placed(Normed()), max_epochs=3, batch_size=60)
    learner = qk.LowBudgetLearner(model, qk.TopRank(measure="consistency"), max_epochs=3)
    picks, rows = learner.adapt(SOURCE, Y_SOURCE, TARGET).query(TARGET, n_instances=6)
    learner.teach(rows, TRUTH[picks])
    assert places(learner.net_.module_) == {device}
    assert learner.score(TARGET, TRUTH) > 0.9


@pytest.mark.parametrize("container", [np.asarray, lambda X: TensorDataset(torch.tensor(X))])
def test_mean_teacher_trains_as_on_the_cpu(container, placed, device):
    seen = set()
    module = Small(batch_norm=True)
    settings = {"perturb": lambda rows: seen.add(rows.device.type) or rows, "batch_size": 32}
    knowledge = {"unlabeled_weight": np.linspace(0, 1, 60), "negative_labels": ([30], [0])}

    def fitted(**where):
        model = teacher(**where, **settings, train_split=ValidSplit(2))
        return model.fit(container(X), PARTLY, **knowledge)

    expected = fitted(module=module)
    seen.clear()
    model = fitted(**placed(module))
    assert seen == places(model.module_) == places(model.student_) == {device}
    torch.testing.assert_close(weights(model.module_), weights(expected.module_), rtol=0, atol=1e-3)
    np.testing.assert_allclose(model.predict_proba(X), expected.predict_proba(X), atol=1e-3)


@pytest.mark.parametrize("warm_start", [False, True])
@pytest.mark.parametrize("make", [quick, teacher])
def test_self_training(make, warm_start, placed, device):
    inner = make(**placed(Small()), max_epochs=6, batch_size=64, warm_start=warm_start)
    model = qk.VibrationSelfTraining(inner, n_cycles=1, random_state=0)
    for _ in range(1 + warm_start):
        model.fit(X, PARTLY)
    assert len(model.pseudo_indices_[0])
    assert places(model.estimator_.module_) == {device}


@pytest.mark.parametrize("memory_limit", [0, 2**30])
@pytest.mark.parametrize("make", [quick, teacher])
def test_replay_equals_live_recording(make, memory_limit, device):
    rows = X.astype(np.float32)
    settings = {"callbacks": [("live", LiveRecorder(rows))], "max_epochs": 6, "batch_size": 64}
    model = make(module=Small(**NOISY), device=device, **settings)
    fitted = qk.TrajectoryClassifier(model, memory_limit=memory_limit).fit(rows, y)
    live = dict(fitted.estimator_.callbacks_)["live"].trajectory
    np.testing.assert_allclose(list(fitted.staged_predict_proba(rows)), live[3:], atol=1e-6)
    assert not np.allclose(live[3], live[4])
    assert {value.device.type for value in fitted._adapter._snapshots[0].values()} == {"cpu"}


@pytest.mark.parametrize("make", [quick, teacher])
def test_a_trained_net_goes_on_where_it_is(make, placed, device):
    model = make(**placed(Small()), max_epochs=6, batch_size=64, warm_start=True)
    qk.ActiveLearner(model, X_training=X, y_training=y)
    assert places(qk.TrajectoryClassifier(model).fit(X, y).estimator_.module_) == {device}


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
@pytest.mark.parametrize(
    "perturb",
    [
        *(nn.RandomAffine(), nn.RandomCrop(2), nn.RandomFlip()),
        *(nn.GaussianBlur(), nn.GaussianNoise(), nn.RandomMask()),
    ],
    ids=lambda each: type(each).__name__,
)
def test_a_perturbation_draws_and_works_on_the_device(perturb, dtype, device, streams):
    batch = torch.rand(1, 3, 8, 10).repeat(32, 1, 1, 1).to(device, dtype)
    before, cpu_stream = batch.cpu(), streams()[0]
    changed = perturb(batch)
    assert (changed.shape, changed.dtype, changed.device) == (batch.shape, dtype, batch.device)
    assert len(changed.cpu().float().unique(dim=0)) > 1
    assert torch.equal(batch.cpu(), before)
    assert streams()[0] == cpu_stream
