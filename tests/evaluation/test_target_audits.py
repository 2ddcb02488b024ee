import math
import re
import runpy
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats
from sklearn.metrics import f1_score

from querykit.evaluation import Estimate, MultilabelAudit, RegressionAudit
from querykit.evaluation._estimate import ErrorEstimate
from querykit.evaluation._sample import AuditSample

RNG, N = np.random.default_rng(0), 1000
PREDICTED, STD = RNG.normal(0, 10, N), RNG.uniform(0.2, 3, N)
VALUES = PREDICTED + STD * RNG.normal(size=N)
PROBA = RNG.beta(0.2, 0.8, (N, 4))
LABELS, GIVEN = RNG.random(PROBA.shape) < PROBA, PROBA > 0.5


def error(y, predicted=PREDICTED, power=1):
    return np.mean(np.abs(y - predicted) ** power) ** (1 / power)


def numbers(n=200, seed=0, predicted=PREDICTED, **options):
    return (audit := RegressionAudit(predicted, random_state=seed, **options)), audit.query(n)


def labels(n=200, seed=0, proba=PROBA):
    return (audit := MultilabelAudit(proba, random_state=seed)), audit.query(n)


def as_sets(matrix):
    return [set(np.array(list("abcd"))[row].tolist()) for row in matrix]


def ends(estimate):
    return [estimate.low, estimate.value, estimate.high]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("y", "widest"),
    [
        (VALUES, 0.4),
        (PREDICTED + RNG.permutation(stats.lognorm.ppf((np.arange(N) + 0.5) / N, 1)), 1.6),
        (PREDICTED + 5 * (RNG.random(N) < 0.01), 30),
    ],
    ids=["normal", "heavy tail", "nearly all right"],
)
def test_the_intervals_of_errors_hold(y, widest):
    audits = [numbers(seed=seed, std=STD) for seed in range(120)]
    for name, power in [("rmse", 2), ("mae", 1)]:
        found = [ends(getattr(audit, name)(idx, y[idx], PREDICTED[idx])) for audit, idx in audits]
        (low, value, high), truth = np.transpose(found), error(y, power=power)
        assert np.mean((low <= truth) & (truth <= high)) >= 0.93
        assert np.median(high - low) < widest * truth
    assert abs(value.mean() - truth) < 3 * stats.sem(value)


@pytest.mark.slow
@pytest.mark.parametrize(("share", "widest"), [(1, 0.12), (0.02, 0.8)], ids=["common", "rare"])
def test_the_interval_of_micro_f1_holds(share, widest):
    has_labels = np.random.default_rng(1).random((N, 1)) < share
    proba, y, found = PROBA * has_labels, LABELS & has_labels, []
    for seed in range(120):
        audit, idx = labels(seed=seed, proba=proba)
        found.append(ends(audit.micro_f1(idx, y[idx], proba[idx] > 0.5)))
    (low, _, high), truth = np.transpose(found), f1_score(y, proba > 0.5, average="micro")
    assert np.mean((low <= truth) & (truth <= high)) >= 0.93
    assert np.median(high - low) < widest


def test_a_census_is_exact():
    (audit, idx), y = numbers(N), np.c_[VALUES, -VALUES]
    both = np.c_[PREDICTED, PREDICTED]
    assert ends(audit.mae(idx, VALUES[idx], PREDICTED[idx])) == pytest.approx([error(VALUES)] * 3)
    assert ends(audit.rmse(idx, y[idx], both[idx])) == pytest.approx([error(y, both, 2)] * 3)
    assert str(audit.rmse(idx, np.ones(N), np.ones(N))) == "0"
    audit, idx = labels(N)
    truth = f1_score(LABELS, GIVEN, average="micro")
    assert ends(audit.micro_f1(idx, LABELS[idx], GIVEN[idx])) == pytest.approx([truth] * 3)


def test_unsure_rows_are_drawn_more_often():
    assert STD[numbers(std=STD)[1]].mean() > STD.mean() + 0.1
    assert (PROBA * (1 - PROBA))[labels()[1]].mean() > 1.1 * (PROBA * (1 - PROBA)).mean()


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_the_unit_does_not_matter(unit):
    audit, idx = numbers()
    plain = audit.rmse(idx, VALUES[idx], PREDICTED[idx])
    scaled = audit.rmse(idx, unit * VALUES[idx], unit * PREDICTED[idx])
    assert np.divide(ends(scaled), unit) == pytest.approx(ends(plain))


def test_an_audit_without_errors_does_not_claim_that_there_are_none():
    audit, idx = numbers()
    found = audit.mae(idx, PREDICTED[idx], PREDICTED[idx])
    assert found.low == found.value == 0 < found.high < 0.03 * np.ptp(PREDICTED)
    assert str(audit.mae(idx, [-1] * 200, [-1] * 200)) == "0 (0 to any size)"
    found = audit.mae(idx, PREDICTED[idx] + 1, PREDICTED[idx])
    assert 0.95 < found.low < 0.99 < 1.01 < found.high < 1.05
    audit, idx = labels()
    found = audit.micro_f1(idx, GIVEN[idx], GIVEN[idx])
    assert 0.95 < found.low < found.value == found.high == 1


def test_without_any_label_micro_f1_is_unknown():
    audit, idx = labels(proba=np.zeros((N, 4)))
    assert str(audit.micro_f1(idx, [set()] * 200, [set()] * 200)) == "unknown"
    found = audit.micro_f1(idx, as_sets(LABELS[idx]), [set()] * 200)
    assert found.low == found.value == 0 < found.high < 0.1


