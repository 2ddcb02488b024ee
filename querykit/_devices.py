"""Let what was pickled on a GPU load on a machine without one.

torch refuses to unpickle a tensor whose device is missing, and skorch makes up for that only on
CUDA and only for the trained module. So the state of an object with anything on a GPU begins with
a `CpuFallback`, under which the rest of that state is read.
"""

import copy
import gc
import importlib
import sys
import threading
import warnings
import weakref
from collections.abc import Iterator
from functools import cache
from types import FunctionType, ModuleType
from typing import Any, TypeVar

T = TypeVar("T")

_KEY = "_cpu_fallback"
#: torch asks its readers of storages in this order. Its own have 10 and more.
_PRIORITY = 3
#: The fallbacks in force. If a load fails, its own go with its unpickler.
_OPEN: "weakref.WeakKeyDictionary[CpuFallback, int]" = weakref.WeakKeyDictionary()


class CpuFallback:
    """From being unpickled until `finish_loading`, keeps tensors of a missing device on the CPU."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _open_fallback, ()


def _open_fallback() -> CpuFallback:
    _register_reader()
    _OPEN[fallback := CpuFallback()] = threading.get_ident()
    return fallback


@cache
def _register_reader() -> None:
    def read(storage: Any, location: str) -> Any:
        is_open = bool(_OPEN) and threading.get_ident() in list(_OPEN.values())
        # With None, torch goes on to its own readers.
        return storage if is_open and is_missing(location) else None

    importlib.import_module("torch.serialization").register_package(_PRIORITY, lambda _: None, read)


def is_missing(device: Any) -> bool:
    """Tell a torch device that this machine does not have."""
    kind, _, index = str(device).partition(":")
    if device is None or kind in ("cpu", "meta"):
        return False
    backend: Any = getattr(importlib.import_module("torch"), kind, None)
    if not hasattr(backend, "is_available"):
        return True
    return not (backend.is_available() and int(index or 0) < backend.device_count())


def with_fallback(state: dict[str, Any], owner: Any) -> dict[str, Any]:
    """Return the `state` to pickle for `owner`. It is unchanged if all is on the CPU."""
    torch = sys.modules.get("torch")
    if torch is None or torch.accelerator.current_accelerator() is None:
        return state
    places = (each.device for each in _held(owner, torch.Tensor, *_net_class()))
    if all(place is None or str(place) == "cpu" for place in places):
        return state
    return {_KEY: CpuFallback(), **state}


def finish_loading(owner: Any) -> None:
    """End the fallback of an object whose state is set, and let its nets follow their weights."""
    fallback = vars(owner).pop(_KEY, None)
    # copy.copy hands over a state that was never unpickled.
    if fallback is None or _OPEN.pop(fallback, None) is None:
        return
    for net in _held(owner, *_net_class()):
        if is_missing(device := vars(net).get("device")):
            warnings.warn(
                f"There is no {device} here, so this {type(net).__name__} is loaded on the CPU.",
                sys.modules["skorch.exceptions"].DeviceWarning,
                stacklevel=3,
            )
            net.device = "cpu"


def deep_copy(value: T) -> T:
    """Do ``copy.deepcopy``, in which skorch would move a net with ``device=None`` to the CPU."""
    memo: dict[int, Any] = {}
    for net in _held(value, *_net_class()):
        if net.device is None:
            memo[id(net)] = twin = object.__new__(type(net))
            named = object.__new__(type(net))
            weights: Any = getattr(vars(net).get("module_"), "parameters", tuple)()
            vars(named).update(vars(net), device=next((w.device for w in weights), "cpu"))
            vars(twin).update(vars(copy.deepcopy(named, memo)), device=None)
    return copy.deepcopy(value, memo)


def _net_class() -> list[type]:
    return [sys.modules["skorch"].NeuralNet] if "skorch" in sys.modules else []


def _held(owner: Any, *kinds: type) -> Iterator[Any]:
    """Yield the objects of these kinds that `owner` holds at any depth, itself included."""
    seen: set[int] = set()
    level = [owner] if kinds else []
    while level:
        seen.update(map(id, level))
        yield from (each for each in level if issubclass(type(each), kinds))
        # Texts, numbers and arrays are not tracked, and a pickle only names code.
        parts = {id(each): each for each in filter(gc.is_tracked, gc.get_referents(*level))}
        level = [
            each
            for key, each in parts.items()
            if key not in seen and not issubclass(type(each), type | ModuleType | FunctionType)
        ]
