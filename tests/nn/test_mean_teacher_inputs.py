"""What Mean Teacher takes and refuses, and how it gets on with skorch and scikit-learn."""

import numpy as np
import pandas as pd
import pytest
import torch
from nets import FailAt, Small, weights
from scipy import sparse
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from skorch.callbacks import (
    EarlyStopping,
    EpochScoring,
    Freezer,
    GradientNormClipping,
    Initializer,
    LRScheduler,
)
from skorch.dataset import ValidSplit
from skorch.exceptions import NotInitializedError
from teachers import N_LABELED, Spy, X, teacher, truth, y
from torch.utils.data import IterableDataset, TensorDataset

from querykit import nn

NAMES = np.array(["ash", "elm", "oak"], dtype=object)


@pytest.fixture(scope="module")
def expected():
    return teacher().fit(X, y).predict_proba(X)


def read_only(rows):
    rows = rows.copy()
    rows.flags.writeable = False
    return rows


@pytest.mark.parametrize(
    "container",
    [
        torch.tensor,
        np.float64,
        np.asfortranarray,
        read_only,
        np.ndarray.tolist,
        pd.DataFrame,
        sparse.coo_array,
    ],
)
def test_any_container_trains_the_same_net(container, expected):
    rows = container(X)
    np.testing.assert_allclose(teacher().fit(rows, y).predict_proba(rows), expected, atol=1e-6)


@pytest.mark.parametrize("has_labels", [False, True])
def test_a_dataset_trains_the_same_net(has_labels):
    # Unperturbed, since a DataLoader draws from the perturbations' generator.
    expected = teacher(perturb=[]).fit(X, y).predict_proba(X)
    columns = [torch.tensor(X).double(), torch.tensor(y)]
    rows = TensorDataset(*columns[: 1 + has_labels])
    net = teacher(perturb=[]).fit(rows, None if has_labels else y)
    np.testing.assert_allclose(net.predict_proba(rows), expected, atol=1e-6)
    assert net.score(rows, truth) == (expected.argmax(axis=1) == truth).mean()


@pytest.mark.parametrize(
    ("classes", "blank", "settings"),
    [
        (NAMES, None, {}),
        (NAMES, -1, {}),
        (NAMES, "?", {"missing_label": "?"}),
        (np.array([2, 5, 7]), -1, {}),
        (np.array([2.0, 5.0, 7.0]), np.nan, {}),
        (np.array([-1, 0, 1], dtype=object), None, {"classes": [-1, 0, 1]}),
    ],
)
def test_labels_of_any_type_come_back_as_given(classes, blank, settings, expected):
    labels = classes[truth]
    labels[N_LABELED:] = blank
    net = teacher(**settings).fit(X, labels)
    assert net.classes_.tolist() == classes.tolist()
    assert net.predict(X).tolist() == classes[expected.argmax(axis=1)].tolist()
    assert net.score(X, labels) == (expected.argmax(axis=1) == truth)[:N_LABELED].mean()


def test_a_class_that_comes_with_a_warm_start_gets_a_column():
    labels = NAMES[truth]
    net = teacher(warm_start=True, max_epochs=5).fit(X, np.where(truth == 0, None, labels))
    assert net.predict_proba(X).shape == (len(X), 2)
    assert net.fit(X, labels).classes_.tolist() == NAMES.tolist()
    assert net.score(X, labels) > 0.7


def test_a_perturbation_that_works_in_place_leaves_the_callers_rows_alone():
    for rows in (X.copy(), torch.tensor(X)):
        teacher(perturb=lambda batch: batch.zero_()).fit(rows, y)
        assert np.array_equal(rows, X)


def test_perturbations_apply_in_turn_and_may_be_modules():
    spy = Spy()
    steps = [torch.neg, torch.nn.Unflatten(1, (2, 2)), torch.nn.Flatten(), torch.neg, spy]
    teacher(perturb=steps).fit(X, y)
    assert len(spy.batches) == 36
    dropped = teacher(perturb=torch.nn.Dropout(0.5)).fit(X, y)
    assert not torch.equal(weights(dropped.module_), weights(teacher(perturb=[]).fit(X, y).module_))


def test_tokens_reach_an_embedding_as_integers():
    tokens = 1 + 3 * truth[:, None] + np.random.default_rng(0).integers(3, size=(len(X), 5))
    net = teacher(
        torch.nn.EmbeddingBag,
        module__num_embeddings=10,
        module__embedding_dim=3,
        perturb=nn.RandomMask(0.2),
        max_epochs=8,
        lr=2.0,
    )
    assert net.fit(tokens, y).score(tokens, truth) > 0.9


def test_a_lazy_module_trains():
    net = teacher(torch.nn.LazyLinear, module__out_features=3, max_epochs=5)
    assert net.fit(X, y).score(X, truth) > 0.7


def test_a_search_over_a_pipeline_scores_on_the_labelled_rows():
    labels = np.where(np.arange(len(X)) % 3, -1, truth)
    pipeline = make_pipeline(StandardScaler(), teacher())
    search = GridSearchCV(pipeline, {"meanteacherclassifier__lr": [1e-9, 0.3]}, cv=2)
    assert search.fit(X, labels).best_index_ == 1
    assert search.best_score_ > 0.6


