"""The status, audit and report of campaigns whose answers are numbers or sets."""

import json

import numpy as np
import pytest
from sklearn.linear_model import BayesianRidge, Ridge, RidgeClassifier
from sklearn.metrics import cohen_kappa_score, f1_score
from sklearn.tree import DecisionTreeClassifier

import querykit as qk
from querykit.campaign._status import drift_between

RNG, NAMES = np.random.default_rng(0), ["<red>", "big", "old"]
X = RNG.normal(size=(300, 3))
VALUES = X @ [3, -2, 1] + RNG.normal(size=300)
MARKS = X + RNG.normal(0, 0.5, X.shape) > 0.5


def as_sets(marks):
    return np.array([frozenset(np.array(NAMES)[row].tolist()) for row in marks])


SETS = as_sets(MARKS)


def audited(db, model, y, n=80, **options):
    learner = qk.ActiveLearner(model, qk.RandomQuery(), random_state=0)
    campaign = qk.Campaign(db, learner, X, **options)
    for count, purpose in [(30, "train"), (n, "audit")]:
        assert "accuracy" not in str(campaign.status())
        campaign.answer(asked := campaign.ask(count, purpose=purpose), y[asked])
    return campaign


def tagged(db, **options):
    model = DecisionTreeClassifier(min_samples_leaf=3, random_state=0)
    return audited(db, model, SETS, task="multilabel", classes=NAMES, **options)


def page_of(campaign, tmp_path):
    campaign.write_report(tmp_path / "page.html")
    return (tmp_path / "page.html").read_text()


@pytest.mark.parametrize("model", [Ridge, BayesianRidge])
def test_the_errors_of_the_table_and_of_the_models_rows(db, tmp_path, model):
    campaign = audited(db, model(), VALUES)
    status, table = campaign.status(), campaign.predictions()
    errors = abs(table["label"] - VALUES)
    for whose, some in [("", errors), ("model_", errors[table["label_source"] == "model"])]:
        for name, truth in [("mae", some.mean()), ("rmse", np.sqrt(np.mean(some**2)))]:
            found = getattr(status, whose + name)
            assert found.low < truth < found.high < found.low + 0.7 * truth
    assert (status.n_labeled, status.n_audited, status.counts) == (110, 80, {})
    assert status.accuracy is status.micro_f1 is status.min_confidence is None
    assert len(campaign.learner.y_training) == 30
    page = page_of(campaign, tmp_path)
    assert page.count("<circle") == 80
    for text in (str(status), page):
        assert f"MAE {status.mae}, RMSE {status.rmse}" in text
        assert not any(word in text.lower() for word in ("accura", "class ", "classes"))


def test_micro_f1_of_the_table_and_of_the_models_rows(db, tmp_path):
    campaign = tagged(db)
    status, table = campaign.status(), campaign.predictions()
    given = np.array([[name in each for name in NAMES] for each in table["label"]])
    is_model = (table["label_source"] == "model").to_numpy()
    for found, rows in [(status.micro_f1, slice(None)), (status.model_micro_f1, is_model)]:
        truth = f1_score(MARKS[rows], given[rows], average="micro")
        assert truth - 0.2 < found.low < truth < found.high < truth + 0.2
    assert (status.n_labeled, status.accuracy, status.mae) == (110, None, None)
    assert status.counts == dict(zip(NAMES, MARKS[~is_model].sum(axis=0), strict=True))
    campaign.answer(0, {"big"}, by="Anna")
    campaign.answer(0, {"big", "old"}, by="Ben")
    page = page_of(campaign, tmp_path)
    assert "Micro-F1 of the table" in page
    assert "<td>&lt;red&gt;</td>" in page
    assert "<tr><td>old</td><td>1</td></tr>" in page
    assert not any(word in page.lower() for word in ("accura", "classes", "confusion"))


