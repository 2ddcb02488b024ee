"""Studies of numbers, and of several labels a row."""

import base64
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import metrics
from sklearn.linear_model import BayesianRidge, LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsClassifier
from studies import X, first_rows, scores, small

from querykit.bench import Results, run_study
from querykit.bench._record import Key, Record
from querykit.cli import main

VALUES = X @ [3, -2, 1, 0] + X[:, 3] ** 2 / 9
MARKS = (X[:, :3] > np.median(X[:, :3], axis=0)).astype(int)
SETS = [{name for name, mark in zip("abc", row, strict=True) if mark} for row in MARKS]
SPLIT = {"X": X[:150], "X_test": X[150:], "seeds": 1}
FORMAT_2 = Path(__file__).with_name("format_2")


def last(results):
    """Return the last round of the baseline, and the rows that it was trained on."""
    table, picks = (t.query("strategy == 'RandomQuery'") for t in (results.table, results.picks))
    return table.iloc[-1], picks["index"].to_numpy()


@pytest.mark.parametrize("y", [VALUES, np.sign(VALUES).astype(int), np.c_[VALUES, X[:, 3]]])
def test_errors_are_those_of_a_model_fitted_on_the_picks(y):
    row, picks = last(small("RandomQuery", Ridge(), y=y[:150], y_test=y[150:], **SPLIT))
    residuals = Ridge().fit(X[picks], y[picks]).predict(X[150:]) - y[150:]
    assert row["score"] == pytest.approx(np.sqrt((residuals**2).mean(axis=0)).mean())
    assert row["score_mae"] == pytest.approx(np.abs(residuals).mean())


def test_f1_is_that_of_a_model_fitted_on_the_picks_and_each_label_has_its_own():
    results = small("RandomQuery", KNeighborsClassifier(), y=SETS[:150], y_test=SETS[150:], **SPLIT)
    row, picks = last(results)
    given = KNeighborsClassifier().fit(X[picks], MARKS[picks]).predict(X[150:])
    each = metrics.f1_score(MARKS[150:], given, average=None)
    assert row["score"] == pytest.approx(metrics.f1_score(MARKS[150:], given, average="micro"))
    assert row["score_f1_macro"] == pytest.approx(each.mean())
    by_label = results.per_class().set_index("class")["f1"].to_dict()
    assert by_label == pytest.approx(dict(zip("abc", each, strict=True)))
    assert results.wss().empty


def test_two_labels_are_not_scored_as_two_classes():
    y, scoring = MARKS[:, :2], ["roc_auc", "accuracy"]
    settings = {"y": y[:150], "y_test": y[150:], "scoring": scoring, **SPLIT}
    row, picks = last(small("RandomQuery", KNeighborsClassifier(), **settings))
    model = KNeighborsClassifier().fit(X[picks], y[picks])
    proba = np.column_stack([each[:, 1] for each in model.predict_proba(X[150:])])
    assert row["score"] == pytest.approx(metrics.roc_auc_score(y[150:], proba))
    assert row["score_accuracy"] == pytest.approx(model.score(X[150:], y[150:]))


def test_accuracy_that_was_asked_for_is_not_taken_for_the_default():
    results = small("RandomQuery", KNeighborsClassifier(), y=MARKS, scoring="accuracy", seeds=1)
    assert list(results.table.filter(like="score")) == ["score", "score_time"]


@pytest.mark.slow
def test_every_form_of_labels_gives_the_same_study():
    forms = [MARKS, SETS, sparse.csr_array(MARKS), pd.DataFrame(MARKS == 1, columns=list("xyz"))]
    first, *others = (small("KCenter", KNeighborsClassifier(), y=y, seeds=1) for y in forms)
    for other in others:
        pd.testing.assert_frame_equal(scores(other.table), scores(first.table))
    assert others[-1].per_class()["class"].unique().tolist() == list("xyz")


@pytest.mark.parametrize(
    ("model", "y", "task"),
    [
        ("ridge", VALUES.round(), None),
        ("pool", VALUES, None),
        ("pool", VALUES.round(), "regress"),
        ("pool", MARKS, None),
        ("logistic", np.c_[MARKS, np.zeros(200), np.ones(200)], None),
    ],
)
@pytest.mark.slow
def test_built_in_models_learn_from_a_cold_start(model, y, task):
    results = small("AutoQuery", model, y=y, task=task, schedule=[0, 2, 40], seeds=1)
    for _, (first, final) in results.table.groupby("strategy")["score"]:
        assert final < first / 2 if y.ndim == 1 else final > max(first, 0.8)


