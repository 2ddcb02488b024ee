"""What was pickled on the device loads there again, and on a machine that lacks it."""

import copy
import io
import os
import pickle
import subprocess
import sys
from pathlib import Path

import joblib
import numpy as np
import pytest
import torch
from domains import SOURCE, TARGET, Y_SOURCE, Normed, dial
from nets import Small, net
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from skorch import NeuralNet
from teachers import X, teacher, truth, y

import querykit as qk
from querykit._devices import _held
from querykit.embeddings import TextEmbedder
from querykit.nn import Recorder, as_net

FAST = {"max_epochs": 6, "batch_size": 128}
KINDS = [
    *("learner", "instance", "no device", "pipeline", "linear", "committee", "one bit"),
    *("low budget", "strategy", "trajectory", "self-training", "teacher", "teacher, no device"),
    *("bare module", "recorder"),
]

ELSEWHERE = """
import pickle, sys, warnings
import torch
from querykit import ActiveLearner
from teachers import X, truth

# The only way to hide a Mac's GPU.
torch.mps.is_available = lambda: False
found = {}
for key, stored in pickle.load(sys.stdin.buffer).items():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            thing = pickle.loads(stored)
            output = getattr(thing, "predict_proba", None) or thing.score_samples
            found[key] = output(X), [each.category.__name__ for each in caught]
            if isinstance(thing, ActiveLearner):
                thing.teach(thing.query(X, 2)[1], truth[:2])
        except Exception as error:
            found[key] = repr(error), []
pickle.dump(found, sys.stdout.buffer)
"""


@pytest.fixture(scope="module")
def things(device):
    def plain(**params):
        return net(
            **{"device": device, "optimizer": torch.optim.Adam, "lr": 0.03, **FAST, **params}
        )

    def taught(model, rows=X, labels=truth):
        return qk.ActiveLearner(model, qk.TopRank(), rows, labels, random_state=0)

    rows, labels = torch.tensor(X).to(device), torch.tensor(truth).to(device)
    weight = torch.ones(3, device=device)
    low_budget = qk.LowBudgetLearner(dial(module=Normed().to(device), device=device, **FAST))
    first = {"X_training": rows[:15], "y_training": labels[:15]}
    return {
        "learner": taught(plain(), rows, labels),
        "instance": taught(
            plain(module=Small().to(device), criterion__weight=weight), list(rows), list(labels)
        ),
        "no device": taught(plain(module=Small().to(device), device=None)),
        "bare module": taught(as_net(Small().to(device), min_steps=6, max_epochs=6)),
        "recorder": Recorder(Small().to(device)),
        "pipeline": taught(make_pipeline(StandardScaler(), plain())),
        "linear": taught(LogisticRegression(), rows, labels),
        "committee": qk.Committee([taught(plain()), taught(plain(), rows)]),
        "one bit": qk.OneBitLearner(plain(), rows[15:], budget=20, **first),
        "low budget": low_budget.adapt(SOURCE, Y_SOURCE, TARGET),
        "strategy": qk.VibrationQuery(plain(module=Small().to(device))).fit(rows, y),
        "trajectory": qk.TrajectoryClassifier(plain(module=Small().to(device))).fit(rows, labels),
        "self-training": qk.VibrationSelfTraining(plain(), n_cycles=1).fit(rows, y),
        "teacher": teacher(Small().to(device), device=device, **FAST).fit(X, y),
        "teacher, no device": teacher(Small().to(device), device=None, **FAST).fit(X, y),
    }


def output(thing):
    return (getattr(thing, "predict_proba", None) or thing.score_samples)(X)


def as_if_from(location, thing):
    """Return the pickle that `thing` would have on a real GPU: only the device's name differs."""
    import stand_in

    from querykit.nn import _training

    nets = [each for each in _held(thing, NeuralNet) if each.device is not None]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(stand_in, "saved_location", location)
        patch.setattr(_training, "device_of", lambda net: torch.device(location))
        for each in nets:
            patch.setattr(each, "device", location.partition(":")[0])
        return pickle.dumps(thing)


@pytest.fixture(scope="module")
def elsewhere(things, device):
    """Each thing's output and warnings in a process without the device, by kind and origin."""
    things = {**things, "bare tensor": torch.ones(1, device=device)}
    stored = {(kind, device): pickle.dumps(thing) for kind, thing in things.items()}
    if device not in ("cuda", "mps"):
        for location in ("cuda:0", "mps"):
            stored |= {(kind, location): as_if_from(location, it) for kind, it in things.items()}
    paths = [str(Path(qk.__file__).parents[1]), str(Path(__file__).parents[1] / "support")]
    env = {**os.environ, "CUDA_VISIBLE_DEVICES": "", "PYTHONPATH": os.pathsep.join(paths)}
    command = [sys.executable, "-c", ELSEWHERE]
    done = subprocess.run(
        command, input=pickle.dumps(stored), stdout=subprocess.PIPE, env=env, check=True
    )
    return pickle.loads(done.stdout)


@pytest.mark.parametrize("kind", KINDS)
def test_it_loads_and_predicts_without_the_device(kind, things, elsewhere):
    results = [result for (name, _), result in elsewhere.items() if name == kind]
    assert results
    for found, warned in results:
        assert not isinstance(found, str), found
        np.testing.assert_allclose(found, output(things[kind]), atol=1e-3)
        assert set(warned) == (set() if kind == "linear" else {"DeviceWarning"})


def test_other_pickles_are_refused_there_as_torch_refuses_them(elsewhere, device):
    if device == "mps":
        pytest.skip("torch itself still sees the GPU")
    errors = [found for (kind, _), (found, _) in elsewhere.items() if kind == "bare tensor"]
    assert errors
    assert all(error.startswith("RuntimeError") for error in errors), errors


def through(save, load):
    def duplicate(thing):
        save(thing, file := io.BytesIO())
        return load(io.BytesIO(file.getvalue()))

    return duplicate


@pytest.mark.parametrize(
    "duplicate",
    [
        *(copy.copy, copy.deepcopy),
        *(through(pickle.dump, pickle.load), through(joblib.dump, joblib.load)),
    ],
    ids=["copy", "deepcopy", "pickle", "joblib"],
)
@pytest.mark.parametrize("kind", ["learner", "trajectory", "bare module", "teacher, no device"])
def test_it_stays_on_a_device_that_is_there(kind, duplicate, things, device):
    twin = duplicate(things[kind])
    trained = [each for each in _held(twin, NeuralNet) if each.initialized_]
    assert [next(each.module_.parameters()).device.type for each in trained] == [device]
    assert trained[0].device == (device if kind in ("learner", "trajectory") else None)
    assert vars(twin).keys() == vars(things[kind]).keys()
    np.testing.assert_allclose(output(twin), output(things[kind]), atol=1e-6)


def test_a_pickle_of_what_is_on_the_cpu_does_not_need_torch():
    learner = qk.ActiveLearner(LogisticRegression(), None, X, truth)
    assert b"_devices" not in pickle.dumps(learner)


def test_an_embedder_gives_up_a_missing_device():
    with pytest.warns(UserWarning, match="no cuda:99 here"):
        assert pickle.loads(pickle.dumps(TextEmbedder(device="cuda:99"))).device is None
    assert pickle.loads(pickle.dumps(TextEmbedder(device="cpu"))).device == "cpu"
