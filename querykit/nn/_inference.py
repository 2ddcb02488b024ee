"""Run a skorch net forward, fast and without changing it."""

import inspect
import weakref
from collections.abc import Container, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import partial, reduce
from typing import Any

import numpy as np
import torch
from skorch import NeuralNet
from skorch.dataset import Dataset
from torch import nn
from torch.utils.data import DataLoader
from torch.utils.data import Dataset as TorchDataset

from querykit._inputs.errors import NoFeaturesError
from querykit._inputs.lazy import LABEL_KEYS, is_dataset
from querykit._inputs.rows import loaded
from querykit._inputs.types import Array, Rows
from querykit.measures._uncertainty import FEW_CLASSES
from querykit.nn._batches import Batches, as_input, is_numeric
from querykit.nn._modules import (
    Weights,
    evaluating,
    float_dtype,
    hooked,
    modules_of,
    parameters_but,
    replicate,
)
from querykit.nn._precision import autocast
from querykit.nn._training import device_of, overridden, shallow_copy
from querykit.nn._transformers import as_transformers, logits_of, model_rows, models_in

# In smaller batches, the work per call outweighs a small net's arithmetic.
_TABLE_BATCH = 1024
_OUTPUT_LAYERS = (nn.Linear, nn.Conv1d, nn.Conv2d, nn.Conv3d)
_LOADING_METHODS = ("forward_iter", "get_dataset", "get_iterator", "evaluation_step")


def net_input(net: NeuralNet, X: Rows) -> Rows:
    """Return the rows in a form that the net takes."""
    net.check_is_fitted()
    # Whoever has a collate function of their own may expect any rows in it.
    collates = any(f"iterator_{kind}__collate_fn" in vars(net) for kind in ("train", "valid"))
    if net.dataset is Dataset and not collates:
        X = loaded(X, "A net") if is_dataset(X) and not isinstance(X, TorchDataset) else X
        is_ours = hasattr(net, "min_steps")
        if is_ours and isinstance(X, Mapping):
            X = {name: part for name, part in X.items() if name not in LABEL_KEYS}
            taken = inspect.signature(net.module_.forward).parameters.values()
            is_named = any(each.name in X or each.kind is each.VAR_KEYWORD for each in taken)
            X = next(iter(X.values())) if len(X) == 1 and not is_named else X
        prunes = is_ours or _steps_plainly(net)
        X = model_rows(net.module_, X, getattr(net, "tokenizer", None), prunes)
    tokens = (isinstance(part, nn.Embedding | nn.EmbeddingBag) for part in net.module_.modules())
    if hasattr(X, "columns") and net.dataset is Dataset and not any(tokens):
        # A polars DataFrame has no astype.
        X = X.astype(np.float64) if hasattr(X, "astype") else np.asarray(X, dtype=np.float64)
    return as_input(X, float_dtype(net.module_), keep_container=net.dataset is not Dataset)