def invented(scorer, datasets=("a",)):
    """Return results in which the errors of Good fall twice as fast as the baseline's."""
    curves = {"Bad": [9000, 9000, 8000], "Base": [9000, 7000, 5000], "Good": [9000, 5000, 1000]}
    rules = {"unit": "labels", "scoring": [["rmse", scorer]]}
    manifest = {
        "datasets": dict.fromkeys(datasets, rules),
        "strategies": dict.fromkeys(curves),
        "seeds": [0, 1, 2],
        "baseline": "Base",
    }
    records = {}
    for key in (Key(name, arm, seed) for name in datasets for arm in curves for seed in range(3)):
        curve = np.add(
            curves[key.strategy], (key.seed - 1) * 40 * (list(curves).index(key.strategy) - 1)
        )
        rounds = [{"n_labels": 10 * (i + 1), "score": each} for i, each in enumerate(curve)]
        records[key] = Record(*key, rounds)
    return Results(manifest, records)


def test_the_lowest_error_wins_everywhere():
    results = invented("rmse", ["a", "b"])
    summary = results.summary().query("dataset == 'a'").set_index("strategy")
    assert list(summary.index) == list(results.ranks().index) == ["Good", "Base", "Bad"]
    good = summary.loc["Good"]
    assert good[["area", "gain", "final", "to_match"]].tolist() == [5000, 2000, 1000, 20]
    assert 0 < good["low"] < good["gain"] < good["high"]
    assert summary.loc["Bad", "gain"] == -1750
    assert np.isnan(summary.loc["Bad", "to_match"])
    assert results.wins().to_numpy().tolist() == [[0, 2, 2], [0, 0, 2], [0, 0, 0]]
    assert results.verdict().splitlines()[1] == (
        "a: Good wins: its rmse is 2,000 below Base's over the curve (95% interval 1,900 to "
        "2,100). With 20 labels it reaches the error that Base has with 30. Bad loses to Base."
    )


def test_a_scorer_is_higher_for_better_whatever_the_user_calls_it():
    assert invented("neg_root_mean_squared_error").summary()["strategy"][0] == "Bad"


