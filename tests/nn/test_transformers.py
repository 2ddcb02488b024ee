"""Models of the real transformers library, with few weights."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from sklearn.datasets import load_digits
from skorch import NeuralNetClassifier
from tiny_transformers import WORDS, image_model, text_model, texts, tokenizer
from torch.utils.data import Dataset, Subset

import querykit as qk
from querykit import nn

pytestmark = pytest.mark.slow
TEXTS, TOPICS = texts(120)
QUICK = {"max_epochs": 6, "min_steps": 48, "pretrained_lr": 0.01, "lr": 0.01}
STRATEGIES = [qk.AutoQuery(), qk.VibrationQuery(), qk.KCenter(), qk.Badge(), qk.Bald(n_passes=3)]


@pytest.fixture(scope="module", params=["bert", "gpt2"])
def model(request, tmp_path_factory):
    return text_model(tmp_path_factory.mktemp("model"), request.param)


@pytest.fixture(scope="module")
def learner(model):
    net = nn.as_net(model, **QUICK)
    return qk.ActiveLearner(net, qk.VibrationQuery(), TEXTS[:45], TOPICS[:45], random_state=0)


class Items(Dataset):
    """As Trainer takes them: unpadded, and with their labels."""

    def __init__(self, rows):
        self.rows = rows

    def __len__(self):
        return len(self.rows)

    def __getitem__(self, position):
        row = tokenizer()(self.rows[position])
        return {**{name: torch.tensor(part) for name, part in row.items()}, "labels": 7}


FORMS = {
    "texts": list,
    "series": lambda rows: pd.Series(rows, index=range(5, 5 + len(rows))),
    "column": lambda rows: pd.DataFrame({"text": rows}),
    "tensors": lambda rows: tokenizer()(rows, padding=True, return_tensors="pt"),
    "arrays": lambda rows: dict(tokenizer()(rows, padding=True, return_tensors="np")),
    "unpadded": lambda rows: tokenizer()(rows),
    "dicts": lambda rows: [dict(tokenizer()(row), label="x", text=row) for row in rows],
    "dataset": Items,
    "dataset of texts": lambda rows: Subset(
        [{"text": row, "label": "x"} for row in rows], range(len(rows))
    ),
}


def one_by_one(module, rows):
    with torch.no_grad():
        logits = [module.eval()(**tokenizer()(row, return_tensors="pt")).logits for row in rows]
    return torch.cat(logits).softmax(1).numpy()


def test_a_model_learns_from_raw_texts_and_pickles(learner):
    assert learner.score(TEXTS[45:], TOPICS[45:]) > 0.85
    twin = pickle.loads(pickle.dumps(learner))
    assert twin.query(TEXTS, 5)[0].tolist() == learner.query(TEXTS, 5)[0].tolist()


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_rows_gives_the_same_model_and_batch(model, learner, form):
    rows, lengths = FORMS[form], [len(text.split()) for text in TEXTS[:45]]
    # The first rows are padded to another length than the later ones.
    assert max(lengths[:2]) < max(lengths)
    other = qk.ActiveLearner(nn.as_net(model, **QUICK), qk.VibrationQuery(), random_state=0)
    other.teach(rows(TEXTS[:2]), TOPICS[:2], refit=False)
    other.teach(rows(TEXTS[2:45]), TOPICS[2:45])
    expected = one_by_one(learner.estimator.module_, TEXTS[45:70])
    np.testing.assert_allclose(other.predict_proba(rows(TEXTS[45:70])), expected, atol=1e-4)
    idx, chosen = other.query(rows(TEXTS[45:70]), n_instances=4)
    assert idx.tolist() == learner.query(TEXTS[45:70], n_instances=4)[0].tolist()
    other.teach(chosen, TOPICS[45:70][idx], refit=False)
    assert len(other.predict(other.X_training)) == 49


@pytest.mark.parametrize("strategy", STRATEGIES, ids=repr)
def test_strategies_read_a_text_model(learner, strategy, caplog):
    assert len(set(learner.query(TEXTS[45:], 6, strategy=strategy)[0])) == 6
    assert not caplog.text


def test_features_and_dropout_passes_do_not_depend_on_the_other_rows(learner):
    adapter, short = learner._model().last, int(np.argmin([len(text) for text in TEXTS]))
    features = adapter.embed(TEXTS)
    assert features.shape == (120, 16)
    np.testing.assert_allclose(adapter.embed([TEXTS[short]])[0], features[short], atol=1e-5)
    among, alone = (list(adapter.dropout_passes(rows, 2, 0)) for rows in (TEXTS, [TEXTS[short]]))
    np.testing.assert_allclose(np.array(among)[:, short], np.array(alone)[:, 0], atol=1e-5)
    assert np.abs(among[0] - among[1]).max() > 1e-4


def test_the_first_batch_is_spread_by_the_pretrained_features(model, caplog):
    pool = [TEXTS[0]] * 20 + [TEXTS[1]] * 20 + [TEXTS[2]] * 20
    _, rows = qk.ActiveLearner(model).query(pool, n_instances=3)
    assert set(rows) == set(TEXTS[:3])
    assert "no distances" not in caplog.text


def test_a_plain_skorch_net_takes_a_model_as_it_is(model):
    loss, adam = torch.nn.CrossEntropyLoss, torch.optim.Adam
    settings = {"batch_size": 8, "max_epochs": 8, "verbose": 0}
    net = NeuralNetClassifier(model, criterion=loss, optimizer=adam, **settings)
    rows = FORMS["tensors"]
    learner = qk.ActiveLearner(
        net, qk.FusedFlipQuery(), rows(TEXTS[:45]), TOPICS[:45], random_state=0
    )
    assert learner.score(rows(TEXTS), TOPICS) > 0.8
    assert len(learner.query(rows(TEXTS), 3)[0]) == 3
    assert not net.module_._forward_hooks


def test_a_text_longer_than_the_model_is_cut_and_a_missing_one_refused(learner):
    assert learner.predict(["card pin " * 2000, ""])[0] == "card"
    with pytest.raises(ValueError, match="no text"):
        learner.predict(["card", None])


def test_a_model_without_an_output_layer_or_a_tokeniser_is_told_so(model, tmp_path):
    with pytest.raises(ValueError, match="AutoModelForSequenceClassification"):
        qk.ActiveLearner(model.base_model, None, FORMS["tensors"](TEXTS[:6]), TOPICS[:6])
    model.save_pretrained(tmp_path)
    with pytest.raises(ValueError, match="without a tokeniser"):
        qk.ActiveLearner(type(model).from_pretrained(tmp_path), None, TEXTS[:6], TOPICS[:6])


def test_an_adapter_of_peft_trains_and_only_its_weights_are_kept(tmp_path):
    import peft

    lora = peft.LoraConfig(task_type="SEQ_CLS", r=4, target_modules=["value", "dense"])
    model = peft.get_peft_model(text_model(tmp_path), lora)
    net = nn.as_net(model, max_epochs=6, lr=0.02)
    learner = qk.ActiveLearner(net, qk.VibrationQuery(), TEXTS[:60], TOPICS[:60], random_state=0)
    assert learner.score(TEXTS[:60], TOPICS[:60]) > 0.7
    assert all("lora_" in name or "classifier" in name for name in learner._adapter._snapshots[0])
    for strategy in STRATEGIES:
        assert len(learner.query(TEXTS, 3, strategy=strategy)[0]) == 3


def test_a_low_budget_learner_fine_tunes_a_text_model(model):
    learner = qk.LowBudgetLearner(nn.as_net(model, **QUICK), max_epochs=2, lr=0.01)
    before = learner.adapt(TEXTS[:45], TOPICS[:45], TEXTS[45:]).predict_proba(TEXTS)
    idx, rows = learner.query(TEXTS[45:], n_instances=6)
    learner.teach(rows, TOPICS[45:][idx])
    assert np.abs(learner.predict_proba(TEXTS) - before).max() > 1e-3


@pytest.mark.parametrize("kind", ["resnet", "vit"])
@pytest.mark.parametrize("form", [lambda rows: rows, lambda rows: {"pixel_values": rows}])
def test_strategies_read_an_image_model(kind, form, caplog):
    X, y = load_digits(return_X_y=True)
    X = X.reshape(-1, 1, 8, 8) / 16
    net = nn.as_net(image_model(kind), max_epochs=6, min_steps=90, lr=0.02)
    learner = qk.ActiveLearner(net, qk.VibrationQuery(), form(X[:60]), y[:60], random_state=0)
    assert learner.score(form(X[:60]), y[:60]) > 0.6
    for strategy in STRATEGIES:
        assert len(set(learner.query(form(X[60:160]), 5, strategy=strategy)[0])) == 5
    assert learner._model().embed(form(X[:3])).shape == (3, 16)
    assert not caplog.text


def test_a_subclass_gets_every_entry_of_its_rows(model):
    class Own(type(model)):
        def forward(self, input_ids, **others):
            return super().forward(input_ids, **others).logits

    own, rows = Own(model.config), FORMS["tensors"](TEXTS[:20])
    own.load_state_dict(model.state_dict())
    found = nn.Recorder(own).predict_proba(rows)
    np.testing.assert_allclose(found, one_by_one(model, TEXTS[:20]), atol=1e-5)


def test_padding_suits_a_model_inside_a_module_and_one_that_reads_its_last_position(model):
    class Wrapper(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.model = model

        def forward(self, **rows):
            return self.model(**rows)

    sizes = {"d_model": 16, "n_layer": 1, "n_head": 2, "d_inner": 16, "initializer_range": 0.3}
    config = transformers.XLNetConfig(vocab_size=len(WORDS), pad_token_id=1, **sizes)
    for module in Wrapper(), transformers.XLNetForSequenceClassification(config):
        found = nn.Recorder(module).predict_proba(FORMS["unpadded"](TEXTS[:20]))
        np.testing.assert_allclose(found, one_by_one(module, TEXTS[:20]), atol=1e-5)


def test_the_pretrained_weights_keep_their_own_rate(model):
    learner = qk.ActiveLearner(nn.as_net(model, min_steps=1), None, TEXTS[:6], TOPICS[:6])
    for rates in [0.002, 0.0001], [0.00002, 0.00002]:
        learner.estimator.set_params(lr=rates[0])
        learner.teach(TEXTS[6:9], TOPICS[6:9], only_new=True)
        assert [group["lr"] for group in learner.estimator.optimizer_.param_groups] == rates


@pytest.mark.parametrize("names", [None, ["money", "app", "card"]])
def test_the_trained_model_names_its_outputs_as_the_learner_does(model, names):
    model = copy.deepcopy(model)
    if names:
        model.config.id2label = dict(enumerate(names))
    before = dict(model.config.id2label)
    learner = qk.ActiveLearner(
        nn.as_net(model, max_epochs=2, min_steps=1), None, TEXTS[:9], TOPICS[:9]
    )
    trained = learner.estimator.module_
    assert not trained.training
    assert list(trained.config.id2label.values()) == (names or ["app", "card", "money"])
    assert model.config.id2label == before
    expected = [trained.config.id2label[best] for best in one_by_one(trained, TEXTS[:20]).argmax(1)]
    assert learner.predict(TEXTS[:20]).tolist() == expected
    recorded = qk.ActiveLearner(nn.Recorder(trained), None, TEXTS[:2], TOPICS[:2])
    assert recorded.predict(TEXTS[:20]).tolist() == expected


def test_raw_pixels_are_refused():
    with pytest.raises(ValueError, match="AutoImageProcessor"):
        qk.ActiveLearner(image_model("vit"), None, np.ones((2, 1, 8, 8), np.uint8), [0, 1])
