"""How often the intervals of MAE, RMSE and micro-F1 hold.

python benchmarks/audit_targets.py
python benchmarks/audit_targets.py --sets pol enron --rows 50
python benchmarks/audit_targets.py --campaign --draws 100

With --campaign the model goes on learning after the audit, and `status` is judged.
"""

import argparse
import logging
import os
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from audit import N_AUDITED, holds
from sklearn.decomposition import PCA
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import BayesianRidge, Ridge, RidgeCV
from sklearn.metrics import f1_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MultiLabelBinarizer, StandardScaler

import querykit as qk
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


def campaigns(name: str, n_rows: int, n_draws: int):
    """Label 100 rows, audit, and label 200 more where the model is least sure."""
    X, y, _ = load(name)
    X, y, found, truths = X[:1500], y[:1500], {}, {}
    if name in NUMBERS:
        X, model, options = StandardScaler().fit_transform(X), BayesianRidge, {}
    else:
        X, model = PCA(30, random_state=0).fit_transform(X), KNeighborsClassifier
        options = {"task": "multilabel", "classes": range(y.shape[1])}
    for seed in range(n_draws):
        with tempfile.TemporaryDirectory() as folder:
            learner = qk.ActiveLearner(model(), qk.TopRank(measure="entropy"), random_state=seed)
            campaign = qk.Campaign(Path(folder, "audit.querykit"), learner, X, **options)
            for n, purpose in [(100, "train"), (n_rows, "audit"), (200, "train")]:
                campaign.answer(asked := campaign.ask(n, purpose=purpose), y[asked])
            status, labels = campaign.status(), campaign.predictions()["label"]
        if name in NUMBERS:
            true = {"mae": abs(labels - y).mean(), "rmse": np.sqrt(np.mean((labels - y) ** 2))}
        else:
            given = MultiLabelBinarizer(classes=range(y.shape[1])).fit_transform(labels)
            true = {"micro_f1": f1_score(y, given, average="micro")}
        for figure, truth in true.items():
            found.setdefault(figure, []).append(getattr(status, figure))
            truths.setdefault(figure, []).append(truth)
    yield from (((figure, name), summary(found[figure], truths[figure])) for figure in found)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "--sets",
        nargs="+",
    )
    parser.add_argument("--draws", type=int, default=1000)
    parser.add_argument("--rows", type=int, default=N_AUDITED)
    parser.add_argument("--campaign", action="store_true")
    args = parser.parse_args()
    logging.getLogger("querykit").setLevel(logging.ERROR)
    run, made_up = (campaigns, ()) if args.campaign else (cases, MADE_UP)
    names = args.sets or [*NUMBERS, *made_up, *LABELS]
    found = {key: each for name in names for key, each in run(name, args.rows, args.draws)}
    print(pd.DataFrame(found).T.sort_index(level=0, sort_remaining=False).round(3).to_string())


if __name__ == "__main__":
    main()
