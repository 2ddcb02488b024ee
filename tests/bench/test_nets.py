"""Studies whose model is a net."""

import signal

import pandas as pd
import pytest
from nets import Small, net
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from skorch.callbacks import Callback
from studies import MARGIN, X, scores, small, stored, y

from querykit import nn
from querykit.bench import Results
from querykit.datasets import load

pytestmark = pytest.mark.slow

DIGITS = load("digits")
IMAGES = {"X": DIGITS.X[:400], "y": DIGITS.y[:400]}
TEACHER = {"name": "mlp", "training": "mean_teacher", "perturb": ["GaussianNoise"]}


@pytest.mark.parametrize("module", [Small, Small(dropout=0.2)], ids=["class", "instance"])
def test_arms_start_from_the_same_weights_whether_they_record_or_not(module):
    table = small([MARGIN, "VibrationQuery"], net(module), scoring="neg_log_loss").table
    assert table.query("round == 0").groupby("seed")["score"].nunique().tolist() == [1, 1]


@pytest.mark.parametrize("name", ["mlp", "cnn"])
def test_a_built_in_net_learns_from_images(name):
    model = {"name": name, "max_epochs": 20}
    results = small(["KCenter"], model, **IMAGES, schedule=[20, 100], seeds=1)
    assert results.summary()["final"].min() > 0.7


def test_nets_give_the_same_scores_in_workers():
    here, there = (
        scores(small(["VibrationQuery"], "mlp", scoring="neg_log_loss", n_jobs=n_jobs).table)
        for n_jobs in (None, 2)
    )
    pd.testing.assert_frame_equal(here, there)


class PressesCtrlC(Callback):
    epochs_left = -1

    def on_epoch_end(self, net, **kwargs):
        PressesCtrlC.epochs_left -= 1
        if PressesCtrlC.epochs_left == 0:
            signal.raise_signal(signal.SIGINT)


def test_a_net_that_swallows_ctrl_c_is_not_recorded(tmp_path, monkeypatch):
    study = {"model": net(callbacks=[PressesCtrlC()]), "scoring": "neg_log_loss", "seeds": 1}
    small(out=tmp_path / "unbroken", **study)
    # In the last fit of the second run.
    monkeypatch.setattr(PressesCtrlC, "epochs_left", 5 * 8 + 3)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            small(out=tmp_path / "out", **study)
    finally:
        signal.signal(signal.SIGINT, before)
    assert Results.load(tmp_path / "out").table["strategy"].tolist() == ["RandomQuery"] * 3
    small(out=tmp_path / "out", **study)
    pd.testing.assert_frame_equal(stored(tmp_path / "out")[0], stored(tmp_path / "unbroken")[0])


def test_mean_teacher_gets_the_rest_of_the_pool_and_no_hidden_label(monkeypatch):
    calls, fit = [], nn.MeanTeacherClassifier.partial_fit

    def noting(self, X, y, **params):
        calls.append((len(y), pd.notna(y).sum()))
        return fit(self, X, y, **params)

    monkeypatch.setattr(nn.MeanTeacherClassifier, "partial_fit", noting)
    small({"arm": "FusedFlipQuery"}, {**TEACHER, "max_epochs": 6}, baseline="arm", seeds=1)
    assert calls == [(150, 9), (150, 14), (150, 19)]


def test_arms_can_differ_in_their_model():
    changes = {"plain": {}, "again": {}, "self": {"self_training": {"n_cycles": 1}}}
    arms = {key: {"name": "RandomQuery", "model": change} for key, change in changes.items()}
    model = {**TEACHER, "max_epochs": 6}
    table = small(arms, model, rounds=0, seeds=1, scoring="neg_log_loss").table
    plain, again, self_trained = table["score"]
    assert plain == again != self_trained


def test_a_trained_module_instance_is_refused():
    trained = net(Small()).fit(X.astype("float32"), y)
    with pytest.raises(ValueError, match="may have seen the hidden labels"):
        small(model=make_pipeline(StandardScaler(), trained))
    assert small(model=net(Small).fit(X.astype("float32"), y), seeds=1).failures.empty


def test_a_new_module_instance_is_refused_in_an_old_folder_with_the_remedy(tmp_path):
    small(model=net(Small()), out=tmp_path, seeds=1, rounds=0)
    with pytest.raises(ValueError, match="pass its class"):
        small(model=net(Small()), out=tmp_path, seeds=1, rounds=0)


def test_a_later_round_may_be_the_first_to_need_a_trajectory():
    arm = {"name": "TopRank", "per_round": {"measure": ["entropy", "vibration"]}}
    assert small([arm], net(Small), seeds=1).failures.empty


def test_a_misspelt_setting_is_refused_with_the_nearest():
    with pytest.raises(ValueError, match="'hidden'"):
        small(model={"name": "mlp", "hiden": 5})


def test_a_built_in_net_learns_numbers_and_several_labels():
    model, settings = {"name": "mlp", "hidden": 16, "lr": 0.03}, {"schedule": [9, 60], "seeds": 1}
    errors = small(["VibrationQuery"], model, y=X[:, 0], **settings).summary()["final"]
    assert len(errors) == 2
    assert errors.max() < X[:, 0].std() / 4
    marks = X[:, :2] > X[:, :2].mean(axis=0)
    assert (small([MARGIN], model, y=marks, **settings).summary()["final"] > 0.85).sum() == 2
