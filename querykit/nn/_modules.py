"""Read and copy torch modules without leaving a trace on them."""

import copy
from collections.abc import Callable, Container, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from types import CellType, FunctionType
from typing import Any, TypeAlias, TypeVar

import torch
from skorch import NeuralNet
from torch import nn
from torch.nn.parameter import is_lazy

Weights: TypeAlias = dict[str, Any]
T = TypeVar("T")


def modules_of(net: NeuralNet) -> nn.ModuleDict:
    """Return all that the net predicts with, by attribute, without ``torch.compile`` wrappers."""
    training_only = ("criterion_", *getattr(net, "_training_only", ()))
    return nn.ModuleDict(
        {
            name: getattr(value, "_orig_mod", value)
            for name, value in vars(net).items()
            if isinstance(value, nn.Module) and name.endswith("_") and name not in training_only
        }
    )


def float_dtype(module: nn.Module) -> torch.dtype:
    """Return the dtype that the module computes in."""
    dtypes = (weight.dtype for weight in module.parameters() if weight.is_floating_point())
    return next(dtypes, torch.get_default_dtype())


def copy_weights(module: nn.Module, names: Container[str]) -> Weights:
    """Return a copy on the CPU of the parameters and buffers that have these names."""
    state = module.state_dict()
    for name, value in list(state.items()):
        if name not in names:
            del state[name]
            continue
        is_tensor = isinstance(value, torch.Tensor)
        state[name] = value.to("cpu", copy=True) if is_tensor else copy.deepcopy(value)
    return state


def n_bytes(weights: Weights) -> int:
    """Return the size of the tensors."""
    tensors = (value for value in weights.values() if torch.is_tensor(value) and not is_lazy(value))
    return sum(part.nbytes for tensor in tensors for part in _dense_parts(tensor))


def _dense_parts(tensor: torch.Tensor) -> list[torch.Tensor]:
    if tensor.layout == torch.strided:
        return [tensor]
    tensor = tensor.to_sparse().coalesce()
    return [tensor.indices(), tensor.values()]


def has_weights(module: nn.Module, weights: Weights) -> bool:
    """Tell whether the module has exactly these tensors, among others."""
    state = module.state_dict()
    return all(
        name in state and all(map(_is_same, _dense_parts(state[name].cpu()), _dense_parts(value)))
        for name, value in weights.items()
        if isinstance(value, torch.Tensor)
    )


def _is_same(a: torch.Tensor, b: torch.Tensor) -> bool:
    return torch.equal(a, b) or (
        a.shape == b.shape and bool(((a == b) | (a.isnan() & b.isnan())).all())
    )


@contextmanager
def evaluating(module: nn.Module) -> Iterator[None]:
    """Hold the module in eval mode, then restore each part's mode and torch's random stream."""
    modes = [(part, part.training) for part in module.modules()]
    devices = {weight.device for weight in module.parameters()}
    with ExitStack() as stack:
        stack.enter_context(torch.no_grad())
        stack.enter_context(torch.random.fork_rng([], device_type="cpu"))
        for device in devices:
            if device.type != "cpu" and hasattr(getattr(torch, device.type, None), "get_rng_state"):
                stack.enter_context(torch.random.fork_rng([device], device_type=device.type))
        module.eval()
        try:
            yield
        finally:
            for part, training in modes:
                part.training = training


@contextmanager
def hooked(
    module: nn.Module, kinds: tuple[type, ...], callback: Callable[[Any, torch.Tensor], None]
) -> Iterator[None]:
    """Give `callback` each layer of the given kinds and its input, as the layer is called."""

    def hook(layer: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        callback(layer, args[0] if args else kwargs["input"])

    with ExitStack() as hooks:
        for layer in module.modules():
            if isinstance(layer, kinds):
                hooks.enter_context(layer.register_forward_pre_hook(hook, with_kwargs=True))
        yield


def replicate(value: T, shared: Iterable[torch.Tensor] = ()) -> T:
    """Copy a module, or a container of modules and tensors. Only `shared` tensors stay the same."""
    memo: dict[int, Any] = {id(tensor): tensor for tensor in shared}
    cells: list[tuple[CellType, CellType]] = []
    for held in _attributes(value, set()):
        if is_lazy(held) and not isinstance(held, nn.Parameter):
            # torch can copy a lazy layer's parameters, but not its buffers.
            kind: Any = type(held)
            memo[id(held)] = kind(False, held.device, held.dtype)
        elif isinstance(held, torch.Tensor) and not held.is_leaf:
            # A stored activation: torch refuses to copy a tensor that is part of a graph.
            memo[id(held)] = held.detach()
        elif isinstance(held, FunctionType) and held.__closure__:
            # deepcopy shares functions, so a lambda would go on calling the original's layers.
            closure = tuple(CellType() for _ in held.__closure__)
            clone = FunctionType(held.__code__, held.__globals__, None, held.__defaults__, closure)
            clone.__kwdefaults__ = held.__kwdefaults__
            memo[id(held)] = clone
            cells += zip(held.__closure__, closure, strict=True)
    replica = copy.deepcopy(value, memo)
    for old, new in cells:
        # A variable that was never assigned has an empty cell.
        with suppress(ValueError):
            new.cell_contents = memo.get(id(old.cell_contents), old.cell_contents)
    return replica


def parameters_but(module: nn.Module, names: Container[str]) -> list[torch.Tensor]:
    """Return the parameters that have their values, and none of these names in the state."""
    state = module.state_dict(keep_vars=True)
    named = {id(value) for name, value in state.items() if name in names}
    for layer in module.modules():
        # Such as a LoRA layer, which merges its weights in place for evaluation.
        if type(layer).train is not nn.Module.train:
            named.update(map(id, layer.parameters(recurse=False)))
    found = (value for value in state.values() if isinstance(value, nn.Parameter))
    return [value for value in found if id(value) not in named and not is_lazy(value)]


def _attributes(value: Any, visited: set[int]) -> Iterator[Any]:
    """Yield everything that `value` holds, through modules and plain containers."""
    if id(value) in visited:
        return
    visited.add(id(value))
    contents = vars(value) if isinstance(value, nn.Module) else value
    if isinstance(contents, dict | list | tuple):
        for item in contents.values() if isinstance(contents, dict) else contents:
            yield from _attributes(item, visited)
    else:
        yield value
