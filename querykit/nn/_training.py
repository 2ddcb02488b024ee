"""Copies of a net, and settings that hold for one fit and are then put back."""

import copy
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import numpy as np
import torch
from skorch import NeuralNet
from skorch.dataset import ValidSplit

from querykit._inputs.types import Array
from querykit.nn._classes import Classes
from querykit.nn._modules import replicate

_DEFAULT_FOLDS = 5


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


@contextmanager
def seeded(net: NeuralNet, seed: int | None) -> Iterator[None]:
    """Draw torch's random numbers from `seed`, if given, and leave its global stream alone."""
    on_gpu = net.device is not None and torch.device(net.device).type == "cuda"
    devices = range(torch.cuda.device_count() if on_gpu else 0)
    with torch.random.fork_rng(devices=devices, enabled=seed is not None):
        if seed is not None:
            torch.default_generator.manual_seed(seed)
            if on_gpu:
                torch.cuda.manual_seed_all(seed)
        yield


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
