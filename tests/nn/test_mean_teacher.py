"""What Mean Teacher computes: its loss, its average, its ramp and its batches."""

import copy
import pickle

import numpy as np
import pytest
import torch
from nets import LiveRecorder, Small, weights
from sklearn.base import clone
from skorch.callbacks import Callback
from teachers import N_LABELED, Spy, X, teacher, truth, y

import querykit as qk
from querykit import nn

NOISY = {"module__batch_norm": True, "module__dropout": 0.3}


class EachStep(Callback):
    """Keeps what `read` returns before each step."""

    def __init__(self, read):
        self.read = read
        self.seen_ = []

    def on_batch_begin(self, net, **kwargs):
        self.seen_.append(copy.deepcopy(self.read(net)))


def per_step(net, key):
    return np.array([step[key] for epoch in net.history for step in epoch["batches"]])


def test_unlabelled_rows_move_the_border_into_the_gap_between_classes():
    cloud = np.arange(200) % 2
    points = np.random.default_rng(0).normal(3 * cloud[:, None] - 2.5, 0.4)
    # The two labels alone suggest a border at 0.2, which cuts through the second cloud.
    points[:2], labels = [[-1.2], [1.6]], np.r_[0, 1, np.full(198, -1)]
    net = teacher(torch.nn.Linear, module__in_features=1, module__out_features=2)
    net.set_params(perturb=nn.GaussianNoise(0.3), max_epochs=20)
    semi, supervised = (
        clone(net).set_params(consistency_weight=weight).fit(points, labels).score(points, cloud)
        for weight in (10, 0)
    )
    assert semi > 0.97 > 0.93 > supervised


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("n_refused", [0, 6])
def test_each_step_descends_the_literal_loss(weighted, n_refused):
    row_weights = np.linspace(0, 2, len(X), dtype=np.float32) if weighted else None
    refused = np.arange(20, 20 + n_refused)
    allowed = torch.ones(len(X), 3)
    allowed[refused, (truth[refused] + 1) % 3] = 0
    spy, watch = Spy(), EachStep(lambda net: (net.student_, net.module_))
    net = teacher(perturb=spy, callbacks=[watch], consistency_weight=7, rampup=0, max_epochs=1)
    negatives = refused, (truth[refused] + 1) % 3
    net.fit(X, y, unlabeled_weight=row_weights, negative_labels=negatives)
    students = [student for student, _ in watch.seen_] + [net.student_]
    for step, rows in enumerate(spy.students):
        student, guide = watch.seen_[step]
        labeled, denied, unlabeled = rows[:4], rows[4:-12], rows[-12:]
        proba = student(torch.tensor(X)).softmax(1)
        target = guide(torch.tensor(X)).softmax(1).detach() * allowed
        gaps = (proba - target / target.sum(1, keepdim=True)).square().mean(1)
        gaps = gaps * torch.tensor(row_weights) if weighted else gaps
        loss = -proba[labeled, y[labeled]].log().mean() + 7 * gaps[unlabeled].mean()
        assert len(denied) == n_refused // 3
        if n_refused:
            loss = loss - n_refused / N_LABELED * (proba * allowed).sum(1)[denied].log().mean()
        assert per_step(net, "train_loss")[step] == pytest.approx(loss.item(), rel=1e-4)
        slope = torch.cat([g.flatten() for g in torch.autograd.grad(loss, student.parameters())])
        torch.testing.assert_close(weights(students[step + 1]), weights(student) - 0.3 * slope)


def test_the_teacher_averages_weights_and_statistics_and_copies_counters():
    watch = EachStep(lambda net: net.student_.state_dict())
    net = teacher(callbacks=[watch], ema_decay=0.5, **NOISY).fit(X, y)
    average, *later = [*watch.seen_, net.student_.state_dict()]
    for step, state in enumerate(later):
        decay = min(0.5, step / (step + 9))
        average = {name: decay * average[name] + (1 - decay) * state[name] for name in state}
    found = net.module_.state_dict()
    assert found.pop("body.1.num_batches_tracked") == net.n_steps_ == 18
    for name, value in found.items():
        torch.testing.assert_close(value, average[name])
        assert not torch.equal(value, later[-1][name])


def test_an_infinite_buffer_survives_averaging():
    class Masked(Small):
        def __init__(self):
            super().__init__()
            self.register_buffer("mask", torch.tensor([0, -torch.inf]))

    assert teacher(Masked).fit(X, y).module_.mask.tolist() == [0, -np.inf]


def test_the_teacher_predicts_and_always_in_eval_mode():
    modes = []

    class Noted(Small):
        def forward(self, x):
            modes.append((torch.is_grad_enabled(), self.training))
            return super().forward(x)

    net = teacher(Noted, **NOISY).fit(X, y)
    assert set(modes) == {(True, True), (False, False)}
    expected = net.module_.eval()(torch.tensor(X)).softmax(1).detach()
    np.testing.assert_allclose(net.predict_proba(X), expected, atol=1e-6)


def test_teacher_and_student_see_separate_perturbations():
    inputs = []

    class Noted(Small):
        def forward(self, x):
            inputs.append(x.clone())
            return super().forward(x)

    count = iter(range(100, 900, 100))
    teacher(Noted, perturb=lambda rows: rows.add_(next(count)), steps_per_epoch=1).fit(X, y)
    guide, student = [rows for rows in inputs if len(rows) > 2][-2:]
    torch.testing.assert_close(student[4:] - guide, torch.full((12, 4), 100.0))


