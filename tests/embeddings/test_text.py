"""TextEmbedder on real models from the hub."""

import os
import pickle
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from tickets import BY_TEXT

import querykit as qk
from querykit.embeddings import TextEmbedder
from querykit.embeddings._text import ENGLISH, MULTILINGUAL, model_for

TEXTS = list(BY_TEXT)
GERMAN = ["Meine Karte wurde zweimal belastet.", "Die App stürzt beim Start ab."]
slow = pytest.mark.slow


@pytest.fixture
def embedded(monkeypatch):
    """The texts that reach the net."""
    seen, batches = [], TextEmbedder._batches

    def recorded(self, net, items):
        for places, vectors in batches(self, net, items):
            seen.extend(items[at] for at in places)
            yield places, vectors

    monkeypatch.setattr(TextEmbedder, "_batches", recorded)
    return seen


@pytest.mark.parametrize(
    ("texts", "model"),
    [
        (TEXTS, ENGLISH),
        (TEXTS + GERMAN, ENGLISH),
        (TEXTS + GERMAN * 30, MULTILINGUAL),
        (["我的卡丢了", "退款"], MULTILINGUAL),
        (["no me han devuelto el dinero", "de app is niet te openen"], MULTILINGUAL),
        (["", None], MULTILINGUAL),
    ],
)
def test_only_clearly_english_texts_get_the_english_model(texts, model):
    assert model_for(texts) == model


@pytest.mark.parametrize(
    ("X", "message"),
    [("one text", "one str"), (np.zeros((3, 2)), "2 columns"), ([], "empty")],
)
def test_what_is_no_column_is_refused(X, message):
    with pytest.raises(ValueError, match=message):
        TextEmbedder().transform(X)


@slow
def test_the_vectors_are_those_of_sentence_transformers():
    from sentence_transformers import SentenceTransformer

    texts = [*TEXTS, "", "very " * 3000 + "long"]
    ours = TextEmbedder(cache=False).transform(pd.DataFrame({"text": texts}))
    assert ours.dtype == np.float32
    np.testing.assert_allclose(ours, SentenceTransformer(ENGLISH).encode(texts), atol=1e-5)


@slow
def test_inexact_vectors_are_close_and_cached_apart(monkeypatch, tmp_path):
    monkeypatch.setattr("querykit.embeddings._text._has_fast_bfloat16", lambda net: True)
    TextEmbedder._load.cache_clear()
    # The common cache may hold these texts from a processor that has no fast bfloat16.
    embedders = (TextEmbedder(exact=each, cache=tmp_path) for each in (False, True))
    rounded, exact = (embedder.transform(TEXTS[:9]) for embedder in embedders)
    TextEmbedder._load.cache_clear()
    assert rounded.dtype == np.float32
    assert 1e-4 < np.abs(rounded - exact).max() < 0.01


@slow
def test_an_interrupted_run_resumes_and_a_grown_file_embeds_its_new_rows(tmp_path, embedded):
    class Interrupted(TextEmbedder):
        def _batches(self, net, items):
            yield next(super()._batches(net, items))
            raise KeyboardInterrupt

    Interrupted.__name__ = "TextEmbedder"
    with pytest.raises(KeyboardInterrupt):
        Interrupted(cache=tmp_path).transform(TEXTS)
    assert 0 < len(embedded) < len(TEXTS)
    first = TextEmbedder(cache=tmp_path).transform(TEXTS)
    grown = TextEmbedder(cache=tmp_path).transform(["Is this new?", *TEXTS, "Is this new?"])
    assert sorted(embedded) == sorted([*TEXTS, "Is this new?"])
    np.testing.assert_array_equal(grown[1:-1], first)


@slow
def test_cached_vectors_need_no_torch(tmp_path):
    TextEmbedder(cache=tmp_path).transform(TEXTS[:3])
    code = "import sys; from querykit.embeddings import TextEmbedder as T\n"
    code += f"print(T().transform({TEXTS[:3]}).shape, 'torch' in sys.modules)"
    environment = os.environ | {"QUERYKIT_CACHE": str(tmp_path)}
    printed = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
    assert printed == "(3, 384) False\n"


