"""How often the intervals of MAE, RMSE and micro-F1 hold.

python benchmarks/audit_targets.py
python benchmarks/audit_targets.py --sets pol enron --rows 50
"""

import argparse
import os
from pathlib import Path

import numpy as np
import pandas as pd
from audit import N_AUDITED, holds
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import Ridge, RidgeCV
from sklearn.metrics import f1_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MultiLabelBinarizer, StandardScaler

from querykit.evaluation import MultilabelAudit, RegressionAudit

NUMBERS = ("airfoil", "concrete", "pol", "protein", "kin40k")
LABELS = ("emotions", "medical", "enron", "goemotions")
#: Errors with heavier tails than those of the real sets.
MADE_UP = {
    "student3": lambda rng, n: rng.standard_t(3, n),
    "student2": lambda rng, n: rng.standard_t(2, n),
    "lognormal": lambda rng, n: rng.lognormal(size=n),
    "outliers": lambda rng, n: rng.normal(size=n) * np.where(rng.random(n) < 0.005, 10, 1),
}
MOST_ROWS = 7000


def load(name: str) -> tuple[np.ndarray, np.ndarray, int]:
    """Return the rows in random order, their targets, and how many of them train the models."""
    folder = Path(os.environ["QUERYKIT_DATA"])
    if name in NUMBERS:
        table = pd.read_csv(folder / "regression" / f"{name}.csv.gz")
        X, y = table.drop(columns="target").to_numpy(), table["target"].to_numpy()
    elif name == "goemotions":
        table = pd.read_csv(folder / "multilabel" / "goemotions_train.csv.gz")[:MOST_ROWS]
        X = TfidfVectorizer(max_features=1000).fit_transform(table["text"]).toarray()
        y = MultiLabelBinarizer().fit_transform(table["labels"].str.split(";"))
    else:
        with np.load(folder / "multilabel" / f"{name}.npz") as file:
            X, y = file["X"], file["Y"]
    rows = np.random.default_rng(0).permutation(len(y))[:MOST_ROWS]
    return X[rows].astype(np.float32), y[rows], len(rows) * 2 // 7


def summary(found: list, truths: list[float]) -> dict[str, float]:
    """The width is the median, as a share of the truth."""
    values, lows, highs = np.array([list(vars(each).values()) for each in found]).T
    return {
        "truth": np.mean(truths),
        "held": np.mean(list(map(holds, found, truths))),
        "width": np.median((highs - lows) / truths),
        "bias": np.nanmean(values / truths) - 1,
    }


def error_draws(pools, n_rows: int) -> dict[str, dict[str, float]]:
    """Draw an audit from each pool, which is its truth, the model's values and their spread."""
    found, truths = {"MAE": [], "RMSE": []}, {"MAE": [], "RMSE": []}
    for seed, (y, predicted, std) in enumerate(pools):
        idx = (audit := RegressionAudit(predicted, std=std, random_state=seed)).query(n_rows)
        for figure, estimate, power in [("MAE", audit.mae, 1), ("RMSE", audit.rmse, 2)]:
            found[figure].append(estimate(idx, y[idx], predicted[idx]))
            truths[figure].append(np.mean(np.abs(y - predicted) ** power) ** (1 / power))
    return {figure: summary(found[figure], truths[figure]) for figure in found}


def f1_draws(y: np.ndarray, proba: np.ndarray, n_rows: int, n_draws: int) -> dict[str, float]:
    found = []
    for seed in range(n_draws):
        idx = (audit := MultilabelAudit(proba, random_state=seed)).query(n_rows)
        found.append(audit.micro_f1(idx, y[idx], proba[idx] > 0.5))
    return summary(found, [f1_score(y, proba > 0.5, average="micro")] * n_draws)


def cases(name: str, n_rows: int, n_draws: int):
    if name in MADE_UP:
        rng = np.random.default_rng(100)
        values = rng.normal(scale=5, size=5000)
        pools = ((values + MADE_UP[name](rng, 5000), values, None) for _ in range(n_draws))
        yield from (((f, name, ""), each) for f, each in error_draws(pools, n_rows).items())
        return
    X, y, n = load(name)
    forest = ExtraTreesRegressor(
        30, max_features=1.0 if name in NUMBERS else "sqrt", random_state=0
    )
    linear = Ridge() if name == "goemotions" else RidgeCV(np.logspace(-1, 4, 6))
    linear = make_pipeline(StandardScaler() if X.shape[1] < 100 else None, linear)
    for key, model in {"ridge": linear, "forest": forest}.items():
        predicted = model.fit(X[:n], y[:n]).predict(X[n:])
        if name in NUMBERS:
            trees = getattr(model, "estimators_", ())
            std = np.std([tree.predict(X[n:]) for tree in trees], axis=0) if trees else None
            found = error_draws([(y[n:], predicted, std)] * n_draws, n_rows)
            yield from (((figure, name, key), each) for figure, each in found.items())
            continue
        proba = predicted.clip(0, 1)
        yield ("micro-F1", name, key), f1_draws(y[n:], proba, n_rows, n_draws)
        # The rarest labels that the model finds at all, so that most rows have none.
        is_found = ((proba > 0.5) & (y[n:] == 1)).any(axis=0)
        rare = [c for c in np.argsort(y.sum(axis=0), kind="stable") if is_found[c]][:2]
        found = f1_draws(y[n:, rare], proba[:, rare], n_rows, n_draws)
        yield ("micro-F1, two rare labels", name, key), found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--sets", nargs="+", default=[*NUMBERS, *MADE_UP, *LABELS])
    parser.add_argument("--draws", type=int, default=1000)
    parser.add_argument("--rows", type=int, default=N_AUDITED)
    args = parser.parse_args()
    found = {key: each for name in args.sets for key, each in cases(name, args.rows, args.draws)}
    print(pd.DataFrame(found).T.sort_index(level=0, sort_remaining=False).round(3).to_string())


if __name__ == "__main__":
    main()
