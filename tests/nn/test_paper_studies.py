"""The committed studies of the vibration paper, on less data, for fewer steps and on the CPU."""

import importlib
import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from study_files import read, write
from torch.optim.optimizer import register_optimizer_step_post_hook

from querykit import VibrationSelfTraining
from querykit.bench import run_study
from querykit.bench._arms import with_measure
from querykit.bench._identity import describe
from querykit.bench._statistics import Comparison
from querykit.semi_supervised._self_training import lowest_share

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"
#: The fewest whose second half is a trajectory.
EPOCHS = 5


def run_small(study, folder):
    """Return the scores of one seed on 15 small images, and the optimiser's steps in all."""
    images = np.random.default_rng(0).integers(256, size=(15, 3, 5, 5), dtype=np.uint8)
    labels = np.arange(15) % 3
    np.savez(folder / "few.npz", x_train=images, y_train=labels, x_test=images, y_test=labels)
    for data in study["data"]:
        data.pop("name", None)
        data["path"] = "few.npz"
    write({**study, "seeds": 1}, folder)
    steps = []
    with register_optimizer_step_post_hook(lambda *_: steps.append(None)):
        return run_study(folder / "study.toml").table, len(steps)


def shrink(model):
    assert model["device"] == "cuda"
    model.update(device="cpu", steps_per_epoch=1, max_epochs=model["max_epochs"] * EPOCHS // 180)


@pytest.mark.slow
def test_every_arm_of_the_active_learning_study_trains_queries_and_trains_again(tmp_path):
    study = read("paper_active")
    shrink(study["model"])
    study["data"][0]["schedule"] = [6, 8]
    study["baseline"] = "Random"
    for without_trajectory in study["strategies"][:3]:
        without_trajectory["model"] = {"max_epochs": 1}
    table, n_steps = run_small(study, tmp_path)
    arms = ["Random", "Confidence", "K-center", "Vibration", "Fused"]
    assert table.groupby("strategy")["n_labels"].agg(list).to_dict() == {a: [6, 8] for a in arms}
    assert n_steps == 2 * (3 + 2 * EPOCHS)


@pytest.mark.slow
def test_both_arms_of_the_self_training_study_take_all_their_steps(tmp_path):
    study = read("paper_self_training")
    shrink(study["model"])
    shrink(study["strategies"][1]["model"])
    # The other two differ from it in the numbers that a test below checks.
    study["data"] = [{**study["data"][-1], "initial": 3}]
    table, n_steps = run_small(study, tmp_path)
    assert table["strategy"].tolist() == ["Self-training", "Mean Teacher"]
    assert n_steps == 2 * 5 * EPOCHS


def test_the_baseline_is_the_same_net_with_the_steps_of_all_cycles():
    study = read("paper_self_training")
    staged, alone = study["model"], study["strategies"][1]["model"]
    assert {key for key in staged | alone if staged[key] != alone[key]} == {"max_epochs", "rampup"}
    assert alone["rampup"] * alone["max_epochs"] == pytest.approx(staged["rampup"] * 180)
    for data in study["data"]:
        assert alone["max_epochs"] == (1 + data["model"]["self_training"]["n_cycles"]) * 180


def test_each_cycle_labels_as_many_rows_as_in_the_paper():
    counts = {}
    for data in read("paper_self_training")["data"]:
        cycles, scores = data["model"]["self_training"], np.zeros(50_000 - data["initial"])
        shares = cycles["share"] + cycles["growth"] * np.arange(cycles["n_cycles"])
        counts[data["initial"]] = [len(lowest_share(scores, share)) for share in shares]
    assert counts == {
        1000: [10_000, 12_500, 15_000, 17_500],
        2000: [20_000, 22_500, 25_000, 27_500],
        4000: [30_000, 32_500, 35_000, 37_500],
    }


@pytest.mark.slow
def test_the_small_active_learning_study_has_the_papers_arms_and_runs(tmp_path):
    study = read("cifar10_active")
    assert study["strategies"][:5] == read("paper_active")["strategies"]
    study["model"].update(steps_per_epoch=1, max_epochs=EPOCHS)
    study.update(data=[study["data"]], initial=6, batch=2, rounds=1)
    table, n_steps = run_small(study, tmp_path)
    assert n_steps == len(table) * EPOCHS == 7 * 2 * EPOCHS


@pytest.mark.slow
def test_every_arm_of_the_study_of_weights_runs(tmp_path):
    study = read("vibration_weights")
    study["model"]["max_epochs"] = EPOCHS
    study.update(data=[{}], initial=6, batch=2, rounds=1, pool_size=15, test_size=15)
    table, _ = run_small(study, tmp_path)
    assert table["n_labels"].tolist() == [6, 8] * 7


def test_the_close_cases_repeat_the_study_of_weights_with_other_seeds():
    first, again = read("vibration_weights"), read("vibration_weights_close")
    assert again["strategies"] == first["strategies"][:2]
    assert min(again["seeds"]) >= first["seeds"]

    def settings(study):
        shared = {key: study[key] for key in study.keys() - {"strategies", "seeds", "data"}}
        return [shared | data for data in study["data"][-2:]]

    assert settings(again) == settings(first)


def test_differences_are_paired_by_seed_and_averaged_over_the_sets():
    def comparison(ours):
        rows = [("ours", seed, 5, score) for seed, score in enumerate(ours)]
        rows += [("theirs", seed, 5, score) for seed, score in enumerate([0.5, 0.7, 0.9])]
        table = pd.DataFrame(rows, columns=["strategy", "seed", "n_labels", "score"])
        return Comparison(table, "n_labels", "theirs")

    sets = {"a": comparison([0.51, 0.72, 0.93]), "b": comparison([0.53, 0.74, 0.95])}
    differences = runpy.run_path(str(BENCHMARKS / "differences.py"))["differences"]
    table = differences(SimpleNamespace(_comparisons=sets), "theirs")
    # The gaps have a deviation of 1 point, and t is 4.30 for three seeds.
    assert table["ours"].to_dict() == {"a": "+2.0 ± 2.5", "b": "+4.0 ± 2.5", "mean": "+3.0 ± 2.5"}


def test_every_arm_of_the_small_self_training_study_has_the_same_steps_and_ramp():
    study = read("cifar10_self_training")
    for arm in study["strategies"]:
        model = study["model"] | arm["model"]
        n_fits = 1 + model["self_training"].get("n_cycles", 4) if "self_training" in model else 1
        steps = model["max_epochs"] * model["steps_per_epoch"]
        assert (n_fits * steps, round(model["rampup"] * steps)) == (1440, 96)


def test_the_balanced_setting_is_the_one_that_was_measured():
    named = describe(VibrationSelfTraining.balanced(None))
    arms = {arm["label"]: arm["model"] for arm in read("cifar10_self_training")["strategies"]}
    for label in ("Balanced", "Balanced, own net"):
        settings = with_measure(arms[label]["self_training"])
        assert describe(VibrationSelfTraining(None, **settings)) == named


@pytest.mark.slow
def test_the_features_go_on_from_the_last_stored_chunk(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS / "studies")
    script = importlib.import_module("vibration_data")
    images, seen = np.arange(2500)[:, None], []

    def embed(chunk):
        seen.append(chunk[0, 0])
        if len(seen) == 2:
            raise KeyboardInterrupt
        return -chunk

    monkeypatch.setattr(script, "dinov2", embed)
    with pytest.raises(KeyboardInterrupt):
        script.embedded(images, tmp_path)
    assert np.array_equal(script.embedded(images, tmp_path), -images)
    assert seen == [0, 1000, 1000, 2000]


@pytest.fixture(scope="module")
def script():
    return runpy.run_path(str(BENCHMARKS / "pseudo_labels.py"))


@pytest.mark.slow
def test_the_pseudo_label_benchmark_prints_plots_and_resumes(script, tmp_path, capsys):
    def run(options):
        small = f"digits --rows 200 --epochs 6 --steps 5 {options}"
        script["main"]([*small.split(), "--out", str(tmp_path)])
        return capsys.readouterr()

    first, more, again = run("--seeds 0"), run("--seeds 0 1"), run("--seeds 0 1")
    assert [each.err.count("Training") for each in (first, more, again)] == [1, 1, 0]
    assert first.out != more.out == again.out
    assert more.out.count("| digits | ") == 6
    for setting in ("mu", "alpha", "window", "n_frequencies"):
        assert f"| `{setting}` " in more.out
    assert "nan" not in more.out
    assert (tmp_path / "pseudo_labels.png").read_bytes().startswith(b"\x89PNG")
    assert run("--seeds 0 --steps 4").err.count("Training") == 1


def test_the_pseudo_label_benchmark_selects_the_lowest_scores_first(script):
    trajectory = np.tile([0.9, 0.1], (6, 4, 1))
    run = script["Run"](trajectory, np.array([0.4, 0.1, 0.3, 0.2]), np.array([1, 0, 0, 1]))
    measure = script["MEASURES"]["consistency"]
    assert script["accuracies"]([run], measure, [0.25, 0.5, 0.75]) == pytest.approx(
        [100, 50, 200 / 3]
    )
    assert script["aurocs"]([run], measure) == pytest.approx([75])
