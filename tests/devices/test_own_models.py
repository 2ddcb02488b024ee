"""Bare modules, models from transformers, one's own loop and Datasets, on the device."""

import numpy as np
import pytest
import torch
from nets import Small
from samples import blobs
from tiny_transformers import text_model, texts, tokenizer
from torch.utils.data import TensorDataset

import querykit as qk
from querykit import nn

X, y = blobs(60)
QUICK = {"max_epochs": 6, "min_steps": 6}
STRATEGIES = [qk.VibrationQuery(), qk.Badge(), qk.Bald(source="dropout", n_passes=2)]


def scores(model, pool):
    return [each.set_params(random_state=0)(model, pool, 3)[1] for each in STRATEGIES]


def test_a_text_model_reads_texts_and_tokens_on_the_device(device, tmp_path):
    rows, topics = texts(24)
    module = text_model(tmp_path)
    # transformers' optional kernels refuse a kind of device that they do not know.
    module.use_kernels = False
    model = nn.as_net(module.to(device), **QUICK)
    learner = qk.ActiveLearner(model, qk.VibrationQuery(), rows[:9], topics[:9], random_state=0)
    assert learner.estimator.module_.device.type == device
    tokens = tokenizer()(rows, padding=True, return_tensors="pt").to(device)
    np.testing.assert_allclose(scores(learner, dict(tokens)), scores(learner, rows), atol=1e-4)


@pytest.mark.parametrize("target", ["classification", "regression"])
def test_a_dataset_of_tensors_on_the_device(target, device):
    labels = y if target == "classification" else X[:, 0].astype(np.float32)
    rows = torch.tensor(X).float().to(device)
    dataset = TensorDataset(rows, torch.tensor(labels).to(device))
    model = nn.as_net(Small(3 if labels is y else 1).to(device), target, **QUICK)
    learner = qk.ActiveLearner(model, qk.VibrationQuery(), dataset, labels, random_state=0)
    picks, chosen = learner.query(dataset, 3)
    assert picks.tolist() == learner.query(rows, 3)[0].tolist()
    learner.teach(chosen, labels[picks])
    assert next(learner.estimator.module_.parameters()).device.type == device


def test_a_recorder_follows_a_module_to_the_device(device):
    recorder = nn.Recorder(module := Small(dropout=0.2), classes=torch.arange(3).to(device))
    rows, labels = torch.tensor(X).float().to(device), torch.tensor(y).to(device)
    optimizer, live = torch.optim.SGD(module.to(device).parameters(), 0.3), []
    for _ in range(6):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(module.train()(rows), labels).backward()
        optimizer.step()
        recorder.record()
        live.append(module.eval()(rows).softmax(dim=1).numpy(force=True))
    np.testing.assert_allclose(list(recorder.staged_predict_proba(X)), live[3:], atol=1e-5)
    np.testing.assert_allclose(scores(recorder, rows), scores(recorder, X), atol=1e-5)
