"""`random_state` decides the device's random numbers, and leaves its global stream alone."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from domains import SOURCE, TARGET, TRUTH, Y_SOURCE, Normed, dial
from nets import Small, net, weights
from teachers import X, teacher, truth, y

import querykit as qk
from querykit.nn._training import seeded

FAST = {"max_epochs": 6, "batch_size": 128}


def active(seed, **where):
    return qk.ActiveLearner(net(**where, **FAST), None, X, truth, random_state=seed).estimator


def mean_teacher(seed, **where):
    return teacher(**where, **FAST, random_state=seed).fit(X, y)


def self_training(seed, **where):
    model = qk.VibrationSelfTraining(net(**where, **FAST), n_cycles=1, random_state=seed)
    return model.fit(X, y).estimator_


def low_budget(seed, **where):
    model = dial(**where, max_epochs=2, batch_size=128, random_state=None)
    learner = qk.LowBudgetLearner(model, max_epochs=2, random_state=seed)
    learner.adapt(SOURCE, Y_SOURCE, TARGET).teach(TARGET[:6], TRUTH[:6])
    return learner.net_


@pytest.mark.filterwarnings("ignore:The target's predictions have collapsed")
@pytest.mark.parametrize("way", ["named", "instance", "class"])
@pytest.mark.parametrize("train", [active, mean_teacher, self_training, low_budget])
def test_a_seed_repeats_a_fit(train, way, device, streams):
    class PlacesItself(Normed):
        def __init__(self):
            super().__init__(dropout=0.5)
            self.to(device)

    module = {"named": Normed(0.5), "instance": PlacesItself(), "class": PlacesItself}[way]
    found = []
    for global_seed, seed in enumerate([0, 0, 1]):
        torch.manual_seed(global_seed)
        before = streams()
        model = train(seed, module=module, device=device if way == "named" else None)
        assert streams() == before
        found.append(weights(model.module_))
    assert torch.equal(found[0], found[1])
    assert not torch.equal(found[0], found[2])


def test_recording_leaves_training_as_it_is(device, streams):
    def train(wrap):
        torch.manual_seed(0)
        model = wrap(net(Small(dropout=0.5), device=device, **FAST)).fit(X, truth)
        return weights(getattr(model, "estimator_", model).module_).tolist(), streams()

    assert train(lambda it: it) == train(qk.TrajectoryClassifier)


class AlwaysNoisy(Small):
    def forward(self, x):
        return super().forward(x + torch.rand_like(x))


def test_a_module_that_draws_as_it_predicts_leaves_the_streams_alone(device, streams):
    learner = qk.ActiveLearner(net(AlwaysNoisy, device=device, **FAST), qk.Badge(), X, truth)
    before = streams()
    learner.query(X, 3)
    learner.predict(X)
    assert streams() == before


@pytest.mark.parametrize(("kind", "n_devices"), [("cuda", 2), ("xpu", 2), ("mps", 1)])
def test_torchs_own_functions_seed_each_kind_of_gpu(kind, n_devices, monkeypatch):
    """Only the generators are replaced, so this runs torch's code for that back end."""
    backend, generators = getattr(torch, kind), [torch.Generator() for _ in range(n_devices)]
    if kind == "mps":
        monkeypatch.setattr(torch._C, "_has_mps", True)
        monkeypatch.setattr(backend, "_get_default_mps_generator", lambda: generators[0])
    else:
        monkeypatch.setattr(backend, "default_generators", generators)
        monkeypatch.setattr(backend, "_initialized", True)
        monkeypatch.setattr(backend.random, "device_count", lambda: n_devices)
    monkeypatch.setattr(backend, "device_count", lambda: n_devices)
    before = [each.get_state() for each in generators]
    with pytest.raises(KeyboardInterrupt), seeded(SimpleNamespace(device=kind), 7):  # noqa: PT012
        assert [each.initial_seed() for each in generators] == [7] * n_devices
        raise KeyboardInterrupt
    assert np.array_equal([each.get_state() for each in generators], before)
