"""The rows and outputs of models from ``transformers``, which this module does not import."""

import inspect
from collections.abc import Mapping
from functools import lru_cache, reduce
from typing import Any

import numpy as np
import torch
from torch import nn

from querykit._inputs.blocks import blocks
from querykit._inputs.concat import concat
from querykit._inputs.errors import refuse_rows
from querykit._inputs.labels import is_blank
from querykit._inputs.lazy import LABEL_KEYS, is_dataset, is_instance
from querykit._inputs.rows import are_texts, n_rows, take, to_numpy
from querykit._inputs.tokens import IDS, MASK, are_tokens, padded
from querykit._inputs.types import Array, Rows

_TEXTS_AT_ONCE = 2048
_PLAIN_LIMIT = 512


def models_in(module: Any) -> list[Any]:
    """Return the models from ``transformers`` that a module holds or is, the outermost first."""
    parts = module.modules() if isinstance(module, nn.Module) else ()
    kind = ("transformers.modeling_utils", "PreTrainedModel")
    return [part for part in parts if is_instance(part, *kind)]


def as_transformers(module: nn.Module) -> Any:
    """Return the model from ``transformers`` that answers for `module`, or None.

    ``torch.compile`` and ``peft`` wrap a model, and pass on its attributes and arguments.
    """
    return next(iter(models_in(module)), None) if hasattr(module, "main_input_name") else None


def is_pretrained(module: Any) -> bool:
    """Tell whether some of the module's weights came from ``from_pretrained``."""
    return any(model.config.name_or_path for model in models_in(module))


def label_names(module: nn.Module, y: Array) -> Array | None:
    """Return the name of each output in the model's ``id2label``, if all labels are among them."""
    model = as_transformers(module)
    named = {} if model is None else model.config.id2label or {}
    names = [named[output] for output in sorted(named)]
    are_known = set(np.ravel(y).tolist()) <= set(names) and len(set(names)) == len(names)
    return np.array(names) if names and are_known else None


def name_outputs(module: nn.Module, outputs: dict[Any, int]) -> None:
    """Write labels that are no output numbers into the settings that are saved with a model."""
    model = as_transformers(module)
    if model is None or all(label == output for label, output in outputs.items()):
        return
    names = {output: f"LABEL_{output}" for output in range(model.config.num_labels)}
    names |= {output: str(label) for label, output in outputs.items()}
    if len(names) == model.config.num_labels:
        model.config.id2label = names
        model.config.label2id = {name: output for output, name in names.items()}


def logits_of(output: Any) -> Any:
    """Return the logits if the output holds them by name, and else the output."""
    if not isinstance(output, Mapping):
        return output
    if "logits" not in output:
        raise ValueError(
            f"The module returns {list(output)}, and no logits. Load a model with an output "
            "layer, such as AutoModelForSequenceClassification or AutoModelForImageClassification."
        )
    return output["logits"]


def model_rows(module: nn.Module, X: Rows, tokenizer: Any, prunes: bool) -> Rows:
    """Return texts as tokens, and tokens padded as the model expects.

    With `prunes`, a model that reads the rows itself gets only the entries that it takes.
    """
    model = as_transformers(module)
    if model is not None and not is_dataset(X) and n_rows(X):
        X = _as_dict(model, X, tokenizer)
    if _is_stock(model) and not is_dataset(X):
        X = _checked_inputs(model, X)
    if are_tokens(X):
        X = padded(X)
        for inner in models_in(module)[:1] if MASK in X else ():
            X = _with_own_padding(inner.config, X)
    if not (prunes and _is_stock(model) and isinstance(X, Mapping)):
        return X
    if model.main_input_name == IDS and X.keys().isdisjoint({IDS, "inputs_embeds"}):
        raise ValueError(
            f"{type(model).__name__} takes {IDS}, and the rows have {list(X)}. Pass a list of "
            "texts, or what the tokeniser returns."
        )
    taken = inspect.signature(model.forward).parameters.keys() - LABEL_KEYS
    return {name: part for name, part in X.items() if name in taken}


def _checked_inputs(model: Any, X: Rows) -> Rows:
    """Refuse raw pixels, and take off the axis that a processor puts before a single row."""
    name = model.main_input_name
    main = X.get(name) if isinstance(X, Mapping) else X
    has_pixels = name == "pixel_values" and main is not None
    if has_pixels and to_numpy(take(main, slice(1))).dtype.kind in "iuO":
        raise ValueError(
            f"{type(model).__name__} takes normalised floats, and these are raw images. Pass "
            "them through the model's AutoImageProcessor first."
        )
    shape: Any = getattr(main, "shape", ())
    if len(shape) != {IDS: 3, "pixel_values": 5}.get(name) or shape[1] != 1:
        return X
    if not isinstance(X, Mapping):
        return X[:, 0]
    return {key: part[:, 0] if getattr(part, "ndim", 0) > 2 else part for key, part in X.items()}