class Forward:
    """Passes of a net over some rows, made by a shallow copy of the net.

    `bulk` gives up agreeing with skorch in the last bit, for speed. With `own_module`, `module`
    holds copies that may be changed, but of their parameters only those named in `loads`.
    `repeats` says that there will be several passes, and `precision` is a dtype for autocast.
    """

    def __init__(
        self,
        net: NeuralNet,
        X: Rows,
        *,
        bulk: bool = False,
        own_module: bool = False,
        loads: Container[str] = (),
        repeats: bool = False,
        precision: torch.dtype | str | None = None,
    ) -> None:
        self._X = net_input(net, X)
        self.module = modules_of(net)
        self._net = shallow_copy(net, device=(device := device_of(net)))
        self._autocast = partial(autocast, device, precision)
        state = vars(self._net)
        # A lazy layer draws its weights in its first pass, which has to be training's.
        if own_module or any(map(nn.parameter.is_lazy, self.module.parameters())):
            self.module = replicate(self.module, parameters_but(self.module, loads))
            state.update(self.module.items())
        for setting in {"iterator_valid__shuffle", "iterator_valid__drop_last"} & set(state):
            state[setting] = False
        self._batches = None
        if loads_plainly(net) and is_numeric(self._X):
            size = _batch_size(net, self._X, bulk)
            self._batches = Batches(self._X, size, net.module_, device, repeats)
            is_auto = net.predict_nonlinearity == "auto"
            if bulk and is_auto and isinstance(net.criterion_, nn.CrossEntropyLoss):
                state["predict_nonlinearity"] = _softmax
        else:
            self.each_batch_in(nullcontext())
        self._bulk = bulk

    def each_batch_in(self, context: AbstractContextManager[Any]) -> None:
        """From now on, enter `context` anew for each batch that goes through the module."""
        # A cycle would keep the copy of the module alive, perhaps on a GPU.
        net, plain = weakref.ref(self._net), type(self._net).infer

        unwraps = self._batches is not None or _predicts_plainly(self._net)

        def infer(*args: Any, **params: Any) -> Any:
            with context:
                output = plain(net(), *args, **params)
            return _half_to_float(logits_of(output) if unwraps else output)

        self._net.__dict__["infer"] = infer

    def load(self, weights: Weights) -> None:
        """Give the module's copies these weights, and leave them their others."""
        self.module.load_state_dict(weights, strict=False)
        # Autocast keeps its casts of the weights until its outermost block ends.
        torch.clear_autocast_cache()

    @contextmanager
    def _running(self) -> Iterator[None]:
        with evaluating(self.module), self._autocast():
            yield

    def _in_order(self, values: Array) -> Array:
        """Put the answers of the batches in the order of the rows."""
        order = None if self._batches is None else self._batches.order
        return values if order is None else values[np.argsort(order)]

    def _logits(self) -> Iterator[torch.Tensor]:
        """Yield each batch's first output, on the CPU."""
        infers_plainly = getattr(self._net.infer, "__func__", None) is NeuralNet.infer
        if self._batches is None:
            outputs = self._net.forward_iter(self._X)
        elif infers_plainly and not isinstance(self._X, Mapping):
            outputs = map(self._net.module_, self._batches)
        else:
            outputs = map(self._net.infer, self._batches)
        return (_half_to_float(first_output(output).cpu()) for output in outputs)

    def proba(self) -> Array:
        """Return the probability of each of the module's outputs."""
        with self._running():
            if self._batches is not None:
                # skorch's predict_proba is left only its choice of nonlinearity.
                logits = [torch.cat(list(self._logits()))] if self._bulk else list(self._logits())
                self._net.__dict__["forward_iter"] = lambda X, **settings: iter(logits)
            return self._in_order(np.asarray(_output_proba(self._net)(self._net, self._X)))

    def output_shape(self) -> tuple[int, ...]:
        """Return the shape of the module's output for one row."""
        with evaluating(self.module):
            return tuple(next(self._logits()).shape[1:])

    def call(self, method: str, *args: Any, **params: Any) -> Any:
        """Call one of the net's own methods on the rows."""
        with evaluating(self.module):
            return getattr(self._net, method)(self._X, *args, **params)

    def penultimate(self) -> Array:
        """Return the input of the layer that produces the logits."""
        inputs: dict[int, tuple[Any, torch.Tensor]] = {}

        def keep(layer: Any, features: torch.Tensor) -> None:
            inputs[len(layer.weight)] = layer, features

        batches, reads_tokens = [], as_transformers(self._net.module_) is not None
        with self._running(), hooked(self.module, _OUTPUT_LAYERS, keep):
            for logits in self._logits():
                # The last layer as wide as the logits: an auxiliary head may run after it.
                width = 1 if getattr(self._net, "has_one_logit_", False) else logits[0].numel()
                layer, features = inputs.get(width, (None, None))
                if features is None or len(features) != len(logits):
                    raise NoFeaturesError(
                        "The module's output does not come from a linear or convolutional layer "
                        "to take features from. Pass embed=, a function from rows to features."
                    )
                if reads_tokens and features.ndim == 3:
                    features = _at_deciding_token(layer, features, logits)
                batches.append(_half_to_float(features.reshape(len(features), -1).cpu()).numpy())
        return self._in_order(np.concatenate(batches))


