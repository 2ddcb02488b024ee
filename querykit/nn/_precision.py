"""Scoring in mixed precision."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import Any

import torch

_DEVICES_OWN = "default"
#: The dtype that scoring is to run in, if any.
PRECISION: ContextVar[torch.dtype | str | None] = ContextVar("precision", default=None)


@contextmanager
def mixed_precision(dtype: torch.dtype | None = None) -> Iterator[None]:
    """Inside this block, nets score a pool under ``torch.autocast``. Training is not affected.

    That is faster on a recent GPU. The scores change from about the third digit on, so rows
    that nearly tie may swap places. See :doc:`/devices`.

    Parameters
    ----------
    dtype : torch.float16 or torch.bfloat16, optional
        The default is torch's for the device: float16 on a GPU, and bfloat16 on a CPU.
    """
    if dtype not in (None, torch.float16, torch.bfloat16):
        raise ValueError(f"dtype must be torch.float16, torch.bfloat16 or None, not {dtype!r}.")
    token = PRECISION.set(_DEVICES_OWN if dtype is None else dtype)
    try:
        yield
    finally:
        PRECISION.reset(token)


def autocast(
    device: torch.device, precision: torch.dtype | str | None
) -> AbstractContextManager[Any]:
    """Return the context of a pass at a value of `PRECISION`."""
    if precision is None:
        return nullcontext()
    return torch.autocast(device.type, None if isinstance(precision, str) else precision)
