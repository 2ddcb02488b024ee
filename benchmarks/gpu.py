"""Time querykit beside a bare torch loop that does the same work, on a GPU.

python benchmarks/gpu.py
"""

import argparse
import copy
import platform
import statistics
import time
from contextlib import nullcontext

import numpy as np
import torch
from skorch import NeuralNetClassifier
from skorch.callbacks import Callback
from torch import nn

import querykit as qk

BATCH, EPOCHS, PICKS, LR = 256, 6, 10, 0.01
MOST_ROWS = 32_768
#: The pool is as large as a bare loop scores in this time. A run does about 100 such passes.
SECONDS_A_PASS = 1.5


def conv_net(width):
    def block(n_in, n_out):
        layers = nn.Conv2d(n_in, n_out, 3, padding=1), nn.BatchNorm2d(n_out), nn.ReLU()
        return [*layers, nn.MaxPool2d(2)]

    torch.manual_seed(0)
    body = [*block(3, width), *block(width, 2 * width), *block(2 * width, 4 * width)]
    return nn.Sequential(*body, nn.Flatten(), nn.Linear(64 * width, 10))


def images(n):
    rng = np.random.default_rng(0)
    return rng.random((n, 3, 32, 32), np.float32), np.arange(n) % 10


class KeepWeights(Callback):
    """Gives the bare loop the epochs that querykit records for itself."""

    def on_train_begin(self, net, **kwargs):
        self.epochs_ = []

    def on_epoch_end(self, net, **kwargs):
        weights = net.module_.state_dict().items()
        self.epochs_.append({name: value.to("cpu", copy=True) for name, value in weights})


@torch.no_grad()
def bare_proba(module, batches, device, precision=nullcontext):
    with precision():
        logits = torch.cat([module(batch.to(device)) for batch in batches])
    return logits.float().softmax(dim=1).cpu().numpy()


def best(scores):
    return np.sort(scores)[::-1][:PICKS]


def tasks(device, n_rows, width):
    """Return, by name, a bare loop and a call of querykit, which both return the same numbers."""
    X, y = images(n_rows)
    n_taught = max(n_rows // 16, 10)
    batches, start = torch.from_numpy(X).split(BATCH), conv_net(width)

    def taught(strategy, **settings):
        model = NeuralNetClassifier(
            start,
            criterion=nn.CrossEntropyLoss,
            **{"lr": LR, "max_epochs": EPOCHS, "batch_size": BATCH, "train_split": None},
            **{"device": device, "verbose": 0, **settings},
        )
        return qk.ActiveLearner(model, strategy, X[:n_taught], y[:n_taught], random_state=0)

    by_entropy = taught(qk.TopRank(measure="entropy"))
    by_vibration = taught(qk.VibrationQuery(), callbacks=[("keep", KeepWeights())])
    late_epochs = dict(by_vibration.estimator.callbacks_)["keep"].epochs_[EPOCHS // 2 :]
    module, replayed = (copy.deepcopy(by_entropy.estimator.module_).eval() for _ in range(2))

    def query(learner, precision=nullcontext):
        with precision():
            return learner.query(X, PICKS, return_metrics=True)[2]

    def bare_scoring(precision=nullcontext):
        return best(qk.measures.entropy(bare_proba(module, batches, device, precision)))

    def bare_replay():
        moved, trajectory = [batch.to(device) for batch in batches], []
        for weights in late_epochs:
            replayed.load_state_dict(weights)
            trajectory.append(bare_proba(replayed, moved, device))
        return best(qk.measures.vibration(trajectory))

    def bare_training():
        trained = copy.deepcopy(start).to(device)
        optimizer = torch.optim.SGD(trained.parameters(), LR)
        parts = [torch.from_numpy(part[:n_taught]).split(BATCH) for part in (X, y)]
        for _ in range(EPOCHS):
            for rows, labels in zip(*parts, strict=True):
                optimizer.zero_grad()
                nn.functional.cross_entropy(trained(rows.to(device)), labels.to(device)).backward()
                optimizer.step()
        return trained[-1].bias.detach().cpu().numpy()

    def training():
        return taught(qk.TopRank()).estimator.module_[-1].bias.detach().cpu().numpy()

    return {
        "scoring": (bare_scoring, lambda: query(by_entropy)),
        "scoring, mixed precision": (
            lambda: bare_scoring(lambda: torch.autocast(torch.device(device).type)),
            lambda: query(by_entropy, qk.nn.mixed_precision),
        ),
        f"replay of {len(late_epochs)} epochs": (bare_replay, lambda: query(by_vibration)),
        f"training, {EPOCHS * -(-n_taught // BATCH)} steps": (bare_training, training),
    }


def seconds(function):
    # Each function ends by reading a result on the CPU, which waits for the device.
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def rows_that_fit(device, width):
    module, batches = conv_net(width).to(device).eval(), [torch.zeros(BATCH, 3, 32, 32)] * 4
    fastest = min(seconds(lambda: bare_proba(module, batches, device)) for _ in range(3))
    return min(MOST_ROWS, BATCH * max(1, int(len(batches) * SECONDS_A_PASS / fastest)))


def hardware(device):
    kind = torch.device(device).type
    if kind in ("cuda", "xpu"):
        return getattr(torch, kind).get_device_name(device)
    if kind == "mps":
        return f"Apple GPU (mps), {platform.platform()}"
    return f"{device}, which is NOT a GPU"


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", help="the default is the GPU")
    parser.add_argument("--rows", type=int, help="the default suits the device's speed")
    parser.add_argument("--width", type=int, default=64, help="channels of the first layer")
    parser.add_argument("--repeats", type=int, default=5)
    args = parser.parse_args(arguments)
    gpus = (name for name in ("cuda", "mps", "xpu") if getattr(torch, name).is_available())
    if (device := args.device or next(gpus, None)) is None:
        print(f"torch {torch.__version__} finds no GPU, so nothing was timed.")
        return
    n_rows = args.rows or rows_that_fit(device, args.width)
    print(f"{hardware(device)}; torch {torch.__version__}; {torch.get_num_threads()} CPU threads")
    print(f"{n_rows:,} images of 32x32; medians of {args.repeats} alternating runs\n")
    print(f"{'':26}{'bare loop':>11}{'querykit':>11}{'ratio':>7}{'results differ by':>19}")
    for name, (bare, ours) in tasks(device, n_rows, args.width).items():
        # This also warms both up.
        gap = np.abs(bare() - ours()).max()
        runs = [(seconds(bare), seconds(ours)) for _ in range(args.repeats)]
        theirs, mine = map(statistics.median, zip(*runs, strict=True))
        print(f"{name:26}{theirs:9.3f} s{mine:9.3f} s{mine / theirs:7.2f}{gap:19.1e}", flush=True)


if __name__ == "__main__":
    main()
