"""Turn a bare torch module into a skorch net whose defaults suit few labels."""

import copy
import math
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain, islice, repeat
from typing import Any, Self

import numpy as np
import torch
from skorch import NeuralNet, NeuralNetClassifier, NeuralNetRegressor
from skorch.callbacks import LRScheduler
from skorch.utils import to_tensor
from torch import nn
from torch.nn.modules.batchnorm import _BatchNorm
from torch.overrides import TorchFunctionMode
from torch.utils.data import Subset

from querykit._inputs.errors import logger
from querykit._inputs.params import check_count
from querykit._inputs.rows import to_numpy
from querykit._inputs.targets import check_target
from querykit.nn._inference import first_output
from querykit.nn._training import PortableNet, device_of, shallow_copy
from querykit.nn._transformers import is_pretrained, models_in

_COMMON = {
    "optimizer": torch.optim.AdamW,
    "lr": 0.003,
    "train_split": None,
    "iterator_train__shuffle": True,
    "device": None,
    "verbose": 0,
}
_FROM_SCRATCH = {"max_epochs": 20, "min_steps": 400, "batch_size": 32}
_PRETRAINED = {
    "max_epochs": 10,
    "min_steps": 100,
    "batch_size": 16,
    "iterator_valid__batch_size": 64,
}
_CRITERIA = {
    "classification": nn.CrossEntropyLoss,
    "multilabel": nn.BCEWithLogitsLoss,
    "regression": nn.MSELoss,
}
_LOSSES = {
    "multilabel": (nn.BCEWithLogitsLoss,),
    "regression": (nn.MSELoss, nn.L1Loss, nn.SmoothL1Loss, nn.HuberLoss),
}
_PRETRAINED_LR, _OUTPUT_LAYER_LR = 1e-4, 0.01
_WARM_UP = 0.1
_SIGMOIDS = (torch.sigmoid, torch.Tensor.sigmoid, torch.special.expit)


def as_net(module: nn.Module, target: str | None = None, **settings: Any) -> NeuralNet:
    """Wrap a torch module in a skorch net, with defaults that train well on few labels.

    A learner that is given a module calls this itself. Call it to change a setting, or to put the
    module in a Pipeline. :doc:`/nets` lists the defaults.

    Parameters
    ----------
    module : torch.nn.Module
        It returns logits, probabilities or, for regression, the values. Models from
        ``transformers`` work too.
    target : {"classification", "multilabel", "regression"}, optional
        The default is classification, unless the ``criterion`` is one for another target. A
        classifier's criterion is handed logits.
    **settings
        Any of skorch's, such as ``max_epochs``, ``lr`` and ``device``, and three more.
        ``min_steps`` is the fewest steps of a fit: with few labels, an epoch passes over them
        several times. ``pretrained_lr`` is the learning rate of the weights that came from
        ``from_pretrained``: by default 0.0001, or ``lr`` if that is lower. ``tokenizer`` replaces
        the one that was saved with a text model.

    Examples
    --------
    >>> as_net(torch.nn.Linear(4, 3), max_epochs=5).max_epochs
    5
    """
    if not isinstance(module, nn.Module):
        raise TypeError(f"as_net takes a module, such as torch.nn.Linear(4, 3), not {module!r}.")
    if any(isinstance(part, torch.jit.ScriptModule) for part in module.modules()):
        raise TypeError(
            "TorchScript hides the layers that give features and probabilities. Pass the module "
            "as it was before torch.jit.script or torch.jit.trace."
        )
    check_target(target)
    loss = settings.get("criterion", _CRITERIA[target or "classification"])
    loss = loss if isinstance(loss, type) else type(loss)
    if issubclass(loss, nn.NLLLoss | nn.BCELoss):
        raise ValueError(
            f"as_net hands the criterion logits, whatever the module ends in, and {loss.__name__} "
            "does not take those. Use CrossEntropyLoss or BCEWithLogitsLoss."
        )
    shown = (kind for kind, losses in _LOSSES.items() if issubclass(loss, losses))
    target = target or next(shown, "classification")
    if target != "regression" and not issubclass(loss, _CRITERIA[target]):
        # skorch knows what to do with the logits only for torch's own two losses.
        to_proba = torch.sigmoid if target == "multilabel" else partial(torch.softmax, dim=-1)
        settings.setdefault("predict_nonlinearity", to_proba)
    kind = ModuleRegressor if target == "regression" else ModuleClassifier
    sizes: dict[str, float] = dict(_PRETRAINED if is_pretrained(module) else _FROM_SCRATCH)
    old = _pretrained_weights(module)
    if old and sum(id(each) not in old and each.ndim > 1 for each in module.parameters()) == 1:
        # At the usual rate, a lone output layer is still untrained when the fit ends.
        sizes["lr"] = _OUTPUT_LAYER_LR
    net = kind(module, **{"criterion": _CRITERIA[target], **_COMMON, **sizes, **settings})
    net._validate_params()
    return net