def _is_stock(model: Any) -> bool:
    """Tell a model whose ``forward`` is the library's, and not that of a user's subclass."""
    return model is not None and type(model).forward.__module__.startswith("transformers")


def _with_own_padding(config: Any, X: dict[str, Any]) -> dict[str, Any]:
    ids, mask = to_numpy(X[IDS]), to_numpy(X[MASK])
    if ids.shape != mask.shape or ids.ndim != 2:
        return X
    pad = getattr(config, "pad_token_id", None)
    if pad and (ids[mask == 0] != pad).any():
        # Some models find the end of a text by this token, and not by the mask.
        X = {**X, IDS: np.where(mask, ids, pad)}
    if getattr(config, "summary_type", None) == "last" and not mask[:, -1].all():
        # XLNet answers from the last position, so its padding goes first.
        order = np.argsort(mask != 0, axis=1, kind="stable")
        alike = (name for name, part in X.items() if getattr(part, "shape", ()) == ids.shape)
        X = X | {name: np.take_along_axis(to_numpy(X[name]), order, 1) for name in alike}
    return X


def _as_dict(model: Any, X: Rows, tokenizer: Any) -> Rows:
    """Turn texts, or a dict for each row, into one dict. Other rows stay as they are."""
    if isinstance(X, Mapping):
        if model.main_input_name != IDS or IDS in X:
            return X
        texts = [part for name, part in X.items() if name not in LABEL_KEYS and are_texts(part)]
        if len(texts) != 1:
            return X
        X = texts[0]
    if model.main_input_name == IDS and getattr(X, "shape", ())[1:] == (1,):
        column = to_numpy(X)[:, 0]
        X = column if are_texts(column) else X
    if getattr(X, "ndim", 1) != 1:
        return X
    if isinstance(first := next(iter(X)), Mapping):
        columns = {name: [row[name] for row in X] for name in first if name not in LABEL_KEYS}
        return _as_dict(model, columns, tokenizer)
    is_text = [isinstance(row, str) for row in X]
    if not (any(is_text) or all(map(is_blank, X))):
        return X
    if model.main_input_name != IDS:
        raise ValueError(
            f"{type(model).__name__} takes {model.main_input_name}, and the rows are texts. Pass "
            "what its processor returns, or a Dataset that loads each row."
        )
    refuse_rows(~np.array(is_text), "Rows that are no text", 'Replace a missing text by "".')
    return _tokens(model, list(X), tokenizer or _own_tokenizer(model.config.name_or_path))


@lru_cache(maxsize=4)
def _own_tokenizer(name: str) -> Any:
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(name) if name else None
    # For a folder without a vocabulary, transformers builds one of the special tokens alone.
    if tokenizer is None or len(tokenizer) <= len(tokenizer.all_special_tokens):
        raise ValueError(
            "This model came without a tokeniser, so it cannot read texts. Pass what your "
            "tokeniser returns, or use nn.as_net(model, tokenizer=tokenizer)."
        )
    return tokenizer


def _tokens(model: Any, texts: list[str], tokenizer: Any) -> Rows:
    limit = getattr(model.config, "max_position_embeddings", 0)
    # RoBERTa counts its positions from after its padding token.
    table = getattr(getattr(model.base_model, "embeddings", None), "position_embeddings", None)
    if (first := getattr(table, "padding_idx", None)) is not None:
        limit -= first + 1
    limit = min(tokenizer.model_max_length, limit if limit > 0 else _PLAIN_LIMIT)

    def encode(block: slice) -> dict[str, Array]:
        # A tokeniser refuses half of an emoji.
        some = [text.encode(errors="replace").decode() for text in texts[block]]
        rows = tokenizer(some, truncation=True, max_length=limit, return_attention_mask=True)
        return {name: np.asarray(part, np.int32) for name, part in padded(rows).items()}

    return reduce(concat, map(encode, blocks(len(texts), _TEXTS_AT_ONCE)))


def token_counts(module: nn.Module, X: Rows) -> Array | None:
    """Return where each row's last token stands, if the module ignores the padding after it."""
    if not (are_tokens(X) and MASK in X and _is_stock(as_transformers(module))):
        return None
    mask = to_numpy(X[MASK])
    return mask.shape[1] - (mask[:, ::-1] != 0).argmax(axis=1) if mask.ndim == 2 else None


def trimmed(batch: dict[str, torch.Tensor], length: int) -> dict[str, torch.Tensor]:
    """Cut the padding that all rows of a batch end in, which can be most of its cost."""
    shape = batch[IDS].shape
    return {
        name: part[:, :length].contiguous() if part.shape[:2] == shape else part
        for name, part in batch.items()
    }
