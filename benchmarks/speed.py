"""Time querykit beside its peers, on one thread and float32 data.

    python benchmarks/speed.py [NAME ...] [--scale 0.05]

Each case checks that both sides pick the same rows; the exit status is 1 if they do not.
Times are the best of several alternating runs. Memory is tracemalloc's peak in a separate run:
it counts numpy's arrays, not torch's activations.
"""

import argparse
import sys
import time
import tracemalloc
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from modAL.uncertainty import entropy_sampling, margin_sampling
from scipy.spatial.distance import cdist
from skactiveml.pool import CoreSet
from sklearn.base import BaseEstimator
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import RandomForestClassifier
from skorch import NeuralNetClassifier
from threadpoolctl import threadpool_limits

import querykit as qk


@dataclass
class Case:
    name: str
    peer_name: str
    ours: Callable[[], Any]
    #: None where the peer cannot run; `agree` is then given None for its result.
    peer: Callable[[], Any] | None
    agree: Callable[[Any, Any], bool]
    #: The least ratio of the peer's time to ours, and the most extra memory, that we aim at.
    ratio: float | None
    megabytes: float | None = None
    repeats: int = 15
    #: What `agree` shows, for the table.
    agreement: str = "same"


class Passthrough(BaseEstimator):
    """A model whose rows are its probabilities, so that only the query itself is timed."""

    classes_ = np.arange(10)

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        return X


def softmax(logits: np.ndarray) -> np.ndarray:
    proba = np.exp(logits)
    return proba / proba.sum(axis=-1, keepdims=True)


def same_up_to_rounding(exact: np.ndarray, ours: np.ndarray, theirs: np.ndarray) -> bool:
    """Tell whether two top-k sets differ only in rows that float32 cannot tell from the k-th."""
    disputed = np.setxor1d(ours, theirs)
    return len(ours) == len(theirs) and np.allclose(exact[disputed], exact[ours].min(), atol=1e-6)


def uncertainty(scale: float) -> Iterator[Case]:
    rng = np.random.default_rng(0)
    pool, k = softmax(2 * rng.standard_normal((int(1e6 * scale), 10), np.float32)), 1000
    model = Passthrough()
    for name, peer, ratio, megabytes in [
        ("entropy", entropy_sampling, 6, 40),
        ("margin", margin_sampling, 4, None),
    ]:
        exact = getattr(qk.measures, name)(pool.astype(np.float64))
        yield Case(
            f"{name} top-k",
            "modAL",
            partial(qk.TopRank(measure=name), model, pool, k),
            partial(peer, model, pool, k),
            lambda ours, theirs, exact=exact: same_up_to_rounding(exact, ours[0], theirs[0]),
            ratio,
            megabytes,
        )


def float64_greedy(pool: np.ndarray, labeled: np.ndarray, k: int) -> list[int]:
    pool = pool.astype(np.float64)
    nearest, picks = cdist(pool, labeled, "sqeuclidean").min(axis=1), []
    for _ in range(k):
        picks.append(int(nearest.argmax()))
        nearest = np.minimum(nearest, cdist(pool, pool[picks[-1:]], "sqeuclidean")[:, 0])
    return picks


def k_center(scale: float) -> Iterator[Case]:
    rng = np.random.default_rng(0)
    n, k = int(60_000 * scale), int(1000 * scale)
    noise = rng.standard_normal((k + n, 128), np.float32)
    centres = 100 + 3 * rng.standard_normal((50, 128), np.float32)
    y = np.r_[np.arange(k) % 10, np.full(n, np.nan)]
    for name, X in [("gaussian", noise), ("50 clusters", noise + rng.choice(centres, k + n))]:
        learner = qk.ActiveLearner(DummyClassifier(), qk.KCenter(), X[:k], y[:k])
        exact = float64_greedy(X[k:], X[:k], k)
        yield Case(
            f"k-center, {name}",
            "scikit-activeml",
            partial(learner.query, X[k:], n_instances=k),
            partial(CoreSet(random_state=0).query, X, y, batch_size=k),
            lambda ours, theirs, exact=exact: (
                ours[0].tolist() == exact and set(theirs - k) == set(exact)
            ),
            40,
            80,
            repeats=3,
        )