@pytest.mark.parametrize(
    ("model", "y", "texts"),
    [
        (BayesianRidge(), VALUES / 1e6, ["rmse (lower is better)", "absolute error", "1 number"]),
        (KNeighborsClassifier(), SETS, ["f1_macro", "Wrong labels", "3 labels", "Each label"]),
    ],
)
@pytest.mark.slow
def test_the_report_speaks_of_the_kind_of_target(model, y, texts, tmp_path, capsys):
    results = small("TopRank", model, y=y, out=tmp_path)
    assert main(["report", str(tmp_path)]) == 0
    page = (tmp_path / "report.html").read_text("utf-8")
    pictures = b"".join(map(base64.b64decode, re.findall(r'base64,([^"]+)"', page))).decode()
    assert [text for text in texts if text not in page + pictures] == []
    assert "close-up" not in page
    area = results.summary()["area"][0]
    heading, table = capsys.readouterr().out.split("\n", 1)
    assert ("lower is better" in heading) == ("rmse" in heading)
    for shown in (re.findall("<td>(.*?)</td>", page)[2], table.split()[13]):
        assert float(shown) == pytest.approx(area, rel=0.001)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"strategies": "RelevanceQuery"}, "RelevanceQuery cannot run on data, a regression set"),
        ({"strategies": "TopRank"}, "TopRank cannot run on data"),
        ({"strategies": "OneBitLearner"}, "asks about classes"),
        ({"model": LogisticRegression(), "task": "regress"}, "cannot run on data"),
        ({"model": "logistic", "task": "regress"}, 'Use "ridge"'),
        ({"model": {"name": "ridge", "self_training": {}}}, "self_training needs"),
        ({"model": "sklearn.svm:SVR", "y": VALUES.round()}, 'regressor.*task="regress"'),
        ({"stratify": True}, "stratify needs one class"),
        ({"unit": "bits"}, "needs one class"),
        ({"X_source": X, "y_source": VALUES}, "transfer study needs"),
        ({"scoring": "accuracy", "y": VALUES.round()}, 'accuracy cannot score.*"rmse"'),
        ({"scoring": "roc_auc"}, "roc_auc cannot score"),
        ({"y": None, "model": "pool"}, "y is None"),
        ({"y": np.full(200, -1.0)}, "two values or more"),
        ({"y": [np.nan, *VALUES[1:]]}, "Missing labels in y in row 0"),
        ({"y": [np.inf, *VALUES[1:]]}, "Infinite targets in row 0"),
        ({"X_test": X, "y_test": X}, "same columns"),
        ({"task": "regression"}, "Did you mean 'regress'"),
        ({"model": "pool", "y": MARKS, "scoring": "rmse"}, "rmse scores numbers"),
        ({"model": "pool", "y": MARKS, "scoring": "balanced_accuracy"}, 'Use "f1_micro"'),
        ({"model": "pool", "y": MARKS, "pos_label": 1}, "pos_label needs one class"),
        ({"model": "pool", "y": MARKS[:, :1], "task": "multilabel"}, "two labels or more"),
        ({"model": "pool", "y": MARKS * 0}, "two sets of labels"),
        ({"model": "pool", "y": SETS[1:]}, "199 rows"),
        ({"model": "pool", "y": MARKS, "X_test": X, "y_test": MARKS[:, :2]}, "y_test does not"),
        ({"model": Ridge(), "y": MARKS, "task": "multilabel"}, "cannot run on data"),
    ],
)
def test_what_cannot_serve_the_kind_is_refused_before_any_run(settings, message, tmp_path):
    settings = {"strategies": first_rows, "model": Ridge(), "y": VALUES, **settings}
    with pytest.raises(ValueError, match=message):
        small(out=tmp_path / "out", **settings)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ('data = ["digits", "diabetes"]', "one kind of target"),
        ('data = { name = "diabetes", classes = [151] }', "no classes to keep"),
        ('data = "digits"\nmodel = "ridge"', 'Use "logistic"'),
        ('data = "diabetes"\ntask = "regress"', "task belongs to a file"),
    ],
)
def test_a_study_file_that_mixes_kinds_is_refused(lines, message, tmp_path):
    (tmp_path / "study.toml").write_text(f'{lines}\nstrategies = ["KCenter"]')
    with pytest.raises(ValueError, match=message):
        run_study(tmp_path / "study.toml")


def test_a_regressor_whose_whole_numbers_passed_for_classes_is_resumed(tmp_path):
    settings = {"y": VALUES.round(), "scoring": "r2", "out": tmp_path}
    begun = small("KCenter", Ridge(), task="classify", seeds=1, **settings).table
    grown = small("KCenter", Ridge(), **settings).table
    pd.testing.assert_frame_equal(grown.query("seed == 0").reset_index(drop=True), begun)
    assert len(grown) == 2 * len(begun) == 12


@pytest.mark.parametrize("kind", ["regression", "multilabel"])
def test_a_folder_of_format_2_opens_whole_and_takes_more_seeds(kind, tmp_path):
    """Never regenerate these folders: they stand for those that users have."""
    copied = shutil.copytree(FORMAT_2, tmp_path / "old")
    folder, study = copied / kind, copied / f"{kind}.toml"
    assert json.loads((folder / "study.json").read_bytes())["format_version"] == 2
    results = Results.load(folder)
    pd.testing.assert_frame_equal(results.table, pd.read_csv(folder / "results.csv"))
    if pd.util.hash_array(np.array([-0.0])) != pd.util.hash_array(np.array([0.0])):
        pytest.skip("the rows hold -0.0, which this pandas hashes otherwise than the writer's did")
    study.write_text(study.read_text().replace("seeds = 1", "seeds = 2"))
    grown = run_study(study, folder).table
    pd.testing.assert_frame_equal(grown.query("seed < 1").reset_index(drop=True), results.table)
    assert len(grown) == 2 * len(results.table)


def test_the_test_rows_outputs_are_matched_by_name():
    y = pd.DataFrame({"up": VALUES, "down": -VALUES})
    same, swapped = (
        last(small("RandomQuery", Ridge(), y=y[:150], y_test=test[150:], **SPLIT))[0]["score"]
        for test in (y, y[["down", "up"]])
    )
    assert same == swapped
