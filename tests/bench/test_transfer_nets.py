"""Studies with a source domain."""

import runpy
import sys

import numpy as np
import pandas as pd
import pytest
from domains import SOURCE, TARGET, TRUTH, Y_SOURCE, Noting, dial
from studies import scores, small, stored
from study_files import STUDIES

from querykit.nn import GaussianNoise

pytestmark = pytest.mark.slow


def transfer(strategies=("TopRank", "KCenter"), model=None, **settings):
    data = {"X": TARGET, "y": TRUTH, "X_source": SOURCE, "y_source": Y_SOURCE}
    rules = {"schedule": [4, 0.1], "scoring": "neg_log_loss", "fine_tuning": {"max_epochs": 6}}
    return small(strategies, dial() if model is None else model, **{**data, **rules, **settings})


@pytest.mark.parametrize("n_jobs", [None, pytest.param(2, marks=pytest.mark.slow)])
def test_each_seed_adapts_once_for_all_samplers_and_budgets(n_jobs, tmp_path):
    model = dial(callbacks=[Noting(tmp_path / "fits")])
    table = transfer(["VibrationQuery", "KCenter"], model, n_jobs=n_jobs).table
    assert (tmp_path / "fits").read_text() == ".."
    assert table["n_labels"].tolist() == [0, 4, 9] * 6
    assert table.groupby(["seed", "round"])["score"].nunique().tolist() == [1, 3, 3] * 2


@pytest.mark.parametrize(
    "change", [{"model": dial(lr=1e-6)}, {"strategies": ["VibrationQuery"]}], ids=["model", "arms"]
)
def test_workers_keep_no_adapted_model_for_the_next_study(change):
    # Either worker may take a study's one job, so both must have met the first study.
    for _ in range(4):
        transfer(n_jobs=2, seeds=1)
    there, here = (scores(transfer(n_jobs=n, seeds=1, **change).table) for n in (2, None))
    pd.testing.assert_frame_equal(there, here)


def test_a_budget_depends_on_no_other_budget_or_sampler():
    both = transfer().table.query("strategy == 'KCenter' and n_labels == 9")
    alone = transfer(["KCenter"], schedule=[9]).table.query("strategy == 'KCenter' and round == 1")
    assert both["score"].tolist() == alone["score"].tolist()


def test_arms_whose_models_only_look_alike_share_nothing():
    def arm(noise):
        return {"name": "TopRank", "model": {"perturb": lambda rows: noise(rows)}}

    table = transfer({"a": arm(GaussianNoise(0.1)), "b": arm(GaussianNoise(1.0))}, seeds=1).table
    assert table.query("round == 0")["score"].nunique() == 3


def test_no_sampler_sees_a_target_label():
    arms = ["UniformEntropyBudget", {"name": "TopRank", "measure": "consistency"}, "VibrationQuery"]
    picks = [transfer(arms, y=labels, seeds=1).picks for labels in (TRUTH, TRUTH[::-1])]
    pd.testing.assert_frame_equal(*picks)


def test_it_resumes_and_refuses_another_source(tmp_path):
    transfer(["TopRank"], out=tmp_path)
    transfer(out=tmp_path).write_report(tmp_path / "report.html")
    pd.testing.assert_frame_equal(stored(tmp_path)[0], scores(transfer().table))
    for change in ({"X_source": SOURCE + 1}, {"fine_tuning": {"max_epochs": 4}}):
        with pytest.raises(ValueError, match="different study"):
            transfer(out=tmp_path, **change)


def test_a_built_in_net_takes_tables_of_both_domains():
    model = {"name": "mlp", "training": "autodial", "max_epochs": 3}
    assert len(transfer(["TopRank"], model, seeds=1).table) == 6


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"X_source": SOURCE[:, :3]}, r"shape \(3,\), and the target's \(4,\)"),
        ({"y_source": np.minimum(Y_SOURCE, 1)}, r"lacks the classes \[2\]"),
        ({"y_source": None}, "go together"),
        ({"X_source": None, "y_source": None}, "has no source"),
        ({"fine_tuning": {"max_epoch": 3}}, "'max_epochs'"),
        ({"fine_tuning": {"lr": "high"}}, "lr must"),
        ({"model": "logistic"}, "skorch classifier"),
        ({"model": {"name": "mlp", "training": "autodial", "ema_decay": 0}}, "mean_teacher"),
    ],
)
def test_bad_settings_are_refused_before_training(settings, message):
    with pytest.raises(ValueError, match=message):
        transfer(**settings)


def test_the_entropy_plots_are_drawn_from_a_studys_folder(tmp_path, monkeypatch):
    transfer({"Uniform Entropy": "UniformEntropyBudget"}, out=tmp_path, seeds=1)
    monkeypatch.setattr(sys, "argv", ["entropies", str(tmp_path), "data", str(tmp_path / "a.png")])
    runpy.run_path(str(STUDIES.parent / "entropies.py"), run_name="__main__")
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")
