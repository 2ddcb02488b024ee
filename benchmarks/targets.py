"""Compare the default strategy with its rivals, for regression and for several labels a row.

    python benchmarks/targets.py regression
    python benchmarks/targets.py multilabel

The data are read from ``QUERYKIT_DATA``. The runs are kept in ``build/targets``, so the command
goes on where it stopped.
"""

import argparse
import json
import os
import warnings
from functools import cache, partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix
from sklearn import datasets
from sklearn.base import clone
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import f1_score, root_mean_squared_error
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR, LinearSVC
from targets_peers import COLD, PEERS, serves

import querykit as qk
from querykit.bench._statistics import budget_to_reach

SETS = {
    "regression": ["airfoil", "concrete", "kin40k", "pol", "protein"],
    "multilabel": ["emotions", "enron", "goemotions", "medical"],
}
MODELS = {
    "regression": {
        "ridge": Ridge(),
        "svr": TransformedTargetRegressor(SVR(max_iter=20_000), transformer=StandardScaler()),
        "forest": RandomForestRegressor(30, random_state=0),
    },
    "multilabel": {
        "logistic": OneVsRestClassifier(
            LogisticRegression(C=10, solver="liblinear", random_state=0)
        ),
        "svm": OneVsRestClassifier(LinearSVC(random_state=0)),
        "forest": RandomForestClassifier(30, random_state=0),
    },
}
OURS = {
    "regression": ["AutoQuery", "VarianceReduction", "GreedySampling"],
    "multilabel": ["AutoQuery", "VarianceReduction"],
}
POOL_ROWS, TEST_ROWS, BATCH, ROUNDS = 1000, 2000, 20, 7
#: With 140 short texts, a model predicts next to no label.
LARGER = {"goemotions": 2}


@cache
def load(kind: str, name: str) -> tuple[np.ndarray, np.ndarray]:
    if name == "diabetes":
        return datasets.load_diabetes(return_X_y=True)
    if name == "generated":
        return datasets.make_multilabel_classification(1500, 40, n_classes=8, random_state=0)
    folder = Path(os.environ["QUERYKIT_DATA"]) / kind
    if kind == "regression":
        table = pd.read_csv(folder / f"{name}.csv.gz")
        return table.drop(columns="target").to_numpy(), table["target"].to_numpy()
    if name == "goemotions":
        table = pd.read_csv(folder / "goemotions_train.csv.gz")
        return table["text"].to_numpy(object), table["labels"].str.get_dummies(";").to_numpy()
    with np.load(folder / f"{name}.npz") as arrays:
        return arrays["X"].astype(float), arrays["Y"].astype(int)


