"""Measure how many labels the pool models save on numbers and on several labels a row.

    python benchmarks/pool_targets.py regression
    python benchmarks/pool_targets.py multilabel

Finished runs are kept in ``build/pool_targets``, so a command goes on where it stopped. Delete that
folder after a change to the models.
"""

import argparse
import copy
import json
import warnings
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pool_model import BUILD, POOL, TEST, Split, calibration_error
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.metrics import f1_score, root_mean_squared_error
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

import querykit as qk
from querykit import datasets
from querykit.bench._statistics import budget_to_reach

SETS = {
    "regression": ["airfoil", "concrete", "pol", "protein", "kin40k"],
    "multilabel": ["emotions", "medical", "enron", "goemotions"],
}
#: Where the curves are measured, as shares of the baseline's labels.
SHARES = [0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.75, 1.0]
FEWER_SHARES = [0.05, 0.1, 0.2, 0.35, 0.5, 0.75, 1.0]
THRESHOLDS = [0.1, 0.15, 0.2, 0.25, 0.3, 0.35, 0.4, 0.5]
load = cache(datasets.load)


def split(name: str, seed: int, n_pool: int) -> Split:
    """Draw a pool, in random order, and test rows."""
    data = load(name)
    order = np.random.default_rng(seed).permutation(len(data.y))
    test, pool = np.split(order, [min(TEST, len(order) // 3)])
    X, pool = np.asarray(data.X), pool[:n_pool]
    if name == "goemotions":
        X = TfidfVectorizer(sublinear_tf=True, min_df=2).fit(X[pool, 0]).transform(X[:, 0])
    return Split(X[pool], data.y[pool], X[test], data.y[test])


def micro_f1(y: np.ndarray, predicted: np.ndarray) -> float:
    return float(2 * (y * predicted).sum() / (y.sum() + predicted.sum()))


def scores_of(learner: qk.ActiveLearner, data: Split) -> dict[str, float]:
    """Return the test scores. "score" is micro-F1, or minus the RMSE."""
    if data.y.ndim == 1:
        values, std = learner.predict(data.X_test, return_std=True)
        coverage = np.mean(abs(values - data.y_test) < 1.645 * std)
        return {"score": -root_mean_squared_error(data.y_test, values), "coverage": coverage}
    predicted, proba = learner.predict(data.X_test), learner.predict_proba(data.X_test)
    # Nearly all other pairs of a row and a label are an easy no, and would hide the error.
    is_open = proba > 0.1
    return {
        "score": micro_f1(data.y_test, predicted),
        "macro-F1": f1_score(data.y_test, predicted, average="macro", zero_division=0),
        "calibration": calibration_error(proba[is_open], data.y_test[is_open]),
    }


def baselines(data: Split, n: int, seed: int) -> Iterator[tuple[str, float]]:
    """Yield the scores of scikit-learn's models on `n` random labels."""
    X, y, X_test, y_test = data._replace(X=data.X[:n], y=data.y[:n])
    if hasattr(X, "tocsr"):
        # At length 1, a default penalty is too strong.
        scaled = 4 * X, 4 * X_test
    else:
        scaled = tuple(map(StandardScaler().fit(data.X).transform, (X, X_test)))
    if y.ndim == 1:
        linear = RidgeCV(np.logspace(-2, 3, 11)).fit(scaled[0], y).predict(scaled[1])
        forest = RandomForestRegressor(random_state=seed).fit(X, y).predict(X_test)
        for name, values in (("linear", linear), ("forest", forest)):
            yield f"baseline {name}", -root_mean_squared_error(y_test, values)
        return
    linear = OneVsRestClassifier(LogisticRegression(max_iter=1000))
    forest = RandomForestClassifier(random_state=seed).fit(X, y)
    votes = zip(forest.predict_proba(X_test), forest.classes_, strict=True)
    for name, proba in {
        "linear": linear.fit(X, y).predict_proba(X_test),
        "scaled linear": linear.fit(scaled[0], y).predict_proba(scaled[1]),
        "forest": np.column_stack([proba @ classes for proba, classes in votes]),
    }.items():
        yield f"baseline {name}", micro_f1(y_test, proba > 0.5)
        for threshold in THRESHOLDS:
            yield f"tuned {name} {threshold}", micro_f1(y_test, proba > threshold)


def run(kind: str, name: str, seed: int, budget: int, n_pool: int) -> Iterator[dict[str, Any]]:
    data = split(name, seed, n_pool)
    fresh = qk.ActiveLearner(target=kind, random_state=seed)
    fresh.query(data.X)
    for arm, shares in (("default", SHARES), ("random labels", FEWER_SHARES)):
        learner, left = copy.deepcopy(fresh), np.arange(len(data.y))
        for total in (round(share * budget) for share in shares):
            chosen = np.arange(total - (len(data.y) - len(left)))
            if arm == "default":
                chosen = learner.query(data.X[left], n_instances=len(chosen))[0]
            learner.teach(data.X[left[chosen]], data.y[left[chosen]])
            left = np.delete(left, chosen)
            yield {"arm": arm, "n": total, **scores_of(learner, data)}
    for arm, score in baselines(data, budget, seed):
        yield {"arm": arm, "n": budget, "score": score}


def summary(runs: pd.DataFrame, budget: int) -> dict[str, float]:
    """Return a set's shares, which are infinite where a mean curve stays short of the baseline."""
    means = runs.groupby(["arm", "n"])["score"].mean()
    last = means.xs(budget, level="n")
    best, tuned = (last.filter(like=kind).max() for kind in ("baseline", "tuned"))
    row = {"baseline": abs(best), "default's score": abs(last["default"])}
    goals = {"share": ("default", best), "random labels": ("random labels", best)}
    if not np.isnan(tuned):
        goals["tuned threshold"] = "default", tuned
    for column, (arm, goal) in goals.items():
        row[column] = np.nan_to_num(budget_to_reach(means[arm], goal) / budget, nan=np.inf)
    for arm in ("default", "random labels"):
        half = runs[(runs["arm"] == arm) & (runs["n"] == round(budget / 2))]
        others = half.filter(["coverage", "macro-F1", "calibration"]).mean()
        row |= others.add_suffix(f" at half, {arm}").to_dict()
    return row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("kind", choices=SETS)
    parser.add_argument("--sets", nargs="+")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--budget", type=int, default=200, help="the baseline's labels")
    parser.add_argument("--pool", type=int, default=POOL, help="the most rows of a pool")
    parser.add_argument("--out", type=Path, default=BUILD / "pool_targets")
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    rows = []
    for seed in range(args.first_seed, args.first_seed + args.seeds):
        for name in args.sets or SETS[args.kind]:
            path = args.out / f"{name}-{args.budget}-{args.pool}-{seed}.json"
            if not path.exists():
                path.write_text(json.dumps([*run(args.kind, name, seed, args.budget, args.pool)]))
            rows += [{"set": name, **row} for row in json.loads(path.read_bytes())]
    by_set = pd.DataFrame(rows).groupby("set", sort=False)
    table = pd.DataFrame({name: summary(runs, args.budget) for name, runs in by_set}).T
    table.loc["median"] = table.median()
    print(table.round(3).to_string())


if __name__ == "__main__":
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        main()
