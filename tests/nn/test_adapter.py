import literal
import numpy as np
import pytest
import torch
from modAL.dropout import mc_dropout_bald
from nets import Small, net, weights
from samples import assert_batch, blobs
from skorch import NeuralNetBinaryClassifier
from skorch.callbacks import EarlyStopping, InputShapeSetter
from skorch.dataset import Dataset
from torch import nn

import querykit as qk

X, y = blobs()
X = X.astype(np.float32)
NAMES = np.array(["cat", "dog", "owl"])


def rows_trained_on(model):
    return sum(model.history[-1, "batches", :, "train_batch_size"])


def test_the_default_split_wastes_no_label_and_is_put_back():
    model = net()
    before = model.get_params(deep=False)
    qk.ActiveLearner(model, qk.VibrationQuery(), X[:50], y[:50])
    assert rows_trained_on(model) == 50
    assert all(model.get_params()[name] is before[name] for name in before if name[0] != "_")
    assert "querykit" not in dict(model.callbacks_)


def test_a_learner_also_spares_the_split_inside_a_trajectory_classifier():
    learner = qk.ActiveLearner(qk.TrajectoryClassifier(net()), None, X[:50], y[:50])
    assert rows_trained_on(learner.estimator.estimator_) == 50


def test_the_split_stays_for_a_callback_that_reads_it():
    model = net(callbacks=[EarlyStopping()])
    qk.ActiveLearner(model, None, X[:50], y[:50])
    assert rows_trained_on(model) == 40


def test_four_labels_per_class_can_be_recorded():
    model = qk.TrajectoryClassifier(net()).fit(X[:12], np.arange(12) % 3)
    assert rows_trained_on(model.estimator_) == 12


@pytest.mark.parametrize("n", [17, 33])
def test_no_last_batch_of_one_row_under_batch_norm(n):
    learner = qk.ActiveLearner(net(module__batch_norm=True), None, X[:n], y[:n])
    assert rows_trained_on(learner.estimator) == n


def test_drop_last_leaves_a_batch():
    learner = qk.ActiveLearner(net(iterator_train__drop_last=True), None, X[:9], y[:9])
    assert rows_trained_on(learner.estimator) == 9


@pytest.mark.parametrize("labels", [y, y * 2], ids=["contiguous", "with gaps"])
def test_logits_under_the_default_criterion_are_refused(labels):
    with pytest.raises(ValueError, match=r"criterion=torch\.nn\.CrossEntropyLoss"):
        qk.ActiveLearner(net(criterion=nn.NLLLoss, module__n_outputs=5), None, X, labels)


def test_a_softmax_module_under_the_default_criterion():
    model = net(nn.Sequential(Small(), nn.Softmax(dim=1)), criterion=nn.NLLLoss)
    learner = qk.ActiveLearner(model, qk.TopRank(), X, y)
    picks, _, scores = learner.query(X, 5, return_metrics=True)
    np.testing.assert_allclose(scores, qk.measures.entropy(model.predict_proba(X))[picks], 1e-5)


def test_more_classes_than_outputs_are_refused():
    with pytest.raises(ValueError, match="need 3 outputs, but the module has 2"):
        qk.ActiveLearner(net(module__n_outputs=2), None, X, y)


def test_valid_output_numbers_stand_for_themselves():
    labels = np.array([2, 5, 7])[y]
    learner = qk.ActiveLearner(net(module__n_outputs=10), None, X, labels)
    assert np.array_equal(learner.predict(X), learner.estimator.predict(X))
    assert learner.predict_proba(X).shape == (len(X), 3)


def test_declared_classes_keep_their_columns():
    learner = qk.ActiveLearner(net(classes=["owl", "dog", "cat"]), None, X[y < 2], NAMES[y[y < 2]])
    assert learner.classes_.tolist() == ["owl", "dog", "cat"]
    assert learner.predict_proba(X)[y == 0].mean(axis=0).argmax() == 2
    with pytest.raises(ValueError, match="'fox' is not among the net's classes"):
        learner.teach(X[:1], "fox")


def test_a_warm_net_keeps_each_class_on_its_output():
    learner = qk.ActiveLearner(net(warm_start=True), None, X[y > 0], NAMES[y[y > 0]])
    before = learner.predict_proba(X)
    learner.estimator.set_params(lr=0.0)
    learner.teach(X[y == 0], NAMES[y[y == 0]])
    after = learner.predict_proba(X)[:, 1:]
    np.testing.assert_allclose(after / after.sum(axis=1, keepdims=True), before, atol=1e-5)