def test_rows_that_are_passed_over_widen_the_interval_and_stopping_early_does_not(caplog):
    audit, idx = numbers()
    audit.mae(idx, [*VALUES[idx[:100]], *[None] * 100], PREDICTED[idx])
    assert not caplog.text
    easy = np.where(np.abs(VALUES - PREDICTED) < 2, VALUES, np.nan)
    found = audit.mae(idx, easy[idx], PREDICTED[idx])
    assert found.value < 0.7 * error(VALUES) < error(VALUES) < 1.2 * found.high
    assert "passed over" in caplog.text
    audit, idx = labels()
    easy = [a if a == b else None for a, b in zip(*map(as_sets, (LABELS, GIVEN)), strict=True)]
    found = audit.micro_f1(idx, [easy[row] for row in idx], as_sets(GIVEN[idx]))
    assert found.low < f1_score(LABELS, GIVEN, average="micro") < found.value == 1


@pytest.mark.parametrize("n", [0, 1, 4])
def test_too_few_answers_give_a_wide_interval(n):
    audit, idx = numbers()
    found = audit.rmse(idx, [*VALUES[idx[:n]], *[None] * (200 - n)], PREDICTED[idx])
    assert (found.high, math.isnan(found.value)) == (math.inf, not n)
    audit, idx = labels()
    found = audit.micro_f1(idx[:n], LABELS[idx[:n]], GIVEN[idx[:n]])
    assert found.high - found.low > 0.6


@pytest.mark.parametrize(
    "form", [as_sets, sparse.csr_matrix, lambda y: pd.DataFrame(y, columns=list("abcd"))]
)
def test_every_form_of_labels_gives_the_same(form):
    audit, idx = labels()
    found = MultilabelAudit(PROBA, random_state=0).micro_f1(
        idx, form(LABELS[idx]), form(GIVEN[idx])
    )
    assert found == audit.micro_f1(idx, LABELS[idx], GIVEN[idx])


def test_an_error_is_no_percentage():
    assert isinstance(found := ErrorEstimate(0.5, 0.04321, 12345.6), Estimate)
    assert str(found) == "0.500 (0.0432 to 12346)"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda a, idx: a.mae(np.arange(200), VALUES[idx], VALUES[idx]), "known chances"),
        (lambda a, idx: a.mae(idx, VALUES[idx], PREDICTED), "200 rows and y_pred 1000"),
        (lambda a, idx: a.mae(idx, [np.inf] * 200, VALUES[idx]), "Infinite"),
        (lambda a, idx: a.mae(idx, ["3,5"] * 200, VALUES[idx]), "no numbers"),
        (lambda a, idx: a.mae(idx, VALUES[idx], [np.nan] * 200), "y_pred must hold finite"),
        (lambda a, idx: a.rmse(idx, PROBA[idx], VALUES[idx]), "4 outputs and y_pred 1"),
        (lambda a, idx: RegressionAudit([]), "empty"),
        (lambda a, idx: RegressionAudit(PREDICTED, std=-STD), "from 0 up"),
        (lambda a, idx: MultilabelAudit(PROBA - 0.5), "not probabilities"),
        (lambda a, idx: MultilabelAudit(STD), "shape"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call(*numbers())


@pytest.mark.parametrize(
    ("y_pred", "message"),
    [(PROBA, "other than 0 and 1"), (GIVEN[:, :3], "4 labels and y_pred 3"), (None, "both be")],
)
def test_labels_that_do_not_match_are_refused(y_pred, message):
    audit, idx = labels()
    with pytest.raises(ValueError, match=message):
        audit.micro_f1(idx, LABELS[idx], as_sets(GIVEN[idx]) if y_pred is None else y_pred[idx])


@pytest.mark.slow
@pytest.mark.parametrize("flags", [["--draws", "20"], ["--draws", "1", "--campaign"]])
def test_the_benchmark_prints_its_table(flags, data_folder, monkeypatch, capsys, caplog):
    # So that the level which the script sets is undone.
    caplog.set_level("ERROR", "querykit")
    monkeypatch.syspath_prepend(folder := Path(__file__).parents[2] / "benchmarks")
    monkeypatch.setattr(sys, "argv", ["audit_targets.py", "--sets", "concrete", "emotions", *flags])
    runpy.run_path(str(folder / "audit_targets.py"), run_name="__main__")
    assert (
        len(re.findall(r"(?im)^(rmse +concrete|micro.f1 +emotions)", capsys.readouterr().out)) == 2
    )


def test_the_outputs_of_two_tables_are_matched_by_name():
    values = pd.DataFrame({"up": np.arange(20.0), "down": -np.arange(20.0)})
    audit = RegressionAudit(values, random_state=0)
    rows = values.iloc[idx := audit.query(20)]
    assert audit.mae(idx, rows[["down", "up"]] + 1, rows).value == pytest.approx(1)


def test_a_labels_share_is_known_if_the_model_gave_it_to_no_audited_row():
    sample = AuditSample(np.zeros(100, np.intp), np.arange(20), np.arange(0))
    scores = sample.one_class(np.arange(100) > 97, np.arange(20) < 4, 100, 4)
    assert scores.share.low < scores.share.value == pytest.approx(0.2)
    assert np.isnan(scores.precision.value)
