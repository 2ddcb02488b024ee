"""What scoring sends to the device, mixed precision, and the speed comparison's loops."""

import re
import runpy
from pathlib import Path

import numpy as np
import pytest
import torch
from nets import Small, net
from samples import blobs
from teachers import teacher

import querykit as qk
from querykit import nn

ROOT = Path(__file__).parents[2]
X, y = blobs(61)
MAKERS = {
    "skorch": lambda module, **params: net(module, batch_size=25, **params),
    "teacher": lambda module, **params: teacher(module, batch_size=25, **params),
    "bare": lambda module, device, **params: nn.as_net(module.to(device), min_steps=6, **params),
}
REPEATING = [qk.VibrationQuery(), qk.FusedFlipQuery(), qk.Bald(source="dropout")]


def taught(make, module, strategy, device):
    model = MAKERS[make](module, device=device, max_epochs=6)
    return qk.ActiveLearner(model, strategy, X[:20], y[:20], random_state=0)


@pytest.mark.parametrize("make", MAKERS)
@pytest.mark.parametrize("strategy", [qk.TopRank(), *REPEATING], ids=repr)
def test_each_row_goes_to_the_device_once(strategy, make, stand_in):
    module = torch.nn.Sequential(torch.nn.Flatten(), Small(dropout=0.2))
    learner = taught(make, module, strategy, stand_in.NAME)
    # Nothing but a batch of rows has this shape.
    pool = X.reshape(-1, 2, 2)
    learner.fit(pool[:20], y[:20])
    for rows, n_sent in ((pool, 61), (torch.tensor(pool).float().to(stand_in.NAME), 0)):
        with stand_in.uploads() as shapes:
            learner.query(rows, 3)
        assert sum(shape[0] for shape in shapes if shape[1:] == (2, 2)) == n_sent


class InPlace(Small):
    def forward(self, x):
        return super().forward(x.mul_(2))


@pytest.mark.parametrize("strategy", REPEATING, ids=repr)
def test_a_module_that_writes_to_its_batch_spoils_no_later_pass(strategy, device):
    pool = torch.tensor(X).float().to(device)
    strategy = strategy.set_params(random_state=0)
    module = InPlace(dropout=0.0)
    learner = taught("skorch", module, qk.VibrationQuery(), device)
    if isinstance(strategy, qk.Bald):
        learner.estimator.module_.body[3].p = 0.2
    found = strategy(learner, pool, 61)[1]
    learner.estimator.device = "cpu"
    learner.estimator.module_.cpu()
    np.testing.assert_allclose(found, strategy(learner, X, 61)[1], atol=1e-4)
    np.testing.assert_allclose(pool.cpu(), X, atol=1e-6)


@pytest.mark.parametrize("make", MAKERS)
@pytest.mark.parametrize(
    ("strategy", "dtype"),
    [(qk.TopRank(), torch.bfloat16), (qk.KCenter(), None), *((each, None) for each in REPEATING)],
    ids=repr,
)
def test_mixed_precision_is_for_scoring_alone(strategy, dtype, make, device):
    seen = []

    class Noting(Small):
        def forward(self, x):
            seen.append((logits := super().forward(x)).dtype)
            return logits

    torch.manual_seed(0)
    learner = taught(make, Noting(dropout=0.2), strategy.set_params(random_state=0), device)
    exact = learner.query(X, 5, return_metrics=True)[2]
    seen.clear()
    with nn.mixed_precision(dtype):
        scores = learner.query(X, 5, return_metrics=True)[2]
        assert set(seen) == {dtype or torch.float16}
        seen.clear()
        learner.teach(X[20:22], y[20:22])
    learner.query(X, 5)
    assert set(seen) == {torch.float32}
    assert scores.dtype == exact.dtype
    np.testing.assert_allclose(scores, exact, rtol=0.05, atol=5e-3)


def test_the_speed_comparison_does_the_same_work_both_ways(device, capsys):
    main = runpy.run_path(str(ROOT / "benchmarks" / "gpu.py"))["main"]
    main(["--device", device, "--rows", "32", "--width", "2", "--repeats", "1"])
    hardware, _, _, _, *rows = capsys.readouterr().out.splitlines()
    assert ("NOT a GPU" in hardware) == (device not in ("cuda", "mps"))
    assert [float(row.split()[-1]) < 1e-3 for row in rows] == [True] * 4


def test_without_a_gpu_nothing_is_timed(stand_in, capsys):
    runpy.run_path(str(ROOT / "benchmarks" / "gpu.py"))["main"]([])
    assert capsys.readouterr().out.endswith("finds no GPU, so nothing was timed.\n")


def test_the_guides_examples(device, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/devices.md").read_text("utf-8"), re.S)
    exec("\n".join(blocks), names := {})
    assert next(names["restored"].estimator.module_.parameters()).device.type == device
