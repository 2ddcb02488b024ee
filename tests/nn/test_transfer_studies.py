"""The transfer studies start and step, on small folders and with small nets."""

import numpy as np
import pytest
import torch
from PIL import Image
from study_files import STUDIES, read, write
from transformers import ResNetConfig, ResNetModel

from querykit import datasets
from querykit.bench import run_study

CIFAR = ["airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck"]
STL = [name.replace("frog", "monkey") for name in CIFAR]


def write_images(folder, classes):
    rng = np.random.default_rng(0)
    for name in map(str, classes):
        (folder / name).mkdir(parents=True, exist_ok=True)
        for number in range(2):
            pixels = rng.integers(256, size=(9, 9, 3), dtype=np.uint8)
            Image.fromarray(pixels).save(folder / name / f"{number}.png")


@pytest.fixture(autouse=True)
def _small_named_sets(monkeypatch):
    def load(name):
        is_grey = name in ("mnist", "usps")
        y = np.repeat(np.arange(10) if is_grey else CIFAR, 2)
        X = np.random.default_rng(0).integers(256, size=(20, 1 if is_grey else 3, 7, 7))
        return datasets.Dataset(name, X.astype(np.uint8), y)

    monkeypatch.setattr(datasets, "load", load)


@pytest.fixture
def checkpoint(request, tmp_path, monkeypatch):
    n_stages = getattr(request, "param", 1)
    monkeypatch.syspath_prepend(STUDIES)
    monkeypatch.setattr("pretrained.SIDE", 40)
    config = ResNetConfig(embedding_size=4, hidden_sizes=[8] * n_stages, depths=[1] * n_stages)
    torch.manual_seed(0)
    ResNetModel(config).save_pretrained(tmp_path / "net")
    return (tmp_path / "net").as_posix()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "n_pairs", "classes"),
    [
        ("transfer_digits", 2, None),
        ("transfer_mnist", 1, None),
        ("transfer_office10", 6, None),
        ("paper_cifar_stl", 2, STL),
        ("paper_svhn", 1, range(10)),
        ("paper_office31", 6, CIFAR[:5]),
        ("paper_office_home", 12, CIFAR[:5]),
    ],
)
def test_each_model_adapts_and_is_fine_tuned(name, n_pairs, classes, checkpoint, tmp_path):
    study = read(name)
    pairs = [data["title"].partition(",")[0] for data in study["data"]]
    assert len(set(pairs)) == n_pairs
    study["data"] = study["data"][: pairs.count(pairs[0])]
    for data in study["data"]:
        data.pop("pool_size", None)
        for domain in (data, data["source"]):
            if isinstance(domain, dict) and "path" in domain:
                write_images(tmp_path / domain["path"], classes)
                domain["image_size"] = 9
    model = study["model"]
    model.update(device="cpu", image_size=8, max_epochs=2, steps_per_epoch=1)
    if model["name"].startswith("pretrained"):
        model.update(checkpoint=checkpoint, frozen=min(1, model.get("frozen", 0)))
    else:
        model.update(name="cnn", batch_size=8)
    write({**study, "seeds": 1, "schedule": [2], "fine_tuning": {"max_epochs": 1}}, tmp_path)
    table = run_study(tmp_path / "study.toml").table
    assert table["n_labels"].tolist() == [0, 2] * len(study["data"]) * len(study["strategies"])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("frozen", "checkpoint"), [(1, 3), (2, 3), (2, 2)], indirect=["checkpoint"]
)
def test_cached_stages_and_those_that_train_make_up_the_resnet(frozen, checkpoint, monkeypatch):
    import pretrained

    images = np.random.default_rng(0).integers(256, size=(3, 3, 40, 40), dtype=np.uint8)
    stages, state = pretrained.FrozenStages(checkpoint, frozen, 2, "cpu"), torch.get_rng_state()
    rows = torch.from_numpy(stages.transform(images))
    assert torch.equal(torch.get_rng_state(), state)
    monkeypatch.delattr(pretrained, "frozen_stages")
    np.testing.assert_array_equal(stages.transform(images[::-1]), rows.flip(0))

    module = pretrained.ResNet(checkpoint, 2, frozen).eval()
    whole = ResNetModel.from_pretrained(checkpoint)
    features = whole(pretrained.normalised(torch.from_numpy(images) / 255)).pooler_output
    torch.testing.assert_close(module(rows), module.head(features.flatten(1)))
    for row, drawn in zip(rows, pretrained.draw_view(rows), strict=True):
        assert [torch.equal(view, drawn[0]) for view in row] in ([0, 1, 0], [0, 0, 1])


@pytest.mark.slow
@pytest.mark.parametrize(("setting", "value"), [("frozen", 2), ("frozen", 1.0), ("n_views", 0)])
def test_a_bad_setting_of_the_resnet_is_named(setting, value, checkpoint):
    import pretrained

    with pytest.raises(ValueError, match=setting):
        pretrained.resnet(2, "codial", 1, checkpoint, **{setting: value})
