"""A stand-in for a GPU: a torch device whose tensors have real values, kept on the CPU.

It is as strict as CUDA and mps together. It has a random stream of its own, and refuses mixed
devices, ``.numpy()`` and float64. It shows that code is correct, and nothing about speed.

Importing this module registers the device for the rest of the process, and makes it torch's
current accelerator. So only tests/devices imports it, and that folder runs in a process of its own.
"""

from collections import OrderedDict
from contextlib import contextmanager
from types import ModuleType

import torch
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

#: Every build of torch can parse this name, as it can "cuda" and "mps".
NAME = "privateuseone"
aten = torch.ops.aten
_COPIES = (aten.copy_.default, aten._to_copy.default)
#: As on a GPU, these take their positions from the CPU too.
_INDEXING = (aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_)
_generator = torch.Generator()
_logs = []


def _backend():
    backend = ModuleType(NAME)
    backend.is_available = backend.is_initialized = lambda: True
    backend._is_in_bad_fork = lambda: False
    backend.current_device = lambda: 0
    backend.device_count = lambda: 1
    backend.synchronize = lambda device=None: None
    backend.manual_seed_all = _generator.manual_seed
    backend.get_rng_state = lambda device=None: _generator.get_state()
    backend.set_rng_state = lambda state, device=None: _generator.set_state(state)
    backend.get_amp_supported_dtype = lambda: [torch.float16, torch.bfloat16]
    return backend


_setup_privateuseone_for_python_backend(NAME, _backend())
DEVICE = torch.device(NAME, 0)


class StandInTensor(torch.Tensor):
    """Says that it is on the device, and computes with the CPU tensor `held`."""

    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, held):
        if held.dtype in (torch.float64, torch.complex128):
            raise TypeError(f"Cannot put {held.dtype} on the stand-in device, as on mps.")
        layout = {"strides": held.stride(), "storage_offset": held.storage_offset()}
        tensor = cls._make_wrapper_subclass(
            cls, held.shape, dtype=held.dtype, device=DEVICE, **layout
        )
        tensor.held = held
        return tensor

    def __repr__(self):
        return f"StandInTensor({self.held})"

    def numpy(self, *, force=False):
        if not force:
            raise TypeError(f"can't convert {DEVICE} device type tensor to numpy. Use .cpu().")
        return self.held.numpy().copy()

    def tolist(self):
        return self.held.tolist()

    def __reduce_ex__(self, protocol):
        """Pickle as a GPU's tensor does: a storage that names its device, and no word of ours."""
        if isinstance(self, torch.nn.Parameter):
            arguments = self.detach(), self.requires_grad, OrderedDict()
            return torch._utils._rebuild_parameter, arguments
        held = self.held.detach().clone().requires_grad_(self.requires_grad)
        held.untyped_storage().is_on_stand_in = True
        return held.__reduce_ex__(protocol)

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        return _run(func, args, kwargs or {})


def _map(function, value):
    """Apply `function` to each tensor. torch's tree_map takes longer than most operations."""
    if isinstance(value, list | tuple):
        return type(value)([_map(function, each) for each in value])
    if isinstance(value, dict):
        return {name: _map(function, each) for name, each in value.items()}
    return function(value) if isinstance(value, torch.Tensor) else value


def _run(func, args, kwargs):
    _map((tensors := []).append, (args, kwargs))
    if func not in _COPIES:
        checked = [args[0], *args[2:3]] if func.overloadpacket in _INDEXING else tensors
        if any(each.is_cpu and each.ndim for each in checked):
            raise RuntimeError(
                f"Expected all tensors to be on the same device, and {func} got {DEVICE} and cpu."
            )
    target = kwargs.get("device")
    stays = target is None or torch.device(target).type == NAME
    if target is not None:
        kwargs = {**kwargs, "device": torch.device("cpu")}
    if func is aten.copy_.default and args[1].is_cpu:
        for log in _logs:
            log.append(tuple(args[1].shape))
    given = {id(getattr(each, "held", each)): each for each in tensors}
    args, kwargs = _map(lambda each: getattr(each, "held", each), (args, kwargs))
    with _own_stream(torch.Tag.nondeterministic_seeded in func.tags):
        result = func(*args, **kwargs)

    def wrap(each):
        # An operation in place returns what it was given.
        if id(each) in given and func._schema.is_mutable:
            return given[id(each)]
        return StandInTensor(each) if stays else each

    return _map(wrap, result)


@contextmanager
def _own_stream(draws):
    if not draws:
        yield
        return
    before = torch.get_rng_state()
    torch.set_rng_state(_generator.get_state())
    try:
        yield
    finally:
        _generator.set_state(torch.get_rng_state())
        torch.set_rng_state(before)


# What makes a tensor on the device from nothing has no StandInTensor to dispatch on.
_library = torch.library.Library("_", "IMPL")
_library.fallback(lambda func, *args, **kwargs: _run(func, args, kwargs), "PrivateUse1")
# torch.tensor copies with __torch_dispatch__ turned off.
_operators = torch.library.Library("aten", "IMPL")
_operators.impl("copy_", lambda *args: _run(aten.copy_.default, args, {}), "PrivateUse1")


def _in_lower_precision(func):
    def run(*args):
        dtype = torch.get_autocast_dtype(NAME)
        with torch.autocast(NAME, enabled=False):
            return func(*(each.to(dtype) if torch.is_tensor(each) else each for each in args))

    return run


# Under autocast, these layers compute in half precision, and all else as it is.
_library.fallback(torch.library.fallthrough_kernel, "AutocastPrivateUse1")
for _func in (aten.linear.default, aten.conv2d.default, aten.matmul.default):
    _operators.impl(_func, _in_lower_precision(_func), "AutocastPrivateUse1")


def _location_of(storage):
    return saved_location if getattr(storage, "is_on_stand_in", False) else None


def _restore(storage, location):
    if not location.startswith(NAME):
        return None
    storage.is_on_stand_in = True
    return storage


def _rebuild_tensor(storage, *layout, rebuild=torch._utils._rebuild_tensor):
    tensor = rebuild(storage, *layout)
    return StandInTensor(tensor) if _location_of(storage._untyped_storage) else tensor


#: The device that pickles name. With "cuda:0" or "mps", they are those of a real GPU.
saved_location = str(DEVICE)
torch.serialization.register_package(5, _location_of, _restore)
torch._utils._rebuild_tensor = _rebuild_tensor


@contextmanager
def uploads():
    """Collect the shape of each tensor that is copied to the device in the block."""
    _logs.append(log := [])
    try:
        yield log
    finally:
        _logs.pop()
