"""A module's weights after each of some epochs, without those that stay the same."""

import zlib
from typing import Any

import torch
from torch import nn
from torch.nn.parameter import is_lazy

from querykit.models._snapshots import Snapshots
from querykit.nn._modules import copy_weights, has_weights, n_bytes

#: Frozen weights above this size wait on disk, since they are seldom needed again.
_FROZEN_IN_MEMORY = 2**25


class EpochWeights:
    """Takes snapshots that leave out the tensors which have not changed since the first.

    A tensor without a gradient may change all the same: it is a running mean, belongs to a
    teacher, or is unfrozen later. Its first value then goes into the earlier snapshots.
    """

    def __init__(self, memory_limit: int) -> None:
        self._memory_limit = memory_limit
        self.snapshots = Snapshots(memory_limit)
        self._layout: object = None
        self._checksums: dict[str, int | None] = {}
        self._first = Snapshots(_FROZEN_IN_MEMORY)

    def add(self, module: nn.Module) -> None:
        """Take a snapshot. That draws no random numbers and runs no module."""
        state = module.state_dict(keep_vars=True)
        shapes = {name: value.shape for name, value in state.items() if _is_dense(value)}
        if (state.keys(), shapes) != self._layout:
            # Weights of another layout could not be loaded into the module as it is now.
            self.snapshots.keep(slice(0))
        self._layout = set(state), shapes
        if not len(self.snapshots):
            frozen = {name: value for name, value in state.items() if _may_stay(value)}
            self._checksums = {name: _checksum(value) for name, value in frozen.items()}
            self._first = Snapshots(_FROZEN_IN_MEMORY)
            self._first.append(weights := copy_weights(module, frozen), n_bytes(weights))
        elif changed := self._changed(state):
            self._fill_in(changed)
        weights = copy_weights(module, state.keys() - self._checksums.keys())
        self.snapshots.append(weights, n_bytes(weights))

    def _changed(self, state: dict[str, Any]) -> list[str]:
        sums = self._checksums.items()
        return [name for name, before in sums if _checksum(state.get(name)) != before]

    def _fill_in(self, names: list[str]) -> None:
        earlier, self.snapshots = self.snapshots, Snapshots(self._memory_limit)
        for name in names:
            del self._checksums[name]
        # A pickle has lost the first values, and so its earlier epochs.
        if len(self._first):
            first = self._first[0]
            for position in range(len(earlier)):
                weights = earlier[position]
                weights.update({name: first[name] for name in names})
                self.snapshots.append(weights, n_bytes(weights))

    def last_with(self, module: nn.Module) -> int | None:
        """Return the position of the latest snapshot that has the module's present weights."""
        if self._changed(module.state_dict()):
            return None
        positions = reversed(range(len(self.snapshots)))
        return next((at for at in positions if has_weights(module, self.snapshots[at])), None)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_first": Snapshots(0)}


def _may_stay(value: Any) -> bool:
    return _is_dense(value) and not value.requires_grad


def _is_dense(value: Any) -> bool:
    is_tensor = torch.is_tensor(value) and not is_lazy(value)
    return is_tensor and value.layout == torch.strided and not value.is_quantized


def _checksum(value: Any) -> int | None:
    if not _is_dense(value):
        return None
    flat = value.detach().to("cpu").contiguous().view(-1)
    return zlib.crc32(flat.view(torch.uint8).numpy()) if len(flat) else 0
