"""The modules of the studies. Each returns logits, from a final Linear layer."""

from collections.abc import Sequence

import torch
from torch import nn


class MLP(nn.Sequential):
    """A perceptron for tables and embeddings. It flattens any other rows."""

    def __init__(
        self, n_features: int, n_classes: int, hidden: Sequence[int] = (256,), dropout: float = 0.0
    ) -> None:
        layers: list[nn.Module] = [nn.Flatten()]
        for width in hidden:
            layers += [nn.Linear(n_features, width), nn.ReLU(), *_dropout(dropout)]
            n_features = width
        super().__init__(*layers, nn.Linear(n_features, n_classes))


class SmallCNN(nn.Module):
    """A net for images of 8 by 8 pixels or more that trains on one CPU core.

    Each of `depth` blocks halves the image's sides and doubles the channels, from `width`. What
    is left is averaged down to `grid` by `grid` cells, so any size of image will do.
    """

    def __init__(
        self,
        n_channels: int,
        n_classes: int,
        width: int = 16,
        dropout: float = 0.0,
        *,
        depth: int = 2,
        grid: int = 4,
        hidden: int = 128,
    ) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for block in range(depth):
            n_out = width * 2**block
            # Pooling first leaves a quarter of the values to normalise.
            layers += [_conv(n_channels, n_out), nn.MaxPool2d(2), nn.BatchNorm2d(n_out), nn.ReLU()]
            n_channels = n_out
        self.grid = grid
        self.blocks = nn.Sequential(*layers)
        self.head = nn.Sequential(
            nn.Flatten(),
            nn.Linear(n_channels * grid**2, hidden),
            nn.ReLU(),
            *_dropout(dropout),
            nn.Linear(hidden, n_classes),
        )

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        # The CPU's pooling kernels are only vectorised along channels. Unlike contiguous(), to()
        # also marks an image of one channel.
        features = self.blocks(images.to(memory_format=torch.channels_last))
        if features.shape[2:] != (self.grid, self.grid):
            features = _averaged(features, self.grid)
        logits: torch.Tensor = self.head(features)
        return logits


class WideResNet(nn.Sequential):
    """WRN-28-2 (Zagoruyko and Komodakis, 2016), with 1.5 million weights."""

    def __init__(self, n_channels: int, n_classes: int) -> None:
        super().__init__(
            _conv(n_channels, 16),
            *_stages(_PreActivationBlock, 16, (32, 64, 128), n_blocks=4),
            nn.BatchNorm2d(128),
            nn.ReLU(),
            *_pooled_head(128, n_classes),
        )


class ResNet18(nn.Sequential):
    """ResNet-18 (He et al., 2016) with a stem for small images, and 11 million weights."""

    def __init__(self, n_channels: int, n_classes: int) -> None:
        super().__init__(
            _conv(n_channels, 64),
            nn.BatchNorm2d(64),
            nn.ReLU(),
            *_stages(_BasicBlock, 64, (64, 128, 256, 512), n_blocks=2),
            *_pooled_head(512, n_classes),
        )


class _BasicBlock(nn.Module):
    def __init__(self, n_in: int, n_out: int, stride: int) -> None:
        super().__init__()
        self.residual = nn.Sequential(
            _conv(n_in, n_out, stride),
            nn.BatchNorm2d(n_out),
            nn.ReLU(),
            _conv(n_out, n_out),
            nn.BatchNorm2d(n_out),
        )
        self.shortcut = nn.Sequential()
        if (n_in, stride) != (n_out, 1):
            self.shortcut.extend([_conv(n_in, n_out, stride, size=1), nn.BatchNorm2d(n_out)])

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return torch.relu(self.shortcut(features) + self.residual(features))


class _PreActivationBlock(nn.Module):
    def __init__(self, n_in: int, n_out: int, stride: int) -> None:
        super().__init__()
        self.activate = nn.Sequential(nn.BatchNorm2d(n_in), nn.ReLU())
        self.residual = nn.Sequential(
            _conv(n_in, n_out, stride), nn.BatchNorm2d(n_out), nn.ReLU(), _conv(n_out, n_out)
        )
        self.project = None if (n_in, stride) == (n_out, 1) else _conv(n_in, n_out, stride, size=1)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        active = self.activate(features)
        shortcut = features if self.project is None else self.project(active)
        return torch.add(shortcut, self.residual(active))


def _averaged(features: torch.Tensor, grid: int) -> torch.Tensor:
    """Return what adaptive average pooling does, which mps refuses unless `grid` divides a side."""
    cells = torch.arange(grid, device=features.device)[:, None]
    weights = []
    for side in features.shape[2:]:
        # A cell takes every pixel that it overlaps.
        pixels = torch.arange(side, device=features.device)
        inside = ((pixels + 1) * grid > cells * side) & (pixels * grid < (cells + 1) * side)
        weights.append(inside.to(features.dtype) / inside.sum(dim=1, keepdim=True))
    return torch.einsum("ih,nchw,jw->ncij", weights[0], features, weights[1])


def _conv(n_in: int, n_out: int, stride: int = 1, size: int = 3) -> nn.Conv2d:
    return nn.Conv2d(n_in, n_out, size, stride, padding=size // 2, bias=False)


def _dropout(share: float) -> list[nn.Module]:
    return [nn.Dropout(share)] if share else []


def _stages(
    block: type[_BasicBlock | _PreActivationBlock], n_in: int, widths: Sequence[int], n_blocks: int
) -> list[nn.Module]:
    """Return `n_blocks` blocks of each width. Every width but the first halves the sides."""
    blocks: list[nn.Module] = []
    for stage, width in enumerate(widths):
        blocks.append(block(n_in, width, 2 if stage else 1))
        blocks += [block(width, width, 1) for _ in range(n_blocks - 1)]
        n_in = width
    return blocks


def _pooled_head(n_features: int, n_classes: int) -> list[nn.Module]:
    return [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(n_features, n_classes)]