def _at_deciding_token(layer: Any, features: torch.Tensor, logits: torch.Tensor) -> torch.Tensor:
    """Return the features of the one token whose logits a model such as GPT-2 answers with."""
    gaps = (layer(features).cpu().float() - logits[:, None]).abs().sum(dim=2)
    return features.cpu()[torch.arange(len(logits)), gaps.argmin(dim=1)]


@contextmanager
def training_on_logits(net: NeuralNet) -> Iterator[None]:
    """Send the block's batches to the module's device, and hand the criterion plain logits."""
    with ExitStack() as stack:
        if net.device is None:
            stack.enter_context(overridden(net, device=device_of(net)))
        # A loss of the user's own may read more of the output.
        has_own_loss = not type(net.criterion_).__module__.startswith("torch.")
        if _steps_plainly(net) and not has_own_loss and models_in(net.module_):
            stack.enter_context(net.module_.register_forward_hook(_keep_logits))
        yield


def _steps_plainly(net: NeuralNet) -> bool:
    """Tell whether the net leaves it to skorch to call the module and the criterion."""
    steps = ("infer", "get_loss", "train_step_single", "validation_step")
    return all(getattr(type(net), name).__module__.startswith("skorch.") for name in steps)


def _keep_logits(module: nn.Module, args: Any, output: Any) -> Any:
    return logits_of(output)


def first_output(output: Any) -> torch.Tensor:
    """Return the logits of a module that, as skorch allows, may return more."""
    logits: torch.Tensor = output[0] if isinstance(output, tuple) else logits_of(output)
    return logits


def _half_to_float(output: Any) -> Any:
    """Turn half precision into float32: numpy has no bfloat16, and both make scores tie."""
    if type(output) is tuple:
        return tuple(map(_half_to_float, output))
    is_half = getattr(output, "dtype", None) in (torch.float16, torch.bfloat16)
    return output.float() if is_half else output


def _output_proba(net: NeuralNet) -> Any:
    """Return the method that gives a column per output. Our own nets go on from it to classes."""
    return getattr(type(net), "_output_proba", type(net).predict_proba)


def _predicts_plainly(net: NeuralNet) -> bool:
    """Tell whether nothing of the user's stands between the module's output and probabilities."""
    methods = (_output_proba(net), type(net).forward_iter, type(net).evaluation_step)
    is_skorchs = all(method.__module__.startswith("skorch.") for method in methods)
    return is_skorchs and not callable(net.predict_nonlinearity)


def loads_plainly(net: NeuralNet) -> bool:
    """Tell whether the net leaves it to skorch to turn rows into outputs."""
    return (
        net.dataset is Dataset
        and net.iterator_valid is DataLoader
        and "collate_fn" not in net.get_params_for("iterator_valid")
        and all(getattr(type(net), name) is getattr(NeuralNet, name) for name in _LOADING_METHODS)
        and _output_proba(net).__module__.startswith("skorch.")
    )


def _batch_size(net: NeuralNet, X: Rows, bulk: bool) -> int:
    size: int = net.batch_size
    is_table = getattr(X, "ndim", 0) == 2 and "float" in str(X.dtype)
    # Not for images or tokens, whose activations may not fit.
    if bulk and is_table and size > 0:
        size = max(size, _TABLE_BATCH)
    return int(net.get_params_for("iterator_valid").get("batch_size", size))


def _softmax(logits: torch.Tensor) -> torch.Tensor:
    """Do torch's softmax, which over a few classes takes a quarter of a small net's time."""
    if logits.ndim != 2 or logits.shape[1] > FEW_CLASSES or logits.dtype != torch.float32:
        return torch.softmax(logits, dim=-1)
    columns = np.array(logits.numpy().T, order="C")
    with np.errstate(invalid="ignore"):
        columns -= columns.max(axis=0)
    np.exp(columns, out=columns)
    columns /= reduce(np.add, columns)
    return torch.from_numpy(columns.T)
