"""The script that measures AutoQuery for numbers and several labels, on little data."""

import importlib
import sys

import pandas as pd
import pytest
from study_files import STUDIES

pytestmark = pytest.mark.slow


@pytest.fixture
def script(monkeypatch):
    pytest.importorskip("skactiveml")
    pytest.importorskip("modAL")
    monkeypatch.syspath_prepend(STUDIES.parent)
    module = importlib.import_module("targets")
    for name, value in {"POOL_ROWS": 60, "TEST_ROWS": 50, "BATCH": 10, "ROUNDS": 2}.items():
        monkeypatch.setattr(module, name, value)
    monkeypatch.setattr("targets_peers.CANDIDATES", 12)
    return module


@pytest.mark.parametrize(
    ("kind", "name", "model"),
    [("regression", "diabetes", "ridge"), ("multilabel", "generated", "logistic")],
)
def test_every_arm_is_run_once(script, kind, name, model, tmp_path, monkeypatch, capsys):
    arguments = [kind, "--sets", name, "--models", model, "--seeds", "0", "--out", str(tmp_path)]
    monkeypatch.setattr(sys, "argv", ["targets.py", *arguments])
    script.main()
    printed = capsys.readouterr().out
    assert all(f"{arm} " in printed for arm in [*script.OURS[kind], *script.PEERS[kind]])
    monkeypatch.delattr(script, "curve")
    script.main()
    assert capsys.readouterr().out == printed


def test_the_share_is_where_a_curve_reaches_randoms_last_error(script):
    errors = {"Random": [8, 6, 4], "fast": [6, 2, 2], "slow": [10, 6, 5]}
    rows = [
        {"dataset": "a", "model": "m", "strategy": arm, "n_labels": n, "rmse": error}
        for arm, curve in errors.items()
        for n, error in zip((10, 20, 30), curve, strict=True)
    ]
    found = script.cases(pd.DataFrame(rows), "rmse").set_index("strategy").loc[list(errors)]
    assert found["share"].tolist() == [1, 0.5, float("inf")]
    assert found["rank"].tolist() == [2, 1, 3]
    assert found["worst_round"].tolist() == [0, 25, -25]