def two_lexsorts(scores: np.ndarray, k: int) -> np.ndarray:
    shares = (scores.astype(np.float64) - scores.min()) / (
        float(scores.max()) - float(scores.min())
    )
    bins = np.minimum((k * shares).astype(int), k - 1)
    order = np.lexsort((-scores, bins))
    sizes = np.bincount(bins, minlength=k)
    ranks = np.empty_like(order)
    ranks[order] = np.arange(len(order)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    return np.lexsort((-scores, ranks))[:k]


def uniform_bins(scale: float) -> Iterator[Case]:
    logits = 2 * np.random.default_rng(0).standard_normal((int(1e6 * scale), 10), np.float32)
    scores = qk.measures.entropy(softmax(logits))
    ours, peer = (partial(f, scores, 1000) for f in (qk.selection.uniform_bins, two_lexsorts))
    yield Case("uniform_bins", "two lexsorts", ours, peer, np.array_equal, 5, repeats=5)


def plain_vibration(sequences: np.ndarray) -> np.ndarray:
    half = len(sequences) // 2
    amplitudes = np.abs(np.fft.rfft(sequences, axis=0))
    return amplitudes[1 : half - half // 4 + 1].sum(axis=0) - 0.1 * amplitudes[0]


def plain_fused(trajectory: np.ndarray) -> np.ndarray:
    predicted = trajectory.argmax(axis=2)
    own = trajectory[:, np.arange(trajectory.shape[1]), predicted[-1]]
    a, b = map(plain_vibration, (own, (predicted == predicted[-1]).astype(np.float32)))
    return 0.8 * (a - a.min()) / np.ptp(a) + 0.2 * (b - b.min()) / np.ptp(b)


def fused_vibration(scale: float) -> Iterator[Case]:
    rng, n = np.random.default_rng(0), int(200_000 * scale)
    logits = 2 * rng.standard_normal((n, 10), np.float32)
    trajectory = softmax(logits + rng.standard_normal((40, n, 10), np.float32))
    ours, peer = (partial(f, trajectory) for f in (qk.measures.fused_vibration, plain_fused))
    agree = partial(np.allclose, atol=1e-5)
    yield Case("fused_vibration", "plain rfft", ours, peer, agree, 1.5, 40, repeats=5)


def replay_case(n_rows: int, n_snapshots: int, n_features: int = 128, n_hidden: int = 256) -> Case:
    rng = np.random.default_rng(0)
    X = rng.standard_normal((1000 + n_rows, n_features), np.float32)
    y, pool = X[:1000, :10].argmax(axis=1), X[1000:]
    torch.manual_seed(0)
    module = torch.nn.Sequential(
        torch.nn.Linear(n_features, n_hidden), torch.nn.ReLU(), torch.nn.Linear(n_hidden, 10)
    )
    states = []

    class Recorded(NeuralNetClassifier):
        def on_epoch_end(self, net: Any, **kwargs: Any) -> None:
            states.append({name: w.clone() for name, w in self.module_.state_dict().items()})

    net = Recorded(
        module, criterion=torch.nn.CrossEntropyLoss, lr=0.1, max_epochs=2 * n_snapshots, verbose=0
    )
    learner = qk.ActiveLearner(net, qk.VibrationQuery(), X[:1000], y)

    @torch.no_grad()
    def bare_passes() -> list[torch.Tensor]:
        logits = []
        for state in states[-n_snapshots:]:
            module.load_state_dict(state)
            logits.append(torch.cat([module(rows) for rows in torch.from_numpy(pool).split(1024)]))
        return logits

    def agree(ours: Any, logits: list[torch.Tensor]) -> bool:
        trajectory = torch.stack(logits).softmax(dim=2).double().numpy()
        exact = plain_vibration(trajectory[:, np.arange(n_rows), trajectory[-1].argmax(axis=1)])
        return same_up_to_rounding(exact, ours[0], np.argsort(-exact)[:100])

    name = f"VibrationQuery, {n_features}-{n_hidden}-10, T={n_snapshots}, n={n_rows:,}"
    ours = partial(learner.query, pool, n_instances=100)
    return Case(name, "bare passes", ours, bare_passes, agree, 1 / 1.3, repeats=5)


def vibration_query(scale: float) -> Iterator[Case]:
    yield replay_case(int(60_000 * scale), 20)
    # T·n·C is four times as large here, to show that the memory does not follow it.
    yield replay_case(int(120_000 * scale), 40)
    yield replay_case(int(60_000 * scale), 20, 784, 128)
    # So small that the softmax, which the bare passes leave out, is a good part of the work.
    yield replay_case(int(60_000 * scale), 20, 64, 64)


def threads(scale: float) -> Iterator[Case]:
    X = np.random.default_rng(0).standard_normal((1000 + int(200_000 * scale), 16), np.float32)
    forest = RandomForestClassifier(random_state=0).fit(X[:1000], X[:1000, :10].argmax(axis=1))
    two, one = (partial(qk.TopRank(n_jobs=n), forest, X[1000:], 100) for n in (2, 1))
    yield Case("forest, n_jobs=2", "n_jobs=1", two, one, np.array_equal, None, repeats=3)


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def peak_megabytes(work: Callable[[], Any]) -> float:
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def report(case: Case, judge: bool) -> bool:
    """Print one row of the table, and return whether the picks agree."""
    our_time = peer_time = np.inf
    for _ in range(case.repeats if judge else 1):
        (a, ours), (b, theirs) = timed(case.ours), timed(case.peer or (lambda: None))
        our_time, peer_time = min(our_time, a), min(peer_time, b)
    ratio, megabytes = peer_time / our_time, peak_megabytes(case.ours)
    agree = case.agree(ours, theirs)
    target = ""
    if judge and (case.ratio or case.megabytes):
        is_met = ratio >= (case.ratio or 0) and megabytes < (case.megabytes or np.inf)
        aims = [case.ratio and f"{case.ratio:.2g}x", case.megabytes and f"{case.megabytes} MB"]
        target = ", ".join(filter(None, aims)) + (": met" if is_met else ": MISSED")
    times = f"{peer_time * 1e3:,.0f} | {ratio:.2f}" if case.peer else " | "
    peer_megabytes = f"{peak_megabytes(case.peer):,.0f}" if case.peer and judge else ""
    print(
        f"| {case.name} | {case.peer_name} | {our_time * 1e3:,.0f} | {times} | {megabytes:.0f} "
        f"| {peer_megabytes} | {case.agreement if agree else 'DIFFERENT'} | {target} |",
        flush=True,
    )
    return agree


def main() -> int:
    # Imported late, since they import this file's helpers.
    from speed_field import GROUPS
    from speed_herding import auto_query, max_herding
    from speed_targets import multilabel, regression

    groups = {
        group.__name__: group
        for group in (
            uncertainty,
            k_center,
            *GROUPS,
            max_herding,
            auto_query,
            regression,
            multilabel,
            uniform_bins,
            fused_vibration,
            vibration_query,
            threads,
        )
    }
    parser = argparse.ArgumentParser(description="Time querykit beside its peers.")
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(groups)} (default: all)")
    parser.add_argument("--scale", type=float, default=1.0, help="shrink the inputs, and time once")
    args = parser.parse_args()
    if unknown := set(args.names) - set(groups):
        parser.error(f"unknown names: {', '.join(unknown)}")
    print("| Work | Peer | ms | Peer's ms | Ratio | Peak MB | Peer's MB | Picks | Target |")
    print("| --- " * 9 + "|")
    torch.set_num_threads(1)
    with threadpool_limits(1):
        agreed = [
            report(case, judge=args.scale == 1)
            for name in args.names or groups
            for case in groups[name](args.scale)
        ]
    return 0 if all(agreed) else 1


if __name__ == "__main__":
    sys.exit(main())