def test_only_new_goes_on_from_a_net_trained_elsewhere():
    model = net().fit(X, y).set_params(lr=1e-4)
    learner = qk.ActiveLearner(model)
    before = learner.predict_proba(X)
    learner.teach(X[:1], y[:1], only_new=True)
    assert rows_trained_on(model) == 1
    np.testing.assert_allclose(learner.predict_proba(X), before, atol=0.01)


def test_a_net_trained_elsewhere_has_a_class_for_each_column():
    learner = qk.ActiveLearner(net().fit(X[y != 1], y[y != 1]))
    assert learner.predict_proba(X).shape[1] == len(learner.classes_) == 3


def test_a_seed_fixes_training_and_spares_the_global_stream():
    before = torch.get_rng_state()
    first, again, other = (
        weights(qk.ActiveLearner(net(), None, X, y, random_state=seed).estimator.module_)
        for seed in (0, 0, 1)
    )
    assert torch.equal(first, again)
    assert not torch.equal(first, other)
    assert torch.equal(torch.get_rng_state(), before)


def test_a_binary_net():
    model = NeuralNetBinaryClassifier(Small(1), lr=0.5, max_epochs=20, verbose=0)
    labels = np.where(y, "yes", "no")
    learner = qk.ActiveLearner(model, qk.VibrationQuery(), X, labels)
    assert_batch(learner.query(X, 5)[0], 5, len(X))
    assert np.array_equal(learner.predict(X) == "yes", model.predict(X))
    assert learner.score(X, labels) > 0.7


class TwoInputs(nn.Module):
    """Registers its output layer first, runs another head last, and keeps an activation."""

    def __init__(self):
        super().__init__()
        self.out, self.hidden, self.aux = nn.Linear(8, 3), nn.Linear(4, 8), nn.Linear(4, 5)

    def forward(self, left, right):
        x = torch.cat([left, right], dim=1)
        self.features = self.hidden(x).relu()
        return self.out(self.features), self.aux(x)


class FirstOutputLoss(nn.CrossEntropyLoss):
    def forward(self, outputs, target):
        return super().forward(outputs[0], target)


def test_k_center_measures_on_the_penultimate_layer():
    pool = {"left": X[:, :2], "right": X[:, 2:]}
    model = net(TwoInputs, criterion=FirstOutputLoss)
    learner = qk.ActiveLearner(model, qk.KCenter(), {k: v[:30] for k, v in pool.items()}, y[:30])
    picks, rows = learner.query(pool, 9)
    features = model.module_.hidden(torch.tensor(X)).relu().detach().cpu().numpy()
    assert picks.tolist() == literal.k_center(features, 9, features[:30])
    assert np.array_equal(rows["left"], X[picks, :2])


class Negated(Dataset):
    def transform(self, X, y):
        return super().transform(-X, y)


def test_a_users_dataset_class_is_respected():
    learner = qk.ActiveLearner(net(dataset=Negated), qk.VibrationQuery(), X, y, random_state=0)
    plain = qk.ActiveLearner(net(), qk.VibrationQuery(), -X, y, random_state=0)
    state = torch.get_rng_state()
    assert np.array_equal(learner.query(X, 9)[0], plain.query(-X, 9)[0])
    assert torch.equal(torch.get_rng_state(), state)


def test_a_float64_module():
    learner = qk.ActiveLearner(net(Small().double()), None, X, y)
    assert learner.predict_proba(X).dtype == np.float64


class Sized(nn.Linear):
    def __init__(self, input_dim=1):
        super().__init__(input_dim, 3)


def test_a_module_sized_by_a_callback():
    learner = qk.ActiveLearner(
        net(Sized, callbacks=[InputShapeSetter()]), qk.VibrationQuery(), X, y
    )
    assert_batch(learner.query(X, 5)[0], 5, len(X))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_modals_dropout_query_leaves_predictions_deterministic():
    learner = qk.ActiveLearner(net(module__dropout=0.5), mc_dropout_bald, X, y)
    proba = learner.predict_proba(X)
    assert_batch(learner.query(torch.tensor(X), n_instances=5, num_cycles=3)[0], 5, len(X))
    assert np.array_equal(learner.predict_proba(X), proba)
