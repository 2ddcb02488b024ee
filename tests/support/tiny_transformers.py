"""Models of transformers with a few thousand random weights, saved with a tokeniser."""

import numpy as np
import torch
import transformers

TOPICS = {
    "card": ["card", "pin", "lost", "stolen"],
    "money": ["refund", "money", "charge", "fee"],
    "app": ["app", "crash", "login", "screen"],
}
FILLERS = ["my", "the", "is", "please", "help", "why"]
WORDS = ["[UNK]", "[PAD]", "[CLS]", "[SEP]", "[MASK]", *FILLERS]
WORDS += [word for words in TOPICS.values() for word in words]


def texts(n, seed=0):
    """Return texts of 3 to 14 words, two of which show the topic, and their topics."""
    rng = np.random.default_rng(seed)
    topics = np.resize(list(TOPICS), n)
    rows = [
        [*rng.choice(TOPICS[topic], 2), *rng.choice(FILLERS, rng.integers(1, 13))]
        for topic in topics
    ]
    return [" ".join(rng.permutation(row)) for row in rows], topics


def tokenizer():
    return transformers.BertTokenizer(vocab={word: at for at, word in enumerate(WORDS)})


def text_model(folder, kind="bert", n_labels=3):
    """Return a classifier that `from_pretrained` has loaded."""
    torch.manual_seed(0)
    common = {"vocab_size": len(WORDS), "num_labels": n_labels, "pad_token_id": 1}
    if kind == "gpt2":
        ends = {"bos_token_id": 2, "eos_token_id": 3}
        config = transformers.GPT2Config(n_embd=16, n_layer=1, n_head=2, **common, **ends)
    else:
        sizes = {"hidden_size": 16, "intermediate_size": 32, "max_position_embeddings": 32}
        config = transformers.BertConfig(
            num_hidden_layers=1, num_attention_heads=2, initializer_range=0.2, **common, **sizes
        )
    load = transformers.AutoModelForSequenceClassification
    load.from_config(config).save_pretrained(folder)
    tokenizer().save_pretrained(folder)
    return load.from_pretrained(folder)


def image_model(kind):
    torch.manual_seed(0)
    common = {"num_channels": 1, "num_labels": 10}
    if kind == "resnet":
        config = transformers.ResNetConfig(
            embedding_size=8, hidden_sizes=[16], depths=[1], layer_type="basic", **common
        )
    else:
        sizes = {"hidden_size": 16, "intermediate_size": 32, "image_size": 8, "patch_size": 4}
        config = transformers.ViTConfig(
            num_hidden_layers=1, num_attention_heads=2, **common, **sizes
        )
    return transformers.AutoModelForImageClassification.from_config(config)