def test_a_skipped_audit_row_widens_the_interval(db):
    campaign = audited(db, Ridge(), VALUES)
    before = campaign.status().model_mae
    campaign.withdraw(campaign.labels().index[40:50])
    status = campaign.status()
    assert status.model_mae.high > 1.3 * before.high
    assert "passed over: 10" in str(status)
    assert "allows for errors on them" in str(status)


def test_an_audit_of_all_rows_leaves_no_error(db, tmp_path):
    campaign = audited(db, Ridge(), VALUES, 270)
    assert (str(campaign.status().rmse), str(campaign.status().model_rmse)) == ("0", "unknown")
    assert "labelled every row" in page_of(campaign, tmp_path)
    campaign = tagged(tmp_path / "tags.db", n=270)
    assert str(campaign.status().micro_f1) == "100.0%"
    assert "labelled every row" in page_of(campaign, tmp_path)


def test_an_interval_without_an_end_is_null_in_json(tmp_path, capsys):
    from querykit.campaign import FileCampaign
    from querykit.cli import main

    np.savetxt(data := tmp_path / "a.csv", X[:40], delimiter=",", header="a,b,c", comments="")
    campaign = FileCampaign(data, task="regress")
    for purpose in ("train", "audit"):
        campaign.answer(asked := campaign.ask(5, purpose=purpose), VALUES[asked])
    assert "to any size" in str(campaign.status())
    assert main(["status", str(tmp_path / "a.querykit"), "--json"]) == 0
    found = json.loads(capsys.readouterr().out, parse_constant=pytest.fail)
    assert (found["task"], found["n_labeled"], found["mae"]["high"]) == ("regress", 10, None)
    assert found["mae"]["value"] == pytest.approx(campaign.status().mae.value)


def test_drift_is_one_minus_a_weighted_kappa():
    old, new = np.random.default_rng(0).integers(0, 9, (2, 200)).cumsum(axis=0) // [[1], [2]]
    kappa = cohen_kappa_score(old, new, labels=range(9), weights="linear")
    assert drift_between(old, new, "regress") == pytest.approx(1 - kappa)
    apart = (MARKS[:, None] != (other := X > 0)).sum(axis=2)
    found = drift_between(SETS, as_sets(other), "multilabel")
    assert found == pytest.approx(apart.diagonal().mean() / apart.mean())
    for task, same in [("regress", np.ones(5)), ("multilabel", SETS[[0] * 5])]:
        assert drift_between(same, same, task) == 1


def test_a_regressor_settles(db):
    learner = qk.ActiveLearner(Ridge(), qk.RandomQuery(), random_state=0)
    campaign, y = qk.Campaign(db, learner, X), X @ [3, -2, 1]
    for n in (2, 100, 100):
        assert not campaign.status().should_stop
        campaign.answer(asked := campaign.ask(n), y[asked])
    status = campaign.status()
    assert (status.should_stop, status.changes[0][1] > 0.5, status.changes[1][1]) == (True, True, 0)


@pytest.mark.parametrize(
    ("model", "y", "options", "text"),
    [
        (Ridge(), np.full(300, -1.0), {}, "MAE 0 (0 to any size)"),
        (
            RidgeClassifier(),
            SETS,
            {"task": "multilabel", "classes": NAMES},
            "Micro-F1 of the table",
        ),
        (None, as_sets(X > 9), {"task": "multilabel", "classes": NAMES}, "rows alone: unknown"),
    ],
    ids=["constant", "no probabilities", "no labels"],
)
def test_an_audit_before_any_model_and_odd_targets(db, tmp_path, model, y, options, text):
    learner = qk.ActiveLearner(model, qk.RandomQuery(), random_state=0)
    campaign = qk.Campaign(db, learner, X[:100], **options)
    for purpose in ("audit", "train", "audit"):
        assert "nan" not in page_of(campaign, tmp_path)
        campaign.answer(asked := campaign.ask(20, purpose=purpose), y[asked])
    assert text in page_of(campaign, tmp_path)