@slow
def test_a_model_in_a_folder_is_told_from_its_later_version(tmp_path, embedded):
    from sentence_transformers import SentenceTransformer

    (net := SentenceTransformer(ENGLISH)).save(str(folder := tmp_path / "model"))
    before = TextEmbedder(folder).transform(TEXTS[:2])
    np.testing.assert_allclose(before, net.encode(TEXTS[:2]), atol=1e-5)
    next(net.parameters()).data *= -1
    net.save(str(folder))
    assert not np.allclose(TextEmbedder(folder).transform(TEXTS[:2]), before, atol=0.01)


@slow
@pytest.mark.parametrize("lacking", ["modules.json", "sentence_bert_config.json"])
def test_a_model_that_was_downloaded_in_part_is_completed(tmp_path, monkeypatch, lacking):
    from huggingface_hub import constants

    whole = TextEmbedder(ENGLISH, cache=False).transform(texts := ["very " * 400])
    name = "models--" + ENGLISH.replace("/", "--")
    shutil.copytree(os.path.join(constants.HF_HUB_CACHE, name), tmp_path / name)
    for path in tmp_path.rglob(lacking):
        path.unlink()
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    TextEmbedder._load.cache_clear()
    np.testing.assert_allclose(
        TextEmbedder(ENGLISH, cache=False).transform(texts), whole, atol=1e-5
    )
    assert list(tmp_path.rglob(lacking))


@slow
def test_translations_lie_together():
    english = ["My card was charged twice.", "The app crashes when it starts."]
    vectors = TextEmbedder().transform(
        [*english, *GERMAN, "我的卡被扣了两次款。", "应用一启动就崩溃。"]
    )
    similarities = vectors[2:] @ vectors[:2].T
    assert similarities.argmax(axis=1).tolist() == [0, 1, 0, 1]
    assert similarities.max(axis=1).min() > 0.6


@slow
def test_in_a_learner_that_is_pickled():
    learner = qk.ActiveLearner(make_pipeline(TextEmbedder(), qk.PoolClassifier()), random_state=0)
    _, rows = learner.query(TEXTS, n_instances=20)
    learner.teach(rows, [BY_TEXT[row] for row in rows])
    assert len(stored := pickle.dumps(learner)) < 5e6
    assert pickle.loads(stored).score(TEXTS, list(BY_TEXT.values())) > 0.75


@slow
def test_the_first_batch_of_any_model_uses_the_vectors(caplog):
    learner = qk.ActiveLearner(make_pipeline(TextEmbedder(), LogisticRegression()))
    _, rows = learner.query(TEXTS, n_instances=6)
    assert len({BY_TEXT[row] for row in rows}) == 3
    assert "at random" not in caplog.text


@slow
def test_errors_name_their_cause(tmp_path):
    with pytest.raises(OSError, match="Cannot load the model"):
        TextEmbedder(tmp_path).transform(TEXTS[:1])
    with pytest.raises(ValueError, match="no text"):
        TextEmbedder(ENGLISH).transform(["a", 5])
    TextEmbedder(ENGLISH, cache=tmp_path).transform(["a"])
    next(tmp_path.iterdir()).write_text("damaged" * 100)
    with pytest.raises(OSError, match="Delete that file"):
        TextEmbedder(ENGLISH, cache=tmp_path).transform(["a"])


@pytest.mark.cuda
def test_a_gpu_gives_the_same_vectors():
    on_cpu, on_gpu = (TextEmbedder(cache=False, device=d).transform(TEXTS) for d in ("cpu", None))
    assert TextEmbedder()._net(ENGLISH).device.type == "cuda"
    np.testing.assert_allclose(on_gpu, on_cpu, atol=1e-3)