def test_validation_holds_out_labelled_rows_and_scores_the_teacher():
    labels = np.where(np.arange(len(X)) < 60, NAMES[truth], None)
    scoring = EpochScoring("accuracy", on_train=True, name="train_acc", lower_is_better=False)
    net = teacher(perturb=Spy(), train_split=ValidSplit(3), callbacks=[scoring], max_epochs=4)
    net.set_params(labeled_share=0.5).fit(X, labels)
    held_out = np.setdiff1d(np.arange(len(X)), net.perturb.students)
    assert held_out.tolist() == list(range(20))
    assert net.history[-1, "valid_acc"] == net.score(X[held_out], labels[held_out])
    assert net.history[-1, "train_acc"] > 0.6


def test_early_stopping_restores_the_best_teacher():
    stop = EarlyStopping(patience=2, load_best=True, threshold=0.05)
    net = teacher(train_split=ValidSplit(3), callbacks=[stop], max_epochs=50).fit(X, truth)
    loss = -np.log(net.predict_proba(X)[np.arange(40), truth[:40]]).mean()
    assert len(net.history) < 50
    assert loss == pytest.approx(net.history[-3, "valid_loss"], rel=1e-5)


def test_skorchs_callbacks_reach_the_student():
    start = teacher().initialize().module_
    frozen = teacher(callbacks=[Freezer("body.*")]).fit(X, y).module_
    assert torch.equal(weights(frozen.body), weights(start.body))
    assert not torch.equal(weights(frozen.out), weights(start.out))
    zeroed = teacher(callbacks=[Initializer("*", torch.nn.init.zeros_)], lr=0.0).fit(X, y).module_
    assert not weights(zeroed).any()
    clipped = teacher(callbacks=[GradientNormClipping(1e-6)]).fit(X, y).module_
    torch.testing.assert_close(weights(clipped), weights(start))
    halving = LRScheduler("StepLR", step_size=1, gamma=0.5)
    assert teacher(callbacks=[halving]).fit(X, y).history[:, "event_lr"] == [0.3, 0.15]


def test_a_layer_frozen_by_hand_stays_as_it_is():
    net = teacher().initialize()
    before = weights(net.module_.body.requires_grad_(False))
    assert torch.equal(weights(net.partial_fit(X, y).module_.body), before)
    net.module_.requires_grad_(True)
    assert not torch.equal(weights(net.partial_fit(X, y).module_.body), before)


def test_loaded_weights_predict_and_are_what_training_goes_on_from(tmp_path):
    saved = teacher().fit(X, y)
    saved.save_params(f_params=tmp_path / "teacher.pt")
    net = teacher(random_state=1, lr=0.0).initialize()
    net.load_params(f_params=tmp_path / "teacher.pt")
    assert np.array_equal(net.predict(X), saved.predict(X))
    assert torch.equal(weights(net.partial_fit(X, y).module_), weights(saved.module_))


def test_an_interrupt_reaches_the_caller():
    with pytest.raises(KeyboardInterrupt, match="after 1 of 2 epochs"):
        teacher(callbacks=[FailAt(2, KeyboardInterrupt)]).fit(X, y)


def test_an_unfitted_net_says_so():
    with pytest.raises(NotInitializedError):
        teacher().predict(X)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"labeled_share": 1.0}, "labeled_share must lie strictly between"),
        ({"batch_size": -1}, "batch_size counts labelled and unlabelled"),
        ({"steps_per_epoch": 0}, "steps_per_epoch must be"),
        ({"max_epochs": 0}, "max_epochs must be"),
        ({"lr_schedule": "linear"}, "LRScheduler"),
        ({"consistency_weight": -1}, "consistency_weight must be"),
        ({"rampup": 5}, "a share of max_epochs"),
        ({"ema_decay": 1}, "ema_decay must be"),
        ({"perturb": nn.GaussianNoise}, "with its parentheses"),
        ({"perturb": lambda rows: rows[:2]}, "with the batch's 12 rows"),
        ({"perturb": lambda rows: rows.numpy()}, "must return a tensor"),
        ({"criterion": torch.nn.NLLLoss}, "must return logits"),
        ({"iterator_train__drop_last": True}, "drop_last does not apply"),
        ({"module__n_outputs": 2}, "need 3 outputs, but the module has 2"),
        ({"module__n_outputs": 1}, "one logit per row and class"),
        ({"classes": [0, 1]}, "label 2 is not among"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        teacher(Small, **settings).fit(X, y)


class Stream(IterableDataset):
    def __iter__(self):
        return iter(X)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"y": np.full(len(X), -1)}, "None of the 120 rows has a label"),
        ({"y": y[:5]}, "different lengths"),
        ({"y": y / 3}, "holds fractions"),
        ({"X": {"rows": X}}, "X holds a dict"),
        ({"X": Stream()}, "only streams"),
        ({"X": TensorDataset(torch.tensor(X)), "y": None}, "Pass the labels as y"),
        ({"unlabeled_weight": np.ones(108)}, "each of the 120 rows"),
        ({"unlabeled_weight": np.r_[np.ones(119), -1]}, "negative, NaN or infinite.*119"),
        ({"negative_labels": [20, 21]}, "must be a pair"),
        ({"negative_labels": ([120], [0])}, "from 0 to 119"),
        ({"negative_labels": ([20], [-1])}, "holds a missing label"),
        ({"negative_labels": ([20], ["oak"])}, "mix strings and numbers"),
        ({"negative_labels": ([3], [y[3]])}, "rule out the label.*3"),
        ({"negative_labels": ([20] * 3, [0, 1, 2])}, "rule out every class.*20"),
        ({"sample_weight": np.ones(120)}, "unlabeled_weight"),
    ],
)
def test_bad_arguments_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        teacher().fit(**{"X": X, "y": y, **arguments})
