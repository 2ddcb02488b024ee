"""The low-budget paper's net for the Office data: an ImageNet ResNet from ``transformers``.

The paper trains all of it, which needs a GPU. With ``frozen``, the first stages do not train, so
their outputs are computed once and kept in querykit's cache folder (``QUERYKIT_CACHE``).
"""

import hashlib
import io
from functools import cache, partial
from typing import Any, Self

import numpy as np
import torch
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.pipeline import make_pipeline
from skorch.callbacks import LRScheduler
from transformers import ResNetConfig, ResNetModel

from querykit import nn
from querykit.embeddings._cache import default_folder, open_cache

KINDS = {
    "codial": nn.CoDIALClassifier,
    "autodial": nn.AutoDIALClassifier,
    # With neither a teacher nor consistency, it has the others' steps and perturbations.
    "source_only": partial(nn.MeanTeacherClassifier, consistency_weight=0, ema_decay=0),
}
PERTURB = [nn.RandomCrop(4), nn.RandomFlip(), nn.RandomAffine(), nn.GaussianBlur((0.1, 0.1))]
SIDE = 224
HIDDEN = 256

config_of = cache(ResNetConfig.from_pretrained)


def load_stages(checkpoint: str) -> torch.nn.Sequential:
    """Return the net's stages. The first includes the stem."""
    net = ResNetModel.from_pretrained(checkpoint)
    first, *others = net.encoder.stages
    return torch.nn.Sequential(torch.nn.Sequential(net.embedder, first), *others)


@cache
def frozen_stages(checkpoint: str, frozen: int, device: str) -> torch.nn.Module:
    stages = load_stages(checkpoint)
    # After the last stage, only the mean of each channel is used.
    pooling = [torch.nn.AdaptiveAvgPool2d(1)] if frozen == len(stages) else []
    module = torch.nn.Sequential(*stages[:frozen], *pooling)
    return module.eval().to(device, memory_format=torch.channels_last)


def normalised(images: torch.Tensor) -> torch.Tensor:
    mean, std = images.new_tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    return (images - mean) / std


class FrozenStages(TransformerMixin, BaseEstimator):
    """Turns each RGB image into the outputs for it and for `n_views` perturbed copies of it."""

    def __init__(self, checkpoint: str, frozen: int, n_views: int, device: str) -> None:
        self.checkpoint = checkpoint
        self.frozen = frozen
        self.n_views = n_views
        self.device = device

    def fit(self, X: np.ndarray, y: Any = None) -> Self:
        return self

    def transform(self, X: np.ndarray) -> np.ndarray:
        """Return an array of shape (rows, 1 + n_views, channels, height, width)."""
        settings = repr((self.checkpoint, self.frozen, self.n_views, SIDE, PERTURB))
        rows = []
        with open_cache(default_folder(), settings) as stored:
            for image in np.ascontiguousarray(X):
                key = hashlib.sha256(image).digest()
                if (value := stored.get(key)) is None:
                    np.save(file := io.BytesIO(), self._views(image, int.from_bytes(key[:4])))
                    stored.store({key: (value := file.getvalue())})
                rows.append(np.load(io.BytesIO(value)))
        return np.stack(rows)

    def _views(self, image: np.ndarray, seed: int) -> np.ndarray:
        pixels = torch.tensor(image[None] / (255 if image.dtype == np.uint8 else 1)).float()
        pixels = torch.nn.functional.interpolate(pixels, SIDE, mode="bilinear", antialias=True)
        # A run must draw the same numbers whether or not it finds its images in the cache.
        with torch.random.fork_rng(devices=[]), torch.no_grad():
            stages = frozen_stages(self.checkpoint, self.frozen, self.device)
            torch.default_generator.manual_seed(seed)
            views = pixels.repeat(self.n_views, 1, 1, 1)
            for step in PERTURB:
                views = step(views)
            batch = normalised(torch.cat([pixels, views]))
            return stages(batch.to(self.device, memory_format=torch.channels_last)).cpu().numpy()


def draw_view(rows: torch.Tensor) -> torch.Tensor:
    """Keep one of each row's perturbed views, in the place of the image itself."""
    chosen = torch.randint(1, rows.shape[1], (len(rows),), device=rows.device)
    return rows[torch.arange(len(rows), device=rows.device), chosen, None]


class ResNet(torch.nn.Module):
    """The stages that train, and a new output layer.

    It takes the rows of :class:`FrozenStages`, or with none frozen, RGB values from 0 to 1.
    """

    def __init__(self, checkpoint: str, n_classes: int, frozen: int) -> None:
        super().__init__()
        self.frozen = frozen
        widths = config_of(checkpoint).hidden_sizes
        if frozen < len(widths):
            self.body = load_stages(checkpoint)[frozen:]
            self.head = torch.nn.Linear(widths[-1], n_classes)
        else:
            # No BatchNorm of the ResNet is left to align the domains, so the head has one.
            self.body = torch.nn.Identity()
            self.head = torch.nn.Sequential(
                torch.nn.Linear(widths[-1], HIDDEN),
                torch.nn.BatchNorm1d(HIDDEN),
                torch.nn.ReLU(),
                torch.nn.Linear(HIDDEN, n_classes),
            )

    def forward(self, rows: torch.Tensor) -> torch.Tensor:
        features = self.body(rows[:, 0] if self.frozen else normalised(rows))
        return self.head(features.mean(dim=(2, 3)))


def resnet(
    n_classes: int,
    training: str,
    max_epochs: int,
    checkpoint: str = "microsoft/resnet-50",
    steps_per_epoch: int | None = None,
    device: str = "cpu",
    frozen: int = 0,
    n_views: int = 3,
    target_weight: float | None = None,
) -> Any:
    """Return a net with the paper's optimiser, batches and perturbations.

    `frozen` counts the stages that do not train, of ResNet-50's four. With any, a perturbation
    is one of `n_views` that are drawn once for each image.
    """
    n_stages = len(config_of(checkpoint).hidden_sizes)
    if not (isinstance(frozen, int) and 0 <= frozen <= n_stages):
        raise ValueError(f"frozen counts stages, from 0 to {n_stages}, and cannot be {frozen!r}.")
    if not (isinstance(n_views, int) and n_views > 0):
        raise ValueError(f"n_views must be an integer of at least 1, not {n_views!r}.")
    net = KINDS[training](
        ResNet,
        module__checkpoint=checkpoint,
        module__n_classes=n_classes,
        module__frozen=frozen,
        perturb=draw_view if frozen else PERTURB,
        lr=0.001,
        optimizer__param_groups=[("head.*", {"lr": 0.01})],
        optimizer__momentum=0.9,
        optimizer__weight_decay=0.0005,
        callbacks=[LRScheduler("MultiStepLR", milestones=[round(0.9 * max_epochs)])],
        batch_size=40,
        labeled_share=0.5,
        max_epochs=max_epochs,
        steps_per_epoch=steps_per_epoch,
        device=device,
        verbose=0,
    )
    if target_weight is not None:
        net.set_params(target_weight=target_weight)
    return make_pipeline(FrozenStages(checkpoint, frozen, n_views, device), net) if frozen else net
