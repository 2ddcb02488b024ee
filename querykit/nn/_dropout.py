"""Dropout at prediction time, while every layer stays in evaluation mode."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from skorch import NeuralNet
from torch.nn import functional
from torch.nn.modules.dropout import _DropoutNd
from torch.overrides import TorchFunctionMode

from querykit.nn._modules import modules_of
from querykit.nn._training import copied_modules, seeded, shallow_copy

_OF_CHANNELS = (
    *(functional.dropout1d, functional.dropout2d, functional.dropout3d),
    functional.feature_alpha_dropout,
)
_ALPHA = (functional.alpha_dropout, functional.feature_alpha_dropout)
_FUNCTIONS = frozenset([functional.dropout, *_OF_CHANNELS, *_ALPHA])
#: SELU's lower limit, which alpha dropout puts in the place of a dropped unit.
_SATURATION = -1.7580993408473766


def has_dropout_layer(net: NeuralNet) -> bool:
    """Tell whether the net has, or will have once it is initialised, a layer that drops units."""
    module = net.module
    if net.initialized_ or not isinstance(module, torch.nn.Module) or net.get_params_for("module"):
        module = modules_of(net if net.initialized_ else before_training(net, "cpu"))
    return any(isinstance(part, _DropoutNd) and part.p > 0 for part in module.modules())


def before_training(net: NeuralNet, device: Any) -> NeuralNet:
    """Return a copy of the net with its initial weights."""
    net = shallow_copy(net, device=device, verbose=0)
    with seeded(net, 0), copied_modules(net):
        net.initialize()
    return net


class DropoutMasks(TorchFunctionMode):
    """One draw of the dropout masks, which acts on the calling thread inside a ``with`` block.

    All rows share the masks, and every block gets the same ones. So a pass is one smaller net, and
    a row's output does not depend on its batch. torch's own random stream is not used.
    With `for_tokens`, all tokens share them too, since the padding differs between batches.
    """

    def __init__(self, *seed: int, for_tokens: bool = False) -> None:
        super().__init__()
        self._seed, self._for_tokens = seed, for_tokens
        self.has_dropped = False

    def __enter__(self) -> Any:
        self._rng = np.random.default_rng(self._seed)
        return super().__enter__()  # type: ignore[no-untyped-call]

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: Any,
        args: tuple[Any, ...] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        if func in _FUNCTIONS:
            return self._drop(func, *args, **(kwargs or {}))
        return func(*args, **(kwargs or {}))

    def _drop(
        self, func: Any, x: torch.Tensor, p: float, training: bool, inplace: bool
    ) -> torch.Tensor:
        if p == 0:
            return x
        self.has_dropped = True
        sizes: tuple[int, ...] = x.shape[1:2] if func in _OF_CHANNELS else x.shape[1:]
        if self._for_tokens and x.ndim > 2:
            # Three axes end in the features. With more, they are the heads of an attention.
            sizes = (1, x.shape[2]) if x.ndim == 3 else x.shape[1:2]
        shape = (1, *sizes, *[1] * (x.ndim - 1 - len(sizes)))
        kept = torch.from_numpy(self._rng.random(shape) >= p).to(x)
        if p == 1:
            dropped = x * kept
        elif func in _ALPHA:
            scale = ((1 - p) * (1 + p * _SATURATION**2)) ** -0.5
            dropped = scale * (x * kept + _SATURATION * (1 - kept - p))
        else:
            dropped = x * (kept / (1 - p))
        return x.copy_(dropped) if inplace else dropped
