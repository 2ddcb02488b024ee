"""Copies of a net, and settings that hold for one fit and are then put back."""

import copy
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from itertools import chain
from typing import Any

import numpy as np
import torch
from skorch import NeuralNet
from skorch.dataset import ValidSplit

from querykit._devices import finish_loading, with_fallback
from querykit._inputs.types import Array
from querykit.nn._classes import Classes
from querykit.nn._modules import replicate

_DEFAULT_FOLDS = 5


class PortableNet(NeuralNet):  # type: ignore[misc]
    """A net whose pickle loads without its GPU, and which keeps ``device=None`` in a copy."""

    device: Any

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        if self.device is None:
            # skorch would load it on the CPU, with a warning.
            state.update(device=device_of(self), _has_no_device=True)
        return with_fallback(state, self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        finish_loading(self)
        if self.__dict__.pop("_has_no_device", False):
            self.device = None


def shallow_copy(net: NeuralNet, **changes: Any) -> NeuralNet:
    """Return a copy of a net. ``copy.copy`` would pickle the module, in skorch's __getstate__."""
    new = object.__new__(type(net))
    vars(new).update(vars(net), **changes)
    return new


def trained_parts(net: NeuralNet) -> dict[str, Any]:
    """Return the modules and optimisers that a fit changes, by attribute."""
    return {
        name: value
        for name, value in vars(net).items()
        if name.endswith("_") and isinstance(value, torch.nn.Module | torch.optim.Optimizer)
    }


@contextmanager
def overridden(net: NeuralNet, **settings: Any) -> Iterator[None]:
    """Replace attributes for a while, without the re-initialisation that set_params causes."""
    before = {name: vars(net)[name] for name in settings}
    vars(net).update(settings)
    try:
        yield
    finally:
        vars(net).update(before)


def copied_modules(net: NeuralNet) -> AbstractContextManager[None]:
    """Put copies in the place of the modules and tensors that the net was given, for a while."""
    given = {
        name: value
        for name, value in vars(net).items()
        if isinstance(value, torch.nn.Module | torch.Tensor) and not name.endswith("_")
    }
    return overridden(net, **replicate(given))


@contextmanager
def weights_restored_on_error(net: NeuralNet) -> Iterator[None]:
    """Undo the block's training of the present modules and optimisers if it raises."""
    states = [(part, copy.deepcopy(part.state_dict())) for part in trained_parts(net).values()]
    try:
        yield
    except BaseException:
        for part, state in states:
            part.load_state_dict(state)
        raise


def device_of(net: NeuralNet) -> torch.device:
    """Return where the net's batches go: its `device`, or with None, where its module is."""
    if net.device is not None:
        return torch.device(net.device)
    module = vars(net).get("module_", net.module)
    tensors = chain(module.parameters(), module.buffers()) if _is_built(module) else ()
    return next((tensor.device for tensor in tensors), torch.device("cpu"))


def _is_built(module: Any) -> bool:
    return isinstance(module, torch.nn.Module)


@contextmanager
def seeded(net: NeuralNet, seed: int | None) -> Iterator[None]:
    """Draw torch's random numbers from `seed`, if given, and leave its global streams alone."""
    if seed is None:
        yield
        return
    device = device_of(net)
    if net.device is None and device.type == "cpu" and _may_be_on_accelerator(net):
        device = torch.accelerator.current_accelerator() or device
    backend = None if device.type == "cpu" else getattr(torch, device.type, None)
    if not hasattr(backend, "get_rng_state"):
        backend = None
    # All devices of the kind, since a module may be spread over several.
    indices = range(backend.device_count() if backend else 0)
    with torch.random.fork_rng(indices, device_type=device.type if backend else "cpu"):
        torch.default_generator.manual_seed(seed)
        if backend:
            # mps has one device, and no manual_seed_all.
            (getattr(backend, "manual_seed_all", None) or backend.manual_seed)(seed)
        yield


def _may_be_on_accelerator(net: NeuralNet) -> bool:
    """Tell a module that has later layers off the CPU, or has yet to be built and place itself."""
    module = vars(net).get("module_", net.module)
    is_on_cpu = _is_built(module) and all(weight.is_cpu for weight in module.parameters())
    return not is_on_cpu and torch.accelerator.is_available()


def validation_split(
    net: NeuralNet, y: Array, *, use_all_labels: bool, has_classes: bool = True
) -> Any:
    """Return the net's ``train_split``, or None in place of a default that nobody needs."""
    split = net.train_split
    if not (type(split) is ValidSplit and split.cv == _DEFAULT_FOLDS):
        return split
    if not has_classes:
        split, is_possible = ValidSplit(_DEFAULT_FOLDS), len(y) >= _DEFAULT_FOLDS
    elif split.stratified:
        is_possible = np.unique(y, return_counts=True)[1].max() >= _DEFAULT_FOLDS
    else:
        return split
    default = dict(net.get_default_callbacks())
    readers = [name for name, cb in net.callbacks_ if name not in default and _reads_validation(cb)]
    if readers and not is_possible:
        raise ValueError(
            f"The callback {readers[0]} needs a validation split, and {len(y)} labels are too few "
            'for one. Let it monitor "train_loss", or give the net a predefined_split.'
        )
    return split if readers or (is_possible and not use_all_labels) else None


def _reads_validation(callback: Any) -> bool:
    monitor = getattr(callback, "monitor", None)
    if monitor is not None:
        return not str(monitor).startswith("train")
    return not getattr(callback, "on_train", True)


def check_outputs_are_known(
    net: NeuralNet, classes: Classes, *, encodes_labels: bool = False
) -> None:
    """Refuse settings that are written in output numbers which querykit had to choose."""
    if classes.is_identity:
        return
    weight = getattr(net.criterion_, "weight", None)
    if not encodes_labels and "valid_ds" in getattr(net.train_split, "keywords", ()):
        setting = "The labels of a predefined validation set"
    elif weight is not None and len(weight) > len(classes.labels):
        setting = "The criterion's class weights"
    else:
        return
    raise ValueError(
        f"{setting} go by the module's outputs, but the labels {classes.labels.tolist()} are not "
        "output numbers. List all labels in the order of the outputs, in the net's classes=."
    )