def test_the_weight_ramps_up_once_and_a_warm_start_does_not_repeat_it():
    net = teacher(consistency_weight=8, rampup=0.5, max_epochs=4, steps_per_epoch=5).fit(X, y)
    done = np.minimum(np.arange(40) / 10, 1)
    found = per_step(net.partial_fit(X, y), "consistency_weight")
    np.testing.assert_allclose(found, 8 * np.exp(-5 * (1 - done) ** 2))
    np.testing.assert_allclose(per_step(net.fit(X, y), "consistency_weight"), found[:20])


@pytest.mark.parametrize(("share", "n_labeled"), [(0.25, 4), (0.5, 8), (0.01, 1), (0.99, 15)])
def test_every_batch_has_the_labelled_share_and_an_epoch_is_one_pass(share, n_labeled):
    net = teacher(perturb=Spy(), labeled_share=share, max_epochs=1).fit(X, y)
    batches = net.perturb.students
    assert batches.shape == (np.ceil(108 / (16 - n_labeled)), 16)
    assert ((batches < N_LABELED).sum(axis=1) == n_labeled).all()
    counts = np.bincount(batches.ravel())
    assert set(counts[N_LABELED:]) <= {1, 2}
    assert np.ptp(counts[:N_LABELED]) <= 1


def test_short_epochs_still_take_the_unlabelled_rows_in_turn():
    net = teacher(perturb=Spy(), steps_per_epoch=3, max_epochs=3).fit(X, y)
    assert sorted(net.perturb.students[:, 4:].ravel()) == list(range(N_LABELED, len(X)))


def test_a_weight_of_zero_takes_the_same_steps_on_the_labelled_rows_alone():
    semi, plain = (teacher(perturb=Spy(), consistency_weight=w).fit(X, y) for w in (1, 0))
    assert np.array_equal(plain.perturb.batches, semi.perturb.students[:, :4])


def test_without_unlabelled_rows_training_is_supervised():
    watch = EachStep(lambda net: net.student_)
    net = teacher(callbacks=[watch], perturb=[], batch_size=500).fit(X, truth)
    losses = [
        torch.nn.functional.cross_entropy(student(torch.tensor(X)), torch.tensor(truth)).item()
        for student in watch.seen_
    ]
    assert per_step(net, "train_loss") == pytest.approx(losses)
    assert len(losses) == 2


def test_negative_labels_can_teach_a_class_that_has_no_label():
    labels = np.where(y == 2, -1, y)
    rows = np.flatnonzero(truth == 2)[:20]
    net = teacher(classes=[0, 1, 2], max_epochs=10)
    told = clone(net).fit(X, labels, negative_labels=(np.repeat(rows, 2), np.tile([0, 1], 20)))
    assert (net.fit(X, labels).predict(X[rows]) == 2).mean() < 0.2
    assert (told.predict(X[rows]) == 2).mean() > 0.7


def test_the_cosine_schedule_runs_over_each_fit_and_leaves_the_rate_as_set():
    rates = []

    class Noted(torch.optim.SGD):
        def step(self, closure):
            rates.append(self.param_groups[0]["lr"])
            return super().step(closure)

    net = teacher(optimizer=Noted, lr_schedule="cosine", steps_per_epoch=2).fit(X, y)
    net.partial_fit(X, y)
    np.testing.assert_allclose(rates, np.tile(0.15 * (1 + np.cos(np.arange(4) * np.pi / 4)), 2))
    assert net.optimizer_.param_groups[0]["lr"] == 0.3


def test_a_seed_fixes_the_fit_and_leaves_torchs_generator_alone():
    state = torch.get_rng_state()
    a, b, c = (weights(teacher(random_state=s, **NOISY).fit(X, y).module_) for s in (1, 1, 2))
    assert torch.equal(a, b)
    assert not torch.equal(a, c)
    assert torch.equal(torch.get_rng_state(), state)


def test_a_refit_starts_anew_from_an_untouched_instance_unless_warm():
    module = Small()
    before = weights(module)
    watch = EachStep(lambda net: weights(net.student_))
    net = teacher(module, callbacks=[watch])
    first = weights(net.fit(X, y).module_)
    assert torch.equal(weights(net.fit(X, y).module_), first)
    assert torch.equal(weights(module), before)
    student = weights(net.student_)
    net.set_params(warm_start=True).fit(X, y)
    assert torch.equal(watch.seen_[-18], student)
    assert net.n_steps_ == 36


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda net: pickle.loads(pickle.dumps(net))])
def test_a_copy_trains_on_exactly_as_the_original(duplicate):
    net = teacher(optimizer=torch.optim.Adam, lr=0.01, **NOISY).fit(X, y)
    twin, before = duplicate(net), weights(net.module_)
    after = weights(twin.partial_fit(X, y).module_)
    assert torch.equal(weights(net.module_), before)
    assert torch.equal(weights(net.partial_fit(X, y).module_), after)


def test_the_trajectory_is_the_teachers_and_recording_changes_nothing():
    net = teacher(callbacks=[("live", LiveRecorder(X))], max_epochs=6, **NOISY)
    fitted = qk.TrajectoryClassifier(net).fit(X, y)
    live = dict(fitted.estimator_.callbacks_)["live"].trajectory
    assert np.array_equal(list(fitted.staged_predict_proba(X)), live[3:])
    assert not any(name.startswith("student") for name in fitted._adapter._snapshots[0])
    np.testing.assert_allclose(net.fit(X, y).predict_proba(X), live[-1], atol=1e-6)


def test_a_loss_that_is_not_finite_stops_training_and_names_the_epoch():
    calls = iter(range(100))
    # Two calls a step and five steps an epoch, so this is in the third.
    net = teacher(perturb=lambda rows: rows * (np.nan if next(calls) == 25 else 1), max_epochs=5)
    with pytest.raises(ValueError, match="loss became nan in epoch 3"):
        net.set_params(steps_per_epoch=5).fit(X, y)
    assert net.n_steps_ == 12
    assert weights(net.module_).isfinite().all()