def split(kind: str, name: str, seed: int) -> tuple:
    """Return a pool and test rows, with features that are scaled or counted on the pool."""
    X, y = load(kind, name)
    order = np.random.default_rng(seed).permutation(len(y))
    n_pool = min(POOL_ROWS * LARGER.get(name, 1), 2 * len(y) // 3)
    pool, test = order[:n_pool], order[n_pool:][:TEST_ROWS]
    if X.ndim == 1:
        step = TfidfVectorizer(min_df=2, sublinear_tf=True)
    elif np.isin(X[pool], (0, 1)).all():
        return csr_matrix(X[pool]), y[pool], csr_matrix(X[test]), y[test]
    else:
        step = StandardScaler()
    return step.fit_transform(X[pool]), y[pool], step.transform(X[test]), y[test]


def scores(y: np.ndarray, predicted: np.ndarray) -> dict[str, float]:
    if y.ndim == 1:
        return {"rmse": root_mean_squared_error(y, predicted)}
    f1 = partial(f1_score, y, predicted, zero_division=0)
    return {"micro": 100 * f1(average="micro"), "macro": 100 * f1(average="macro")}


def curve(kind: str, data: tuple, model, arm: str, seed: int, batch: int, start: str) -> list[dict]:
    """Label a pool batch by batch, and return the test scores after each."""
    X, y, X_test, y_test = data
    # The pool is shuffled, so its first rows are a random batch, and the same for every arm.
    known, left, rounds = np.zeros(0, int), np.arange(len(y)), []
    if is_ours := arm in OURS[kind]:
        learner = qk.ActiveLearner(clone(model), getattr(qk, arm)(random_state=seed))
    for number in range(ROUNDS):
        if arm == "Random" or (not number and start == "random"):
            picks = np.arange(batch)
        elif is_ours:
            picks = learner.query(X[left], n_instances=batch)[0]
        else:
            picks = PEERS[kind][arm](model, X[known], y[known], X[left], batch, seed)
        new, left = left[picks], np.delete(left, picks)
        known = np.r_[known, new]
        if is_ours:
            learner.teach(X[new], y[new])
        else:
            model = clone(model).fit(X[known], y[known])
        predicted = (learner if is_ours else model).predict(X_test)
        rounds.append({"n_labels": len(known), **scores(y_test, predicted)})
    return rounds


def run(args: argparse.Namespace) -> pd.DataFrame:
    """Return a row for each round of each run. Runs that are on disk are not repeated."""
    kind, rows = args.kind, []
    for seed, name in product(args.seeds, args.sets or SETS[kind]):
        data = cache(partial(split, kind, name, seed))
        for model in args.models or MODELS[kind]:
            for arm in args.arms or ["Random", *OURS[kind], *PEERS[kind]]:
                if not serves(arm, MODELS[kind][model]):
                    continue
                # Only these can choose without labels, so the others' runs serve for both starts.
                start = args.start if arm in (*OURS[kind], *COLD) else "random"
                path = args.out / kind / arm / f"{name}-{model}-{start}-{seed}.json"
                if not path.exists():
                    batch = BATCH * LARGER.get(name, 1)
                    rounds = curve(kind, data(), MODELS[kind][model], arm, seed, batch, start)
                    path.parent.mkdir(parents=True, exist_ok=True)
                    path.with_suffix(".part").write_text(json.dumps(rounds))
                    path.with_suffix(".part").replace(path)
                key = {"dataset": name, "model": model, "strategy": arm, "seed": seed}
                rows += [key | each for each in json.loads(path.read_text())]
    return pd.DataFrame(rows)


def cases(table: pd.DataFrame, metric: str) -> pd.DataFrame:
    """Compare each mean curve with random's. A gain is in percent of RMSE, or in points of F1."""
    rows = []
    for (dataset, model), part in table.groupby(["dataset", "model"]):
        curves = part.pivot_table(metric, "n_labels", "strategy")
        if metric == "rmse":
            gains, curves = 100 * (1 - curves.div(curves["Random"], axis=0)), -curves
        else:
            gains = curves.sub(curves["Random"], axis=0)
        needed = curves.apply(budget_to_reach, target=curves["Random"].iloc[-1]).fillna(np.inf)
        found = {
            "rank": curves.mean().rank(ascending=False),
            "share": needed / needed["Random"],
            "gain": gains.mean(),
            "last": gains.iloc[-1],
            "worst_round": gains.min(),
        }
        rows.append(pd.DataFrame(found).assign(dataset=dataset, model=model))
    return pd.concat(rows).reset_index()


def overview(table: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    how = {"rank": "mean", "share": "median", "gain": "mean", "worst": "min", "worst_round": "min"}
    found = table.assign(worst=table["gain"]).groupby([*by, "strategy"]).agg(how)
    return found.sort_values([*by, "rank"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("kind", choices=SETS)
    parser.add_argument("--sets", nargs="+", help="also diabetes or generated, which need no file")
    parser.add_argument("--models", nargs="+")
    parser.add_argument("--arms", nargs="+", help="strategies, of which Random must be one")
    parser.add_argument("--seeds", type=int, nargs="+", default=list(range(10)))
    parser.add_argument("--start", choices=["cold", "random"], default="cold", help="first batch")
    parser.add_argument("--out", type=Path, default=Path(__file__).parents[1] / "build" / "targets")
    args = parser.parse_args()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="sklearn|skactiveml|modAL")
        table = run(args)
    for metric in table.columns.intersection(["rmse", "micro", "macro"]):
        found = cases(table, metric)
        ours = found[found["strategy"] == "AutoQuery"].set_index(["model", "dataset"]).sort_index()
        # For several labels, the rivals differ from model to model.
        for part in overview(found, [] if metric == "rmse" else ["model"]), ours:
            print(metric, part.round(2).to_string(), sep="\n", end="\n\n")


if __name__ == "__main__":
    main()