def _pretrained_weights(module: nn.Module) -> set[int]:
    """Return the ids of the parameters that are taken to have come from ``from_pretrained``."""
    bases = (model.base_model for model in models_in(module) if is_pretrained(model))
    named = (each for base in bases for each in base.named_parameters())
    # peft puts an adapter's new weights among the pretrained ones.
    return {id(weight) for name, weight in named if "lora_" not in name}


def around(module: nn.Module, target: str, **settings: Any) -> NeuralNet:
    """Return a net that predicts with this very module, as it is now and later."""
    net = as_net(module, target, **settings)
    parts = {"module_": module, "criterion_": net.criterion(), "callbacks_": []}
    lists = {"_modules": ["module"], "_criteria": ["criterion"]}
    return shallow_copy(net, module=None, initialized_=True, **parts, **lists)


class ModuleNet(PortableNet):
    """Trains with a warm-up, a falling rate and clipped gradients, and reads any kind of output."""

    # skorch takes any attribute for a parameter, unless its name ends in an underscore.
    #: What the module returns, once it has run: "logits", "softmax" or "sigmoid".
    output_: str | None = None
    has_one_logit_ = False
    weights_: Any = None

    def __init__(
        self,
        module: Any,
        *,
        min_steps: int = 1,
        pretrained_lr: float | None = None,
        tokenizer: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(module, **kwargs)
        self.min_steps, self.pretrained_lr, self.tokenizer = min_steps, pretrained_lr, tokenizer

    def _for_target(self, target: str) -> NeuralNet:
        """Return this net, or one with its settings for another kind of target."""
        if self.criterion is _CRITERIA[target] or self.criterion not in _CRITERIA.values():
            return self
        settings = self.get_params(deep=False)
        del settings["criterion"]
        return as_net(target=target, **settings)

    def initialize_module(self) -> Self:
        self.output_, self.has_one_logit_ = None, False
        super().initialize_module()
        return self

    def get_params_for_optimizer(self, prefix: str, named_parameters: Any) -> tuple[Any, ...]:
        """Give the pretrained weights a group of their own, with a lower rate."""
        (groups, *args), settings = super().get_params_for_optimizer(prefix, named_parameters)
        slow = _pretrained_weights(self.module_)
        if slow and groups and groups[-1].keys() == {"params"}:
            rest = groups.pop()["params"]
            old = [each for each in rest if id(each) in slow]
            groups.append({"params": [each for each in rest if id(each) not in slow]})
            groups.append({"params": old, "lr": self._low_rate(), "is_pretrained": True})
        return (groups, *args), settings

    def _low_rate(self) -> float:
        return min(self.lr, _PRETRAINED_LR) if self.pretrained_lr is None else self.pretrained_lr

    def _set_training(self, training: bool = True) -> None:
        super()._set_training(training)
        for layer in self.module_.modules() if training else ():
            # A frozen layer's statistics are part of what is frozen.
            if isinstance(layer, _BatchNorm) and layer.affine and not layer.weight.requires_grad:
                layer.eval()

    def fit_loop(self, X: Any, y: Any = None, epochs: int | None = None, **params: Any) -> Self:
        check_count(self.min_steps, "min_steps")
        self.n_epochs_, self.epochs_done_ = epochs or self.max_epochs, 0
        # So many steps on a few new rows would make a trained net forget the others.
        self.epoch_steps_ = 1 if self.history else math.ceil(self.min_steps / self.n_epochs_)
        self.weights_ = params.pop("sample_weight", None)
        for group in self.optimizer_.param_groups:
            # set_params(lr=...) reaches every group.
            if group.get("is_pretrained") and not self._has_scheduler():
                group["lr"] = self._low_rate()
        super().fit_loop(X, y, epochs, **params)
        self._set_training(False)
        # These take three times the room of the weights, and a further fit warms up again.
        self.optimizer_.zero_grad()
        self.optimizer_.state.clear()
        return self

    def _has_scheduler(self) -> bool:
        return any(isinstance(callback, LRScheduler) for _, callback in self.callbacks_)

    def get_split_datasets(self, X: Any, y: Any = None, **fit_params: Any) -> tuple[Any, Any]:
        """Send each training row's sample weight, if there are any, along with its label."""
        train, valid = super().get_split_datasets(X, y, **fit_params)
        if self.weights_ is None:
            return train, valid
        weights = to_numpy(self.weights_).astype(np.float32)
        if (weights < 0).any() or not weights.any():
            raise ValueError("sample_weight must not be negative, and not all 0.")
        whole = self.get_dataset(X, {"y": y, "weight": weights / weights.mean()})
        return whole if valid is None else Subset(whole, train.indices), valid

    def run_single_epoch(
        self, iterator: Any, training: bool, prefix: str, step_fn: Any, **fit_params: Any
    ) -> None:
        batches = self._scheduled(iterator) if training else iterator
        super().run_single_epoch(batches, training, prefix, step_fn, **fit_params)

    def _scheduled(self, loader: Any) -> Iterator[Any]:
        """Yield an epoch's batches, each while the optimiser has the rate of its step."""
        if not len(loader):
            raise ValueError("drop_last leaves no batch to train on. Lower batch_size.")
        n_steps = max(len(loader), self.epoch_steps_)
        # Scaled for this epoch only, so that set_params still owns the rates.
        groups = [] if self._has_scheduler() else self.optimizer_.param_groups
        rates = [(group, group["lr"]) for group in groups]
        try:
            for step, batch in enumerate(islice(chain.from_iterable(repeat(loader)), n_steps)):
                done = (self.epochs_done_ + (step + 0.5) / n_steps) / self.n_epochs_
                for group, rate in rates:
                    group["lr"] = rate * min(done / _WARM_UP, (1 - done) / (1 - _WARM_UP))
                yield batch
        finally:
            for group, rate in rates:
                group["lr"] = rate
        self.epochs_done_ += 1

    def train_step_single(self, batch: Any, **fit_params: Any) -> Any:
        step = super().train_step_single(batch, **fit_params)
        norm = nn.utils.clip_grad_norm_(self.module_.parameters(), 1.0)
        if not math.isfinite(loss := step["loss"].item() + norm.item()):
            raise ValueError(
                f"The loss or its gradient became {loss} in epoch {len(self.history)}. Look for "
                "NaN or infinite values in the rows, scale them, or lower lr."
            )
        return step

    def infer(self, x: Any, **fit_params: Any) -> torch.Tensor:
        return first_output(super().infer(to_tensor(x, device_of(self)), **fit_params))

    def get_loss(self, y_pred: Any, y_true: Any, *args: Any, **kwargs: Any) -> Any:
        y_true = to_tensor(y_true, y_pred.device)
        if not isinstance(y_true, dict):
            return super().get_loss(y_pred, y_true, *args, **kwargs)
        each_row = copy.copy(self.criterion_)
        each_row.reduction = "none"
        losses = each_row(y_pred, y_true["y"])
        if not losses.ndim:
            raise ValueError('sample_weight needs a criterion that follows reduction="none".')
        return (losses.reshape(len(losses), -1).mean(dim=1) * y_true["weight"]).mean()


class ModuleClassifier(ModuleNet, NeuralNetClassifier):  # type: ignore[misc]
    """The net of :func:`as_net` for classes, or for several labels a row."""

    def partial_fit(self, X: Any, y: Any = None, classes: Any = None, **fit_params: Any) -> Self:
        if isinstance(getattr(self, "criterion_", None), nn.BCEWithLogitsLoss) and np.ndim(y) == 1:
            raise ValueError(
                "BCEWithLogitsLoss is for several labels a row, and these rows have one class "
                "each. Leave the criterion out: one output serves two classes all the same."
            )
        super().partial_fit(X, y, classes, **fit_params)
        return self

    def infer(self, x: Any, **fit_params: Any) -> torch.Tensor:
        """Return logits, also if the module ends in a softmax or sigmoid, or has one output."""
        if self.output_ is None:
            with _Sigmoids() as seen:
                output = super().infer(x, **fit_params)
            self.output_ = "sigmoid" if seen.made(output) else _kind_of(output)
        else:
            output = super().infer(x, **fit_params)
        if self.output_ == "sigmoid":
            output = output.float().logit(1e-7)
        elif self.output_ == "softmax":
            output = output.float().clamp(min=1e-30).log()
        if isinstance(self.criterion_, nn.CrossEntropyLoss) and output.shape[1:] in ((), (1,)):
            self.has_one_logit_ = True
            return nn.functional.pad(output.reshape(-1, 1), (1, 0))
        return output


class ModuleRegressor(ModuleNet, NeuralNetRegressor):  # type: ignore[misc]
    """The net of :func:`as_net` for numbers."""

    def fit_loop(self, X: Any, y: Any = None, epochs: int | None = None, **params: Any) -> Self:
        super().fit_loop(X, y, epochs, **params)
        is_plain = y is not None and isinstance(self.criterion_, nn.MSELoss)
        spread = np.var(to_numpy(y), axis=0).mean() if is_plain else 0
        if spread and self.history[-1, "train_loss"] > spread:
            logger.warning(
                "This net predicts its own labels worse than their mean does. Scale the rows and "
                "the targets to a mean of 0 and a standard deviation of 1."
            )
        return self


def _kind_of(output: torch.Tensor) -> str:
    """Tell probabilities from logits. Their logarithms serve as logits."""
    if output.ndim != 2 or output.shape[1] < 2:
        return "logits"
    error = (output.detach().float().sum(dim=1) - 1).abs().max().item()
    is_proba = output.min().item() >= 0 and error < max(1e-4, 2 * torch.finfo(output.dtype).eps)
    return "softmax" if is_proba else "logits"


class _Sigmoids(TorchFunctionMode):
    """Watches for a final sigmoid, which values do not show: small logits lie from 0 to 1 too."""

    _latest: Any = None

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        result = func(*args, **(kwargs or {}))
        if func in _SIGMOIDS:
            self._latest = result
        return result

    def made(self, output: torch.Tensor) -> bool:
        latest = self._latest
        has_size = latest is not None and latest.numel() == output.numel()
        return has_size and torch.equal(latest.flatten().to(output), output.flatten())
